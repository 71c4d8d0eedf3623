"""`python -m hardy script.py [ARGUMENTS]` runs a script for Chainer, CuPy or pycaffe with no edit."""

from __future__ import annotations

import os
import re
import runpy
import sys
import traceback
from pathlib import Path

import numpy as np

import hardy

USAGE = """usage: python -m hardy SCRIPT [ARGUMENTS]
       python -m hardy -m MODULE [ARGUMENTS]

Runs a Python 3 script with Hardy in the place of chainer, chainermn, cupy and caffe.
Example: python -m hardy train_mnist.py --epoch 3"""

_PYTHON_2_LINE = re.compile(
    r"""^\s*(print|exec)\s+[^\s(=]|^\s*(except|raise)\s+[\w.]+\s*,|\bur['"]|<>|\b\d+L\b|`.+`"""
)
_PYTHON_2_NAMES = {"xrange", "unicode", "basestring", "raw_input", "long", "unichr", "execfile", "reduce"}
_PYTHON_2_NAMES |= {"cPickle", "Queue", "StringIO", "cStringIO", "urllib2", "ConfigParser"}
_PYTHON_2_NAMES |= {"iteritems", "itervalues", "iterkeys", "has_key"}


def _is_of_python_2(error: BaseException) -> bool:
    if isinstance(error, SyntaxError):
        return isinstance(error, TabError) or bool(_PYTHON_2_LINE.search(error.text or ""))
    quoted = re.findall(r"'(\w+)'", str(error))
    return isinstance(error, (NameError, ImportError, AttributeError)) and bool(_PYTHON_2_NAMES & set(quoted))


def _restore_numpy_names() -> None:
    """Scripts of that time use names that NumPy has dropped since."""
    dropped = {"int": int, "float": float, "bool": bool, "object": object, "str": str, "complex": complex}
    others = {
        "float_": np.float64,
        "Inf": np.inf,
        "NaN": np.nan,
        "product": np.prod,
        "asscalar": np.ndarray.item,
    }
    for name, value in {**dropped, **others}.items():
        vars(np).setdefault(name, value)


def _report(error: Exception) -> None:
    """As Python would, without the frames that started the script."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__file__") in (__file__, runpy.__file__):
        frames = frames.tb_next
    traceback.print_exception(type(error), error, frames)
    sys.last_value = error  # by which a rank knows, at its exit, that it has failed
    if _is_of_python_2(error):
        print(
            "hardy: this looks like Python 2. Convert it first, as docs/from-chainer.md says",
            file=sys.stderr,
        )


def main(arguments: list[str]) -> int:
    if arguments[:1] in (["-h"], ["--help"]):
        print(USAGE)
        return 0
    is_module = arguments[:1] == ["-m"]
    arguments = arguments[is_module:]
    if not arguments or arguments[0].startswith("-"):
        print(USAGE, file=sys.stderr)
        return 2
    if not is_module and not os.path.exists(arguments[0]):
        print(
            f"hardy: {arguments[0]}: there is no such script. For Hardy's commands, run `hardy`",
            file=sys.stderr,
        )
        return 1
    hardy.install()
    _restore_numpy_names()
    sys.argv = arguments
    try:
        if is_module:
            runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
        else:
            sys.path[0] = str(Path(arguments[0]).resolve().parent)
            runpy.run_path(arguments[0], run_name="__main__")
    except Exception as error:
        _report(error)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
