import re
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, hardy, refusal, report

COMMANDS = [
    "run",
    "train",
    "test",
    "bench",
    "info",
    "convert",
    "doctor",
    "time",
    "convert_imageset",
    "compute_image_mean",
]
TRAIN = "train net.json --data data.npz"


def test_overview_and_version() -> None:
    assert all(command in hardy("--help").stdout for command in COMMANDS)
    assert re.fullmatch(r"hardy \d+\.\d+\.\d+\n", hardy("--version").stdout)
    assert "usage:" in refusal(status=2)
    assert hardy("help", "--help").stdout == hardy("--help").stdout


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_an_example_and_the_common_options(command: str) -> None:
    text = hardy(command, "--help").stdout
    assert f"Example:\n  hardy {command} " in text
    assert text == hardy("help", command).stdout
    options = set(re.findall(r"^  (--[a-z_-]+)", text, re.MULTILINE))
    assert options >= {"--threads", "--device", "--quiet", "--json"}


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trian", "did you mean train?"),
        ("info", "MODEL is missing"),
        ("info net.json extra", "unexpected argument 'extra'"),
        ("info net.json --json=yes", "takes no value"),
        ("info net.json -json", "did you mean --json?"),
        ("info net.json --threads 0", "from 1 to 1024"),
        ("info net.json --device tpu", "auto|cpu|cuda|opencl"),
        ("info net.json --input 1x6xx6", "a shape such as"),
        ("run net.json", "--input is missing"),
        ("run net.json --input x.npy --out y.txt", ".npz"),
        ("convert net.json", "OUT.onnx is missing"),
        ("train net.json", "--data is missing"),
        (f"{TRAIN} --epoch 3", "did you mean --epochs?"),
        (f"{TRAIN} --batch-size 3", "did you mean --batch?"),
        (f"{TRAIN} --optimizer adma", "did you mean adam?"),
        (f"{TRAIN} --epochs 3x", "whole number"),
        (f"{TRAIN} --epochs 99999999999999999999", "whole number"),
        (f"{TRAIN} --epochs 0", "1 or more"),
        (f"{TRAIN} --lr nan", "a number"),
        (f"{TRAIN} --lr 0,1", "a number"),
        (f"{TRAIN} --lr -1", "0 or more"),
        (f"{TRAIN} --save --quiet", "--save needs a value"),
        (f"{TRAIN} --save m.pt", ".onnx"),
        (f"{TRAIN} --checkpoint-every 5", "needs --checkpoint"),
        (f"{TRAIN} --mean 1,2", "three"),
    ],
)
def test_wrong_usage_is_status_2(line: str, words: str) -> None:
    assert words in refusal(*line.split(), status=2)


@pytest.mark.parametrize(
    "line", ["info", "bench", "run --input x.npy", "test --data data.npz", "train --data data.npz"]
)
def test_a_missing_or_cut_model_is_named(line: str) -> None:
    hardy("convert", "net.json", "m.onnx")
    Path("cut.onnx").write_bytes(Path("m.onnx").read_bytes()[:500])
    for model in ["absent.onnx", "cut.onnx"]:
        assert model in refusal(*line.split(), model)


def test_values_may_follow_an_equals_sign() -> None:
    assert report("bench", "--runs=3", "--threads=1", "net.json")["runs"] == 3


def test_users_text_stays_text() -> None:
    assert "\\x1b[2J" in refusal("info", "net.json", "--\x1b[2J", status=2)
    assert "\\x1b[2J" in refusal("info", "\x1b[2J")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_failed_write_is_status_1() -> None:
    with Path("/dev/full").open("w") as full:
        done = subprocess.run(
            [PROGRAM, "info", "net.json", "--json"], stdout=full, stderr=subprocess.PIPE, check=False
        )
    assert done.returncode == 1
    assert b"standard output" in done.stderr
