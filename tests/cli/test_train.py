"""train and test."""

import json
import os
import pty
import re
import shlex
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from conftest import PROGRAM, ROOT, hardy, network, refusal, report, snapshot, write_png
from numpy.testing import assert_array_equal
from protobuf import field

TRAIN = ["train", "net.json", "--data", "data.npz"]


def same_bytes(a: str, b: str) -> bool:
    return Path(a).read_bytes() == Path(b).read_bytes()


def test_it_learns_and_test_agrees_with_numpy() -> None:
    trained = report(*TRAIN, "--save", "m.onnx")
    assert (trained["steps"], trained["ranks"], trained["accuracy"]) == (20, 1, 1)
    tested = report("test", "m.onnx", "--data", "data.npz", "--batch", 4)
    hardy("run", "m.onnx", "--input", "x.npy", "--out", "y.npy")
    scores = np.load("y.npy").astype("f8")
    want = np.mean(np.log(np.exp(scores).sum(1)) - scores[np.arange(15), np.arange(15) % 3])
    assert tested == {"accuracy": 1, "loss": pytest.approx(want, abs=1e-6), "samples": 15, "part": "test"}
    assert trained["evaluation_loss"] == pytest.approx(want, abs=1e-5)


@pytest.mark.parametrize("ending", ["softmax", "log_softmax", None])
@pytest.mark.parametrize(("rank", "axis"), [(3, 1), (3, -1), (4, 1), (4, 2), (4, -1)])
def test_a_softmax_says_which_of_equal_axes_has_the_classes(ending: str | None, rank: int, axis: int) -> None:
    x = np.random.default_rng(0).normal(size=(6, *[4] * (rank - 1))).astype("f4")
    taken = axis if ending else 1
    np.savez("equal.npz", x=x, y=x.argmax(taken))
    last = {"type": ending, "axis": axis} if ending else {"type": "reshape", "shape": x.shape[1:]}
    line = "test", network("n.json", x.shape[1:], last), "--data", "equal.npz", "--batch", 4
    done = hardy(*line, "--loss", "cross_entropy", "--json")
    result = json.loads(done.stdout)
    assert result["accuracy"] == 1
    assert result["loss"] == pytest.approx(np.mean(np.log(np.exp(x).sum(taken)) - x.max(taken)), abs=1e-6)
    assert done.stderr.count("both fit") == (not ending and rank == 3)


def test_loss_is_the_last_steps_or_the_last_epochs() -> None:
    by_steps = report(*TRAIN, "--epochs", 2, "--steps", 10)
    assert by_steps["loss"] == by_steps["losses"][9]
    assert report(*TRAIN, "--steps", 1)["loss"] == by_steps["losses"][0]
    mean = np.average(by_steps["losses"][5:], weights=[8, 8, 8, 8, 4])
    assert report(*TRAIN, "--epochs", 2)["loss"] == pytest.approx(mean)


def test_progress_is_on_standard_error() -> None:
    done = hardy(*TRAIN, "--no-plots")
    assert re.search(r"^epoch 4/4: loss .*, test loss .*, accuracy 100.00%", done.stderr, re.MULTILINE)
    assert "\r" not in done.stderr
    assert done.stdout.startswith("step 20: ")
    assert hardy(*TRAIN, "--quiet", "--no-plots").stderr == ""


def test_a_terminal_gets_a_bar() -> None:
    ours, theirs = pty.openpty()
    command = [str(PROGRAM), *TRAIN, "--no-plots"]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=theirs, env={**os.environ, "TERM": "xterm"}
    ) as child:
        os.close(theirs)
        shown = b""
        while b"epoch 4/4:" not in shown:
            shown += os.read(ours, 4096)
    os.close(ours)
    assert child.returncode == 0
    assert re.search(rb"\r(\x1b\[\d*K)?epoch 1/4 .*\d+%", shown)


