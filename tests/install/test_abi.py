"""tools/check_abi.py, on edited copies of the real headers."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
THREADS = "HD_API uint32_t hd_context_threads(const hd_context *context);"
OPTIONS_END = "} hd_context_options;"
GROWTH = (OPTIONS_END, "uint64_t added; " + OPTIONS_END)


def check(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, ROOT / "tools" / "check_abi.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def baseline(tmp_path_factory: pytest.TempPathFactory) -> Path:
    path = tmp_path_factory.mktemp("abi") / "baseline.abi.gz"
    assert check("--record", "--baseline", path).returncode == 0
    return path


def edited(folder: Path, *edits: tuple[str, str]) -> Path:
    include = shutil.copytree(ROOT / "include", folder / "include")
    for old, new in edits:
        (header,) = [path for path in include.rglob("*.h") if old in path.read_text()]
        header.write_text(header.read_text().replace(old, new, 1))
    return include


def test_additions_pass(baseline: Path, tmp_path: Path) -> None:
    function = "typedef struct hd_new { int a; } hd_new; HD_API void hd_new_use(hd_new *it);"
    include = edited(
        tmp_path,
        (THREADS, THREADS.replace("*context", "*renamed") + function),
        ("HD_OK = 0,", "HD_OK = 0, HD_E_NEW = 1000,"),
        (OPTIONS_END, "hd_context *first; double second[3]; " + OPTIONS_END),
        ("} hd_train_event;", "int64_t reached_by_a_callback; } hd_train_event;"),
    )
    done = check("--baseline", baseline, "--include", include)
    assert (done.returncode, done.stderr) == (0, "")


BREAKS = {
    "a removed function": ([(THREADS, "")], "hd_context_threads"),
    "another result": ([(THREADS, THREADS.replace("uint32_t", "uint64_t"))], "hd_context_threads"),
    "another parameter": ([(THREADS, THREADS.replace(")", ", int more)"))], "hd_context_threads"),
    "a renumbered constant": ([("HD_E_IO = 6", "HD_E_IO = 60")], "HD_E_IO"),
    "a removed constant": ([("HD_E_IO = 6,", "")], "HD_E_IO"),
    "a removed field": ([("uint64_t direct_convolution;", "")], "direct_convolution"),
    "a renamed field": ([("uint64_t direct_convolution;", "uint64_t direct;")], "direct_convolution"),
    "a field in the middle": ([("uint64_t direct_conv", "uint64_t added; uint64_t direct_conv")], "added"),
    "a change beside growth": ([("uint64_t direct_conv", "double direct_conv"), GROWTH], "direct_convolution"),
    "growth without a size": ([("} hd_attr;", "int64_t added; } hd_attr;")], "hd_attr"),
    "another callback": (
        [("(*on_event)(void *user, const hd_t", "(*on_event)(int user, const hd_t")],
        "on_event",
    ),
}


@pytest.mark.parametrize("name", BREAKS)
def test_a_break_fails_and_is_named(name: str, baseline: Path, tmp_path: Path) -> None:
    edits, word = BREAKS[name]
    done = check("--baseline", baseline, "--include", edited(tmp_path, *edits))
    assert done.returncode == 1
    assert word in done.stderr
    assert "Traceback" not in done.stderr


def test_a_field_in_the_old_padding_fails(tmp_path: Path) -> None:
    padded, baseline = (OPTIONS_END, "int32_t odd; " + OPTIONS_END), tmp_path / "baseline.abi.gz"
    check("--record", "--baseline", baseline, "--include", edited(tmp_path / "old", padded))
    new = edited(tmp_path / "new", padded, (OPTIONS_END, "int32_t added; " + OPTIONS_END))
    done = check("--baseline", baseline, "--include", new)
    assert done.returncode == 1
    assert "hd_context_options.added lies within the old size" in done.stderr


def test_the_library_must_export_just_what_is_declared(baseline: Path, tmp_path: Path) -> None:
    library = tmp_path / "library.so"
    source = "void hd_version(void) {} void hd_secret(void) {}"
    subprocess.run(["gcc", "-shared", "-o", library, "-xc", "-"], input=source, text=True, check=True)
    done = check("--baseline", baseline, "--library", library)
    assert done.returncode == 1
    assert "exports hd_secret" in done.stderr
    assert "hd_context_threads is declared, but" in done.stderr
    assert "hd_version" not in done.stderr
