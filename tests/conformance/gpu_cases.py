"""Checks that Caffe's cases keep convolution, pooling and normalisation on a device.

Usage: gpu_cases.py HARDY DEVICE CASES. The cases' own runner checks their results.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

KEPT = re.compile("Conv|Pool|Region|Norm|Moments|LRN|MatMul")
#: It has a convolution of four axes.
EXPECTED = {"conv-nd": ["Conv"]}


def fallbacks_of(hardy: Path, device: str, folder: Path, arguments: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        work = shutil.copytree(folder, Path(scratch, "case"), copy_function=shutil.copyfile)
        for path in (work, *work.rglob("*")):
            path.chmod(0o755)
        command = [str(hardy), *(text.replace("{out}", scratch) for text in arguments)]
        done = subprocess.run(
            [*command, "--device", device, "--json"], cwd=work, capture_output=True, check=True
        )
    result = json.loads(done.stdout)
    assert result["device"] == device
    return list(result["cpu_fallbacks"])


def main(hardy: str, device: str, cases: str) -> int:
    checked = failed = 0
    for path in sorted(Path(cases).rglob("case.json")):
        case, name = json.loads(path.read_text()), path.parent.name
        if "refuse" in case or "args" not in case:
            continue
        fallbacks = fallbacks_of(Path(hardy).resolve(), device, path.parent, case["args"])
        is_wrong = list(filter(KEPT.search, fallbacks)) != EXPECTED.get(name, [])
        checked, failed = checked + 1, failed + is_wrong
        if fallbacks:
            print(f"{'FAIL ' * is_wrong}{name}: on the CPU: {', '.join(fallbacks)}")
    print(f"{checked - failed} of {checked} cases keep their layers on {device}")
    return int(failed > 0 or checked == 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
