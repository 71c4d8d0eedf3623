"""Usage: repair_wheel.py WHEEL FOLDER

Makes a manylinux wheel in FOLDER that carries every library but glibc and MPI, with their licences.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

from auditwheel import policy
from auditwheel.libc import Libc
from auditwheel.main import main as auditwheel

# manylinux counts on finding these, but a server or a container often lacks them.
NOT_EVERYWHERE = re.compile(r"lib(X|ICE|SM|GL|expat|glib|gobject|gthread)")
# A job must use the MPI that launched it.
LAUNCHERS_OWN = "libmpi*"


def narrowed_policy(scratch: Path) -> Path:
    policies = json.loads(policy._POLICY_JSON_MAP[Libc.GLIBC].read_text())
    for each in policies:
        each["lib_whitelist"] = [name for name in each["lib_whitelist"] if not NOT_EVERYWHERE.match(name)]
    path = scratch / "policy.json"
    path.write_text(json.dumps(policies))
    return path


def repair(wheel: str, scratch: Path) -> Path:
    arguments = ["auditwheel", "repair", "--exclude", LAUNCHERS_OWN, "--wheel-dir", str(scratch), wheel]
    with (
        mock.patch.dict(policy._POLICY_JSON_MAP, {Libc.GLIBC: narrowed_policy(scratch)}),
        mock.patch.object(sys, "argv", arguments),
    ):
        if auditwheel():
            sys.exit(f"auditwheel cannot repair {wheel}")
    (repaired,) = scratch.glob("*.whl")
    return repaired


def add_licences(tree: Path) -> None:
    if not shutil.which("dpkg-query"):
        print("Without dpkg, the licences of the carried libraries are yours to add.", file=sys.stderr)
        return
    (info,) = tree.glob("*.dist-info")
    for library in tree.glob("*.libs/*"):
        name = re.sub(r"-[0-9a-f]{8}\.", ".", library.name)
        owners = subprocess.run(["dpkg-query", "-S", f"*/{name}"], capture_output=True, text=True, check=False)
        package = owners.stdout.partition(":")[0]
        licence = Path("/usr/share/doc", package, "copyright")
        if package and licence.exists():
            shutil.copy(licence, info / "licenses" / f"{package}.txt")
        else:
            print(f"The licence of {name} was not found, and is yours to add.", file=sys.stderr)


def main() -> None:
    wheel, folder = sys.argv[1:]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        tool = [sys.executable, "-m", "wheel"]
        subprocess.run([*tool, "unpack", repair(wheel, scratch), "--dest", scratch / "tree"], check=True)
        (tree,) = (scratch / "tree").iterdir()
        add_licences(tree)
        subprocess.run([*tool, "pack", tree, "--dest-dir", folder], check=True)


if __name__ == "__main__":
    main()
