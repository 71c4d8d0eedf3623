"""Trading time for memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from hardy.configuration import config, using_config
from hardy.function import force_backprop_mode, no_backprop_mode
from hardy.function_node import Arrays, FunctionNode, Variables
from hardy.functions._common import Operand
from hardy.variable import Variable, as_array, backward


class _Forget(FunctionNode):
    def __init__(self, func: Callable[..., Any]) -> None:
        self._func = func
        # A last input that wants a gradient, so that the parameters within get theirs whatever the others want.
        self.anchor = Variable(np.zeros(0))

    def _outputs(self, xs: list[Variable]) -> tuple[Variable, ...]:
        ys = self._func(*xs)
        return ys if isinstance(ys, tuple) else (ys,)

    def forward(self, inputs: Arrays) -> Arrays:
        self.retain_inputs(range(len(inputs) - 1))
        with no_backprop_mode():
            return tuple(y.data for y in self._outputs([Variable(x) for x in inputs[:-1]]))

    def backward(self, target_input_indexes: tuple[int, ...], grad_outputs: Variables) -> Any:
        if config.enable_backprop:
            raise RuntimeError("forget cannot be differentiated twice; call the function itself")
        xs = [Variable(x.data) for x in self.get_retained_inputs()]
        with force_backprop_mode(), using_config("in_recomputing", True):
            ys = self._outputs(xs)
        backward(ys, [as_array(gy) for gy in grad_outputs])
        return [*(x.grad_var for x in xs), None]


def forget(func: Callable[..., Any], *xs: Operand) -> Any:
    """func(*xs), which keeps no inner results, and runs again in the backward pass."""
    node = _Forget(func)
    ys = node.apply([*xs, node.anchor])
    return ys[0] if len(ys) == 1 else ys
