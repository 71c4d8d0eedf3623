"""The man page and the completions say what --help says."""

import re
import subprocess
from collections.abc import Iterator

import pytest
from conftest import PROGRAM, ROOT, hardy


def offers(*words: str) -> list[str]:
    return [line.split("\t")[0] for line in hardy("help", "--complete", *words).stdout.splitlines()]


def helps() -> Iterator[tuple[str, str]]:
    for name in re.findall(r"^  (\w+)  +\w|^  (\w{18}) ", hardy("--help").stdout, re.MULTILINE):
        family = "".join(name)
        text = hardy(family, "--help").stdout
        yield family, text
        for member in re.findall(rf"^  ({family} \w+) ", text, re.MULTILINE):
            yield member, hardy(*member.split(), "--help").stdout


def test_every_command_and_option_is_in_both() -> None:
    page = hardy("help", "--man").stdout.replace("\\-", "-")
    sections = dict(part.split("\n", 1) for part in page.split("\n.SS hardy ")[1:])
    common = set(re.findall(r"^\\fB(--[\w-]+)", page.split("\n.SS")[0], re.MULTILINE))
    texts = dict(helps())
    assert texts.keys() == sections.keys() >= {"run", "compute_image_mean", "segment train", "sim plot"}
    for name, text in texts.items():
        *before, last = name.split()
        assert last in offers(*before, last[:2])
        options = set(re.findall(r"^  (--[\w-]+)", text, re.MULTILINE))
        assert sorted(offers(*name.split(), "--")) == sorted(options)
        assert common | set(re.findall(r"^\\fB(--[\w-]+)", sections[name], re.MULTILINE)) == options


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("tr", ["train"]),
        ("--v", ["--version"]),
        ("help seg", ["segment"]),
        ("help sim g", ["generate"]),
        ("help run ", []),
        ("run ", [":files"]),
        ("run --json ", [":files"]),
        ("run --threads ", []),
        ("run --device c", ["cpu", "cuda"]),
        ("run --device=o", ["--device=opencl"]),
        ("run --device=cpu ", [":files"]),
        ("sim --lpu a=", [":files"]),
        ("train net.json --data ", [":files"]),
        ("train -sigint_effect st", ["stop"]),
        ("nonsense --", []),
        ("run --nonsense= ", [":files"]),
    ],
)
def test_what_may_come_next(line: str, expected: list[str]) -> None:
    assert offers(*line.split(" ")) == expected


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("segment pr", "prepare"),
        ("run --device = c", "cpu cuda"),
        ("run --device =", "auto cpu cuda opencl"),
        ("sim --lpu a = x", "files"),
        ("run --device = cpu --js", "--json"),
    ],
)
def test_bash(words: str, expected: str) -> None:
    script = f"""source "$1"; compopt() {{ echo files; }}
        COMP_WORDS=(hardy {words}) COMP_CWORD={len(words.split())}; _hardy "$2"; echo "${{COMPREPLY[@]}}" """
    command = ["bash", "-c", script, "bash", ROOT / "cli" / "completion" / "hardy.bash", PROGRAM]
    assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == expected
