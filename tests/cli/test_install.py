"""An installation in a scratch folder. tests/install/fresh-root does the same on a whole new system."""

import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import PROGRAM, ROOT, hardy, network

BUILD = PROGRAM.parent
pytestmark = pytest.mark.skipif(not (BUILD / "libhardy.a").exists(), reason="this build cannot be installed")


def shell(*command: object, **variables: object) -> str:
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout


def configured(name: str) -> str:
    return re.search(f"^CMAKE_INSTALL_{name}:PATH=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE)[
        1
    ]


def install(root: Path) -> Path:
    shell(ROOT / "tools" / "install", configured("PREFIX"), BUILD, DESTDIR=root)
    return Path(f"{root}{configured('PREFIX')}")


def test_programs_link_in_every_way(tmp_path: Path) -> None:
    prefix = install(tmp_path / "root")
    libraries = prefix / configured("LIBDIR")
    hardy("convert", network("ten.json", [1, 28, 28], {"type": "linear", "units": 10}), "ten.onnx")
    ways = ["shared", "static", "cmake-shared", "cmake-static"]
    where = {"PKG_CONFIG_SYSROOT_DIR": tmp_path / "root", "PKG_CONFIG_PATH": libraries / "pkgconfig"}
    where |= {"CMAKE_PREFIX_PATH": prefix, "LD_LIBRARY_PATH": libraries}
    assert shell(ROOT / "tests" / "install" / "link", "ten.onnx", *ways, **where).count("ran") == len(ways)


def test_the_installed_program_finds_its_library_and_helper(tmp_path: Path) -> None:
    prefix = install(tmp_path / "a root")
    search = prefix / configured("LIBDIR") if configured("PREFIX") == "/usr" else ""
    assert f"=> {prefix}/" in shell("ldd", prefix / "bin" / "hardy", LD_LIBRARY_PATH=search)

    probe = prefix / configured("LIBDIR") / "hardy" / "hardy-probe"
    assert os.access(probe, os.X_OK)
    probe.write_text("#!/bin/sh\ntouch probed\n")
    Path("vendors").mkdir()
    Path("vendors/any.icd").write_text("libm.so.6\n")
    variables = os.environ | {"LD_LIBRARY_PATH": str(search), "OCL_ICD_VENDORS": "vendors"}
    subprocess.run([prefix / "bin" / "hardy", "doctor"], env=variables, capture_output=True, check=False)
    assert Path("probed").exists()


def test_the_static_library_shows_only_the_public_api() -> None:
    def symbols(*arguments: object) -> set[str]:
        return {
            line.split()[-1] for line in shell("nm", "--defined-only", *arguments).splitlines() if " " in line
        }

    assert symbols("-g", BUILD / "libhardy.a") == symbols("-D", BUILD / "libhardy.so") >= {"hd_version"}


def test_uninstalling_removes_just_what_was_installed(tmp_path: Path) -> None:
    root = tmp_path / "a root"
    install(root)
    prefix = install(root)
    kept = [prefix / "bin" / "other", prefix / "share" / "hardy" / "mine.onnx"]
    for path in kept:
        path.touch()
    shell(ROOT / "tools" / "install", "--undo", configured("PREFIX"), DESTDIR=root)
    assert sorted(path for path in root.rglob("*") if not path.is_dir()) == kept
    assert list(prefix.rglob("hardy")) == [kept[1].parent]
