"""What functions, links and optimisers are written in: the operators of docs/operators.md, by name.

An input is a Variable, an array, None for an absent one, a number, which takes the type of the first floating
input, or a sequence of integers, which becomes an int64 vector. An attribute that is None is left out.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from hardy import _imports
from hardy._errors import InvalidType, lack
from hardy._native import apply, apply_into, apply_many, compute, statistic
from hardy.variable import Variable, as_array, as_variable

__all__ = [
    "InvalidType",
    "apply",
    "apply_into",
    "apply_many",
    "as_array",
    "as_variable",
    "cast",
    "compute",
    "missing",
    "statistic",
    "update",
    "widened",
]


def cast(x: Any, typ: Any) -> Variable:
    """Converts to another element type."""
    return as_variable(x) if x.dtype == typ else apply("Cast", x, to=np.dtype(typ))


def widened(x: Any) -> Variable:
    """In float32 if it is float16, whose range is too small for sums and squares."""
    return cast(x, np.float32) if x.dtype == np.float16 else as_variable(x)


def update(
    op: str, param: Variable, states: Sequence[Any], rates: Sequence[float], /, **attributes: Any
) -> None:
    """One step of SgdUpdate or AdamUpdate, in place."""
    states = [as_variable(state) for state in states]  # one tensor for input and result saves a copy
    apply_into(op, (param, *states), param, param.grad_var, *states, np.array(rates, param.dtype), **attributes)


def missing(module: str) -> Callable[[str], Any]:
    """A module's `__getattr__`, which says that Hardy lacks a name."""
    return lambda name: _imports.submodule(module, name) or lack(module, name)
