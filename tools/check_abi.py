"""Checks that a program built against the recorded headers still works with this library.

libabigail needs debugging information, and compiling the whole library with that takes minutes. So it reads a
stand-in, which defines each function that the headers declare, and the library must export just those.
"""

import argparse
import gzip
import re
import subprocess
import sys
import tempfile
import xml.etree.ElementTree as ET
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
DECLARATION = re.compile(r'__attribute__\(\(visibility\("default"\)\)\)([^;]*?)(?:__attribute__[^;]*)?;')
ENUMERATION = re.compile(r"\benum\s*\w*\s*\{([^}]*)\}")
CONSTANTS = "hd_all_constants"
# What is left out does not bear on a caller, and would change from machine to machine.
ABIDW = [
    "abidw",
    *(f"--no-{part}" for part in ("architecture", "comp-dir-path", "corpus-path", "elf-needed", "show-locs")),
    *("--no-parameter-names", "--no-write-default-sizes", "--short-locs", "--type-id-style", "hash"),
]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def stand_in(include: Path) -> str:
    headers = "".join(f'#include "{path}"\n' for path in sorted(include.resolve().glob("hardy/*.h")))
    command = ["gcc", "-E", "-P", f"-I{include}", "-"]
    text = subprocess.run(command, input=headers, stdout=subprocess.PIPE, text=True, check=True).stdout
    # The constants are in no function's type, so one is made to take them all.
    names = [name for body in ENUMERATION.findall(text) for name in re.findall(r"(?:^|,)\s*(HD_\w+)", body)]
    constants = ", ".join(f"{name}_ = {name}" for name in names)
    text = DECLARATION.sub(r"\1 { __builtin_trap(); }", text)
    # A caller's FILE is the C library's business.
    text = re.sub(r"struct _IO_FILE\s*\{[^}]*\};", "", text)
    return f"{text}enum hd_constant {{ {constants} }};\nvoid {CONSTANTS}(enum hd_constant value) {{}}\n"


def describe(include: Path, scratch: Path) -> ET.Element:
    (scratch / "api.c").write_text(stand_in(include))
    output_of("gcc", "-g", "-shared", "-fPIC", "-o", scratch / "api.so", scratch / "api.c")
    return ET.fromstring(output_of(*ABIDW, scratch / "api.so"))


def export_faults(corpus: ET.Element, library: Path) -> list[str]:
    declared = {symbol.attrib["name"] for symbol in corpus.iter("elf-symbol")} - {CONSTANTS}
    exported = set(output_of("nm", "--dynamic", "--defined-only", "--just-symbols", library).split())
    return [f"{name} is declared, but {library} lacks it" for name in sorted(declared - exported)] + [
        f"{library} exports {name}, which no header declares" for name in sorted(exported - declared)
    ]


def name_of(member: ET.Element) -> str:
    return member[0].attrib["name"]


def drop_additions(corpus: ET.Element, baseline: ET.Element) -> list[str]:
    """Removes new constants, and new fields at the end of structs that carry their size.

    libabigail's own suppression of such fields also hides other changes to the same struct.
    """
    known = {constant.attrib["name"] for constant in baseline.iter("enumerator")}
    for enumeration in corpus.iter("enum-decl"):
        for constant in enumeration.findall("enumerator"):
            if constant.attrib["name"] not in known:
                enumeration.remove(constant)

    # libabigail 2.2 overlooks a constant that is gone.
    gone = known - {constant.attrib["name"] for constant in corpus.iter("enumerator")}
    faults = [f"the constant {name.removesuffix('_')} is gone" for name in sorted(gone)]
    recorded = {struct.attrib["name"]: struct for struct in baseline.iter("class-decl") if len(struct)}
    for struct in corpus.iter("class-decl"):
        old = recorded.get(struct.attrib["name"])
        if old is None or name_of(old[0]) != "struct_size" or len(struct) <= len(old):
            continue
        added = struct[len(old) :]
        if int(added[0].attrib["layout-offset-in-bits"]) < int(old.attrib["size-in-bits"]):
            faults.append(
                f"{struct.attrib['name']}.{name_of(added[0])} lies within the old size, "
                "so struct_size cannot tell whether a caller knows it"
            )
        del struct[len(old) :]
        struct.set("size-in-bits", old.attrib["size-in-bits"])
    return faults


def changes(corpus: ET.Element, baseline: Path, scratch: Path) -> list[str]:
    old, new = scratch / "old.abi", scratch / "new.abi"
    old.write_bytes(gzip.decompress(baseline.read_bytes()))
    faults = drop_additions(corpus, ET.parse(old).getroot())
    new.write_bytes(ET.tostring(corpus))
    # What is harmless to a binary, such as a renamed field, still breaks its source.
    command = ["abidiff", "--no-added-syms", "--harmless", "--no-default-suppression", "--no-show-locs"]
    done = subprocess.run([*command, old, new], capture_output=True, text=True, check=False)
    return faults + ([done.stdout + done.stderr] if done.returncode else [])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, help="the shared library, whose exports are checked too")
    parser.add_argument("--include", type=Path, default=ROOT / "include")
    parser.add_argument("--baseline", type=Path, default=ROOT / "packaging" / "baseline.abi.gz")
    parser.add_argument("--record", action="store_true", help="write the baseline anew")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        corpus = describe(options.include, Path(scratch))
        faults = export_faults(corpus, options.library) if options.library else []
        if not options.record:
            faults += changes(corpus, options.baseline, Path(scratch))
        elif not faults:
            options.baseline.write_bytes(gzip.compress(ET.tostring(corpus), mtime=0))
    for fault in faults:
        print(fault, file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
