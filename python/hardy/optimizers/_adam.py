"""Adam and its variants."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from hardy._core import apply, update
from hardy.optimizer import Hyperparameter
from hardy.optimizers._method import Method, Rule, averaged
from hardy.variable import Variable


def _corrected_rate(hp: Any, t: int) -> float:
    if t == 0:
        raise RuntimeError("Adam has no lr before its first step; its setting is alpha")
    return float(hp.alpha * math.sqrt(1 - hp.beta2**t) / (1 - hp.beta1**t))


class AdamRule(Rule):
    """The rule of Adam and its variants."""

    state_names = ("m", "v")

    def __init__(self, parent_hyperparam: Hyperparameter | None = None, **settings: Any) -> None:
        super().__init__(parent_hyperparam or Adam().hyperparam, **settings)
        self.initial_alpha = self.hyperparam.alpha

    @property
    def alpha_t(self) -> float:
        """alpha, corrected for the moments' start at zero."""
        return _corrected_rate(self.hyperparam, self.t)

    lr = alpha_t

    def init_state(self, param: Variable) -> None:
        super().init_state(param)
        if self.hyperparam.amsgrad:
            self.state["vhat"] = np.zeros(param.shape, param.dtype)

    def update_core(self, param: Variable) -> None:
        hp, rate = self.hyperparam, self.alpha_t
        if hp.amsgrad or hp.adabound:
            super().update_core(param)
            return
        state = self._operands(param)
        # The operator divides its rate by the second number for the step, but not for the decay.
        update(
            "AdamUpdate",
            param,
            [state["m"], state["v"]],
            [hp.eta, 1 / rate if rate else math.inf, 1],
            beta1=float(hp.beta1),
            beta2=float(hp.beta2),
            epsilon=float(hp.eps),
            weight_decay=float(hp.weight_decay_rate),
            decoupled=1,
        )

    def step(self, hp: Any, p: Variable, g: Variable, m: Variable, v: Variable, vhat: Any = None) -> Any:
        state = {"m": averaged(m, g, hp.beta1), "v": averaged(v, g * g, hp.beta2)}
        if hp.amsgrad:
            state["vhat"] = apply("Max", vhat, state["v"])
        rates = self.alpha_t / (apply("Sqrt", state.get("vhat", state["v"])) + hp.eps)
        if hp.adabound:
            final, progress = hp.final_lr * hp.alpha / self.initial_alpha, hp.gamma * self.t
            rates = apply("Clip", rates, final * (1 - 1 / (progress + 1)), final * (1 + 1 / progress))
        return (rates * state["m"] + p * hp.weight_decay_rate) * hp.eta, state


class Adam(Method, settings="alpha beta1 beta2 eps eta weight_decay_rate amsgrad adabound final_lr gamma"):
    """Adam. Its rate is `alpha`, and `eps` joins the root of the uncorrected second moment."""

    rule = AdamRule

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        eps: float = 1e-8,
        eta: float = 1.0,
        weight_decay_rate: float = 0,
        amsgrad: bool = False,
        adabound: bool = False,
        final_lr: float = 0.1,
        gamma: float = 0.001,
    ) -> None:
        super().__init__(alpha=alpha, beta1=beta1, beta2=beta2, eps=eps, eta=eta, amsgrad=amsgrad)
        vars(self.hyperparam).update(
            weight_decay_rate=weight_decay_rate, adabound=adabound, final_lr=final_lr, gamma=gamma
        )

    @property
    def alpha_t(self) -> float:
        """alpha, corrected for the moments' start at zero."""
        return _corrected_rate(self.hyperparam, self.t)

    lr = alpha_t


class AdamW(Adam):
    """Adam under the name that stresses `weight_decay_rate`."""


class AMSGrad(Adam):
    """Adam that divides by the largest second moment so far."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.hyperparam.amsgrad = True


class AdaBound(Adam):
    """Adam whose rates are kept within bounds that close in on `final_lr`."""

    def __init__(
        self,
        alpha: float = 0.001,
        beta1: float = 0.9,
        beta2: float = 0.999,
        final_lr: float = 0.1,
        gamma: float = 0.001,
        eps: float = 1e-8,
        eta: float = 1.0,
    ) -> None:
        super().__init__(alpha, beta1, beta2, eps, eta, 0, isinstance(self, AMSBound), True, final_lr, gamma)


class AMSBound(AdaBound):
    """Both AMSGrad and AdaBound."""


class MSVAGRule(Rule):
    """The rule of MSVAG."""

    state_names = ("m", "v")

    def step(self, hp: Any, p: Variable, g: Variable, m: Variable, v: Variable) -> Any:
        m, v = averaged(m, g, hp.beta), averaged(v, g * g, hp.beta)
        seen = 1 - hp.beta**self.t
        # The share of the gradients' variance that is left in their running mean.
        share = min((1 - hp.beta) * (2 - seen) / ((1 + hp.beta) * seen), 0.9999)
        mean = m / seen
        signal = mean * mean
        trust = signal / (signal + (v / seen - signal) * (share / (1 - share)))
        trust = apply("Clip", apply("Where", apply("IsNaN", trust), 0.0, trust), 0.0, 1.0)
        return (mean * trust * hp.lr + p * hp.weight_decay_rate) * hp.eta, {"m": m, "v": v}


class MSVAG(Method, settings="lr beta eta weight_decay_rate"):
    """Momentum, damped for each element by the variance of its gradients."""

    rule = MSVAGRule

    def __init__(
        self, lr: float = 0.1, beta: float = 0.9, eta: float = 1.0, weight_decay_rate: float = 0
    ) -> None:
        super().__init__(lr=lr, beta=beta, eta=eta, weight_decay_rate=weight_decay_rate)
