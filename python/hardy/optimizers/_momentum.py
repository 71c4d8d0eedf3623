"""Stochastic gradient descent, with and without momentum."""

from __future__ import annotations

from typing import Any, ClassVar

from hardy._core import update
from hardy.optimizers._method import Method, Rule
from hardy.variable import Variable


class SGDRule(Rule):
    """The rule of SGD."""

    def step(self, hp: Any, p: Variable, g: Variable) -> Any:
        return g * hp.lr, {}


class SGD(Method, settings="lr"):
    """p -= lr g."""

    rule = SGDRule

    def __init__(self, lr: float = 0.01) -> None:
        super().__init__(lr=lr)


class MomentumSGDRule(Rule):
    """The rule of MomentumSGD."""

    state_names = ("v",)

    def update_core(self, param: Variable) -> None:
        hp, state = self.hyperparam, self._operands(param)
        update("SgdUpdate", param, [state["v"]], [hp.lr, 1, 1], momentum=float(hp.momentum), classic=-1)


class MomentumSGD(Method, settings="lr momentum"):
    """v = momentum v - lr g, and p += v."""

    rule: ClassVar[type[Rule]] = MomentumSGDRule

    def __init__(self, lr: float = 0.01, momentum: float = 0.9) -> None:
        super().__init__(lr=lr, momentum=momentum)


class NesterovAGRule(Rule):
    """The rule of NesterovAG."""

    state_names = ("v",)

    def step(self, hp: Any, p: Variable, g: Variable, v: Variable) -> Any:
        v = v * hp.momentum - g * hp.lr
        return g * ((1 + hp.momentum) * hp.lr) - v * hp.momentum**2, {"v": v}


class NesterovAG(MomentumSGD):
    """v as in MomentumSGD, and then p += momentum^2 v - (1 + momentum) lr g."""

    rule = NesterovAGRule


class CorrectedMomentumSGDRule(Rule):
    """The rule of CorrectedMomentumSGD."""

    state_names = ("v",)

    def step(self, hp: Any, p: Variable, g: Variable, v: Variable) -> Any:
        v = v * hp.momentum - g
        return v * -hp.lr, {"v": v}


class CorrectedMomentumSGD(MomentumSGD):
    """v = momentum v - g, and p += lr v."""

    rule = CorrectedMomentumSGDRule
