"""How the optimisers of this package are defined."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from hardy._core import apply_into, cast, widened
from hardy.backends.cuda import to_cpu
from hardy.optimizer import GradientMethod, Hyperparameter, HyperparameterProxy, UpdateRule
from hardy.optimizers._resident import ResidentState
from hardy.variable import Variable


class Rule(UpdateRule):
    """A rule whose state starts at zero, and whose step is written in operators."""

    #: The keys of the state in files.
    state_names: ClassVar[tuple[str, ...]] = ()

    def __init__(self, parent_hyperparam: Hyperparameter | None = None, **settings: Any) -> None:
        super().__init__(parent_hyperparam)
        vars(self.hyperparam).update({name: value for name, value in settings.items() if value is not None})

    def init_state(self, param: Variable) -> None:
        self.state.update({name: np.zeros(param.shape, param.dtype) for name in self.state_names})

    def _operands(self, param: Variable) -> Mapping[str, Any]:
        """Its state, as arrays or variables. It follows the parameter to and from the GPU."""
        if param.dtype == np.float16 and isinstance(self._state, dict):  # HDF5 has held it as float32
            self._state.update(
                {key: self._state[key].astype(np.float16, copy=False) for key in self.state_names}
            )
        if isinstance(self._state, ResidentState) != param._is_on_gpu:
            moved = {name: value if param._is_on_gpu else to_cpu(value) for name, value in self._state.items()}
            self._state = ResidentState(moved) if param._is_on_gpu else moved
        operands: Mapping[str, Any] = self._state.held if param._is_on_gpu else self._state
        return operands

    def update_core(self, param: Variable) -> None:
        old = self._operands(param)
        p, g = widened(param), widened(param.grad_var)  # in float16, eps is 0
        change, new = self.step(self.hyperparam, p, g, **{name: widened(x) for name, x in old.items()})
        for name, value in new.items():
            apply_into("Copy", (old[name],), cast(value, old[name].dtype))
        apply_into("Sub", (param,), param, cast(change, param.dtype))

    step: (
        Any  # from the settings, the parameter, its gradient and the state: what to subtract, and the new state
    )


class Method(GradientMethod):
    """An optimiser whose settings are its attributes."""

    rule: ClassVar[type[Rule]]

    def __init__(self, **settings: Any) -> None:
        super().__init__()
        vars(self.hyperparam).update(settings)

    def __init_subclass__(cls, settings: str = "") -> None:
        for name in settings.split():
            setattr(cls, name, HyperparameterProxy(name))

    def create_update_rule(self) -> UpdateRule:
        return self.rule(self.hyperparam)


def averaged(mean: Variable, value: Variable, keep: float) -> Variable:
    """The next value of a running mean."""
    return mean * keep + value * (1 - keep)