def test_pictures_go_beside_the_model_or_clobber_nothing() -> None:
    Path("out").mkdir()
    if "cairo" in hardy(*TRAIN, "--save", "out/m.onnx").stderr:
        pytest.skip("built without cairo")
    assert all(Path(f"out/m-{name}.png").read_bytes().startswith(b"\x89PNG") for name in ["curve", "confusion"])
    Path("net-curve.png").write_text("precious")
    result = report(*TRAIN, "--confusion", "c.svg")
    assert (result["curve"], result["confusion"]) == ("net-curve-2.png", "c.svg")
    assert Path("net-curve.png").read_text() == "precious"
    assert report("test", "out/m.onnx", "--data", "data.npz", "--confusion", "t.svg")["confusion"] == "t.svg"
    assert "<svg" in Path("t.svg").read_text()


def test_resuming_equals_an_unbroken_run() -> None:
    whole = report(*TRAIN, "--seed", 3, "--steps", 27, "--save", "whole.onnx", "--threads", 1)
    hardy(*TRAIN, "--seed", 3, "--steps", 8, "--checkpoint", "c", "--checkpoint-every", 3, "--threads", 3)
    resumed = report(*TRAIN, "--steps", 27, "--resume", "c", "--save", "resumed.onnx", "--threads", 2)
    assert resumed["losses"] == whole["losses"][8:]
    assert same_bytes("whole.onnx", "resumed.onnx")
    assert report(*TRAIN, "--seed", 4, "--steps", 1)["loss"] != whole["losses"][0]


def test_a_checkpoint_fixes_the_kinds_of_layers_but_not_their_attributes() -> None:
    def line(*layers: object) -> list[object]:
        head = {"type": "linear", "id": "head", "units": 3}
        return ["train", network("n.json", [1, 6, 6], *layers, head), "--data", "data.npz", "--no-plots"]

    hardy(*line("relu", {"type": "dropout", "rate": 0.5}), "--steps", 1, "--checkpoint", "c")
    hardy(*line("relu", {"type": "dropout", "rate": 0.1}), "--steps", 2, "--resume", "c")
    assert "other layers" in refusal(*line("tanh", {"type": "dropout", "rate": 0.5}), "--resume", "c")


def test_flags_that_contradict_a_checkpoint_are_reported() -> None:
    hardy(*TRAIN, "--checkpoint", "c")
    assert "optimizer adam" in refusal(*TRAIN, "--resume", "c", "--optimizer", "sgd", "--save", "m.onnx")
    assert "training samples" in refusal(*TRAIN, "--resume", "c", "--validation", 0.5)
    assert "data.npz: it is not a Hardy checkpoint" in refusal(*TRAIN, "--resume", "data.npz")
    assert "already" in hardy(*TRAIN, "--resume", "c").stderr
    longer = hardy(*TRAIN, "--resume", "c", "--checkpoint", "c", "--epochs", 5, "--lr", 0.001)
    assert "lr 0.02; going on with 0.001" in longer.stderr
    assert longer.stdout.startswith("step 25: ")


@pytest.mark.parametrize(
    ("number", "flags"), [(signal.SIGINT, []), (signal.SIGTERM, ["--checkpoint", "it's.ckpt"])]
)
def test_an_interrupt_saves_a_checkpoint(number: int, flags: list[str]) -> None:
    Path("m.checkpoint").write_text("precious")
    line = [*TRAIN, "--epochs", "1000000", "--save", "m.onnx", "--no-plots"]
    with subprocess.Popen([str(PROGRAM), *line, *flags], stderr=subprocess.PIPE, text=True) as child:
        assert child.stderr
        next(text for text in child.stderr if text.startswith("epoch 2/"))
        child.send_signal(number)
        *_, notice, advice = child.stderr.read().splitlines()
    assert child.returncode == 128 + number
    assert not Path("m.onnx").exists()
    assert Path("m.checkpoint").read_text() == "precious"
    steps = int(re.findall(r"step (\d+)", notice)[0]) + 7
    hardy(*shlex.split(advice)[1:], "--steps", steps)
    hardy(*line, "--steps", steps, "--save", "whole.onnx")
    assert same_bytes("m.onnx", "whole.onnx")


