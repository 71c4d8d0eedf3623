"""Runs the simulator's cases of several LPUs on two ranks. They must meet the case, with one process's bits."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

MPIRUN = "mpirun --allow-run-as-root --oversubscribe --timeout 100 --mca mpi_yield_when_idle 1 -n 2"


def results(start: list[str], folder: Path, arguments: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        words = [word.replace("{out}", out) for word in arguments]
        subprocess.run([*start, *words, "--device", "cpu"], cwd=folder, check=True, capture_output=True)
        return dict(np.load(Path(out, "got.npz")))


def fault_of(hardy: Path, folder: Path, case: dict[str, Any]) -> str | None:
    one, two = (results([*start.split(), str(hardy)], folder, case["args"]) for start in ("", MPIRUN))
    if one.keys() != two.keys():
        return "two ranks record other arrays than one"
    for name, values in one.items():
        if values.shape != two[name].shape or values.tobytes() != two[name].tobytes():
            return f"'{name}' differs from one process's"
    for name, wanted in np.load(folder / case["want"]).items():
        if not np.abs(two[name].astype(float) - wanted).max() <= case["tol"] * np.abs(wanted).max():
            return f"'{name}' differs from the original's"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hardy", type=Path, default=Path("build/hardy"), help="the program")
    parser.add_argument("cases", type=Path, help="a folder of them")
    options = parser.parse_args()
    faults = []
    for path in sorted(options.cases.glob("*/case.json")):
        case = json.loads(path.read_text())
        if case["args"].count("--lpu") > 1 and "want" in case:
            faults.append(fault_of(options.hardy.resolve(), path.parent, case))
            print(f"{path.parent.name}: {faults[-1] or 'the same on two ranks'}")
    return 1 if any(faults) or not faults else 0


if __name__ == "__main__":
    sys.exit(main())
