"""Checks that each folder includes only those below it, and that programs use only the public API."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = [
    "base",
    "report",
    "tensor",
    "comm",
    "ops",
    "cpu",
    "gpu",
    "graph",
    "formats",
    "data",
    "train",
    "compat",
    "tasks",
    "sim",
    "doctor",
]
ENGINE = {"base", "tensor", "comm", "ops", "cpu", "gpu", "graph"}
OUTSIDE_LIBRARIES = re.compile(r"(zlib|zip|hdf5|lmdb|jansson|png|jpeglib|nifti2_io|gelf|expat|cairo[\w-]*)\.h")
INCLUDE = re.compile(r'^\s*#\s*include\s*["<]([^">]+)[">]', re.MULTILINE)


def faults_in(path: Path) -> Iterator[str]:
    layer = path.parts[1] if path.parts[0] == "src" else None
    if layer is not None and layer not in LAYERS:
        yield f"src/{layer} is not in the list of layers"
        return
    allowed = LAYERS[: LAYERS.index(layer) + 1] if layer else []
    for header in INCLUDE.findall(path.read_text(encoding="utf-8")):
        folder = header.split("/")[0]
        if folder == ".." or (folder in LAYERS and folder not in allowed):
            yield f"may not include {header}"
        if layer in ENGINE and OUTSIDE_LIBRARIES.fullmatch(header):
            yield f"the engine needs only the C library, not {header}"


def main() -> int:
    sources = [path for top in ("include", "src", "cli", "examples") for path in Path(top).rglob("*.[ch]")]
    faults = [f"{path}: {fault}" for path in sorted(sources) for fault in faults_in(path)]
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults or not sources else 0


if __name__ == "__main__":
    sys.exit(main())