def test_a_second_interrupt_ends_it_at_once() -> None:
    os.mkfifo("stuck")  # Saving to it waits for a reader that never comes.
    command = [str(PROGRAM), *TRAIN, "--epochs=1000000", "--checkpoint=stuck", "--checkpoint-every=9999999"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child:
        assert child.stderr
        next(text for text in child.stderr if text.startswith("epoch 2/"))
        child.send_signal(signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            child.wait(0.5)
        child.send_signal(signal.SIGINT)
    assert child.returncode == -signal.SIGINT


def test_a_failed_run_overwrites_nothing() -> None:
    hardy(*TRAIN, "--save", "m.onnx", "--checkpoint", "c.npz")
    assert "diverged" in refusal(
        *TRAIN, "--save", "m.onnx", "--checkpoint", "c.npz", "--optimizer", "sgd", "--lr", 1e38
    )
    assert "nowhere" in refusal(*TRAIN, "--save", "nowhere/m.onnx", "--checkpoint", "c.npz")
    assert "absent" in refusal("train", "net.json", "--data", "absent", "--save", "m.onnx")
    Path("link.npz").symlink_to("data.npz")
    for line in [
        "--save link.npz",
        "--checkpoint data.npz",
        "--checkpoint net.json",
        "--save new.npz --checkpoint ./new.npz",
        "--save c.npz --resume c.npz",
    ]:
        assert "same file" in refusal(*TRAIN, *line.split())


def test_fine_tuning_on_photos() -> None:
    colours = {"blue": [0, 0, 200], "green": [0, 200, 0], "red\x1b[1m": [200, 0, 0]}
    noise = np.random.default_rng(0)
    for name, colour in colours.items():
        for i in range(6):
            write_png(f"photos/{name}/{i}.png", colour + noise.integers(0, 50, (9 + i, 12, 3)))
    body = {"type": "conv", "id": "body", "channels": 8, "kernel": 3}
    hardy(
        "convert",
        network("two.json", [3, 8, 8], body, "relu", {"type": "linear", "units": 2}),
        "--input",
        "1x3x8x8",
        "two.onnx",
    )
    line = ["train", "two.onnx", "--data", "photos", "--batch", 4, "--lr", 0.01, "--mean", 0.5, "--bgr"]
    assert "--replace-head" in refusal(*line)
    assert "nothing*" in refusal(*line, "--replace-head", "--freeze", "nothing*")
    assert (
        report(*line, "--freeze-body", "--validation", 0.3, "--augment", "flip", "--save", "m.onnx")["accuracy"]
        == 1
    )

    # The class names and the preparation travel with the model.
    assert report("run", "m.onnx", "--input", "photos/blue/0.png")["top"][0][0]["name"] == "blue"
    assert "red\\x1b[1m" in hardy("run", "m.onnx", "--input", "photos/blue/0.png").stdout
    assert report("test", "m.onnx", "--data", "photos")["accuracy"] == 1
    hardy("convert", "two.onnx", "before.npz")
    hardy("convert", "m.onnx", "after.npz")
    assert_array_equal(np.load("before.npz")["body.weight"], np.load("after.npz")["body.weight"])
    hardy(*line, "--replace-head", 7, "--steps", 1, "--save", "seven.onnx")
    assert report("info", "seven.onnx")["outputs"][0]["shape"] == [None, 7]


def test_a_pretrained_model_is_fine_tuned_gently() -> None:
    for name, level in {"dark": 20, "light": 200}.items():
        write_png(f"photos/{name}/0.png", np.full((4, 4, 3), level))
    hardy("convert", network("wide.json", [3, 4, 4], {"type": "linear", "units": 9}), "wide.onnx")
    line = ["--data", "photos", "--no-plots", "--save", "m.onnx"]

    def rate_and_outputs(model: str, *flags: object) -> tuple[str, int]:
        (rate,) = re.findall(r", lr (\S+)", hardy("train", model, *line, *flags).stderr)
        return rate, report("info", "m.onnx")["outputs"][0]["shape"][1]

    assert rate_and_outputs("wide.onnx", "--checkpoint", "c") == ("0.0001", 2)
    assert rate_and_outputs("wide.onnx", "--resume", "c", "--epochs", 11) == ("0.0001", 2)
    assert rate_and_outputs("wide.onnx", "--keep-head", "--lr", 0.002) == ("0.002", 9)
    assert rate_and_outputs("wide.onnx", "--freeze-body") == ("0.001", 2)
    assert rate_and_outputs("wide.json") == ("0.001", 9)


def test_tables_for_regression_and_two_classes() -> None:
    rows = np.random.default_rng(0).normal(size=(64, 2))
    Path("line.csv").write_text("y,a,b\n" + "".join(f"{2 * a - b},{a},{b}\n" for a, b in rows))
    Path("sign.csv").write_text(
        "a,b,label\n" + "".join(f"{a},{b},{'up' if a > b else 'down'}\n" for a, b in rows)
    )
    model = network("one.json", [2], {"type": "linear", "units": 1})
    recipe = ["--lr", 0.1, "--epochs", 100, "--schedule", "cosine", "--save", "m.onnx"]
    before = set(snapshot())
    fitted = report("train", model, "--data", "line.csv", "--label-column", "y", *recipe, "--no-plots")
    assert fitted["accuracy"] is None
    assert fitted["evaluation_loss"] < 1e-3
    assert set(snapshot()) - before == {Path("m.onnx")}
    assert report("train", model, "--data", "sign.csv", *recipe)["accuracy"] > 0.95


def test_the_c_example() -> None:
    pictures = np.zeros((4, 28, 28), np.uint8)
    pictures[::2] = 128
    np.savez("tiny.npz", x=pictures, y=[7, 1, 7, 1])
    example = PROGRAM.parent / "examples" / "train_and_run"
    command = [str(example), str(ROOT / "examples" / "fashion" / "net.json"), "tiny.npz", "m.onnx"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    first, *_, last = map(float, re.findall(r"loss ([\d.]+)", printed))
    assert last < first
    np.save("grey.npy", np.full((1, 1, 28, 28), 0.5, "f"))
    best = report("run", "m.onnx", "--input", "grey.npy", "--top", 1)["top"][0][0]["class"]
    assert printed.endswith(f"class {best}\n")


def test_a_model_that_the_format_cannot_hold_leaves_a_checkpoint() -> None:
    def node(kind, inputs, output, more=b""):
        return field(1, b"".join(field(1, name) for name in inputs) + field(2, output) + field(4, kind) + more)

    def floats(name, array):
        sizes = b"".join(field(1, size) for size in array.shape)
        return field(5, sizes + field(2, 1) + field(8, name) + field(9, array.astype("f4").tobytes()))

    withdrawn = field(5, field(1, "coordinate_transformation_mode") + field(4, "tf_half_pixel_for_nn"))
    shape = b"".join(field(1, size) for size in (field(2, "N"), field(1, 1), field(1, 6), field(1, 6)))
    graph = (
        node("Resize", ["x", "", "s"], "r", withdrawn) + node("Flatten", "r", "f") + node("MatMul", "fw", "y")
    )
    graph += floats("s", np.array([1, 1, 2, 2])) + floats("w", np.zeros((144, 3)))
    graph += field(11, field(1, "x") + field(2, field(1, field(1, 1) + field(2, shape)))) + field(
        12, field(1, "y")
    )
    Path("old.onnx").write_bytes(field(1, 6) + field(7, graph) + field(8, field(2, 11)))
    train = "train", "old.onnx", "--data", "data.npz", "--epochs", 2, "--no-plots"
    assert "kept in m.checkpoint" in hardy(*train, "--save", "m.onnx", status=1).stderr
    hardy(*train, "--resume", "m.checkpoint", "--save", "rescued.npz")
    hardy(*train, "--save", "direct.npz")
    assert same_bytes("rescued.npz", "direct.npz")
