"""What all optimisers share: settings, hooks, and a rule with its state for each parameter."""

from __future__ import annotations

import collections
import contextlib
import importlib
import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from hardy._core import apply, apply_into, compute
from hardy._errors import lack
from hardy.function import no_backprop_mode
from hardy.link import Link
from hardy.serializer import Deserializer
from hardy.variable import Variable

Self = TypeVar("Self", bound="Optimizer")


class Hyperparameter:
    """Settings. One that is not set here is the parent's."""

    def __init__(self, parent: Hyperparameter | None = None) -> None:
        self._parent = parent

    def __getattr__(self, name: str) -> Any:
        if vars(self).get("_parent") is None or name.startswith("__"):
            raise AttributeError(f"there is no hyperparameter '{name}'")
        return getattr(self._parent, name)

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self)[name] = value

    @property
    def parent(self) -> Hyperparameter | None:
        """The settings that it overrides."""
        return self._parent

    def get_dict(self) -> dict[str, Any]:
        """All the settings that hold."""
        own = {name: value for name, value in vars(self).items() if name != "_parent"}
        return {**self._parent.get_dict(), **own} if self._parent else own

    def __repr__(self) -> str:
        return f"Hyperparameter({', '.join(f'{k}={v}' for k, v in sorted(self.get_dict().items()))})"


class HyperparameterProxy:
    """Makes a setting of `hyperparam` an attribute of an optimiser."""

    def __init__(self, attr_name: str) -> None:
        self._name = attr_name

    def __get__(self, optimizer: Any, kind: Any = None) -> Any:
        return self if optimizer is None else getattr(optimizer.hyperparam, self._name)

    def __set__(self, optimizer: Any, value: Any) -> None:
        setattr(optimizer.hyperparam, self._name, value)


class _Hooked:
    _hooks: dict[str, Any]
    _timings: dict[str, str]

    def _forget_hooks(self) -> None:
        self._hooks, self._timings = collections.OrderedDict(), {}

    def add_hook(self, hook: Callable[..., object], name: str | None = None, timing: str = "auto") -> None:
        """Calls the hook at each update: before the step ('pre'), after it ('post'), or by its `timing`."""
        if not callable(hook):
            raise TypeError(f"a hook must be callable, and {hook!r:.80} is not")
        if "_hooks" not in vars(self):
            raise RuntimeError("call the optimiser's setup before add_hook")
        timing = getattr(hook, "timing", "pre") if timing == "auto" else timing
        if timing not in ("pre", "post"):
            raise ValueError(f"the timing is {timing!r}; it must be 'pre', 'post' or 'auto'")
        name = name or getattr(hook, "name", None) or getattr(hook, "__name__", type(hook).__name__)
        if name in self._hooks:
            raise KeyError(f"there is a hook '{name}' already; give this one another name")
        self._hooks[str(name)], self._timings[str(name)] = hook, timing

    def remove_hook(self, name: str) -> None:
        """Removes the hook of this name."""
        del self._hooks[name], self._timings[name]

    def _hooks_at(self, timing: str) -> list[Any]:
        return [hook for name, hook in self._hooks.items() if self._timings[name] == timing]


class UpdateRule(_Hooked):
    """Updates one parameter. A subclass overrides `init_state` and `update_core`, or `update_core_cpu`."""

    _widens = False
    _wide: Variable | None = None  # the float32 copy of a float16 parameter

    def __init__(self, parent_hyperparam: Hyperparameter | None = None) -> None:
        self._forget_hooks()
        self._state: Any = None
        self.enabled = True
        self.hyperparam = Hyperparameter(parent_hyperparam)
        self.t = 0

    @property
    def state(self) -> Any:
        """Its arrays by name; None before the first step."""
        return self._state

    def init_state(self, param: Variable) -> None:
        """Fills `state`."""

    def update(self, param: Variable) -> None:
        """Runs its hooks and takes a step, unless it is disabled."""
        if not self.enabled:
            return
        self.t += 1
        if not param._has_data:
            return
        if not (self._widens and param.dtype == np.float16):
            self._step(param)
            return
        with no_backprop_mode():
            if self._wide is None or self._wide._is_on_gpu != param._is_on_gpu:
                self._wide = apply("Cast", param, to=np.float32)
            self._wide.grad_var = (
                None if param.grad_var is None else apply("Cast", param.grad_var, to=np.float32)
            )
            self._step(self._wide)
        apply_into("Cast", (param,), self._wide, to=np.float16)

    def _step(self, param: Variable) -> None:
        if self._state is None:
            self._state = {}
            self.init_state(param)
        for hook in self._hooks_at("pre"):
            hook(self, param)
        if param.grad_var is not None:
            self.update_core(param)
        for hook in self._hooks_at("post"):
            hook(self, param)

    def update_core(self, param: Variable) -> None:
        """The step itself."""
        self.update_core_cpu(param)

    def update_core_cpu(self, param: Variable) -> None:
        """This runs even after `to_gpu`."""
        raise NotImplementedError(f"{type(self).__name__} has no update_core_cpu method")

    def use_fp32_update(self, flag: bool = True) -> None:
        """Makes it step a float32 copy of a float16 parameter, so that small steps add up."""
        self._widens = flag

    def serialize(self, serializer: Any) -> None:
        """Saves or loads its count of steps and its state."""
        is_loading = isinstance(serializer, Deserializer)
        # Files from before Chainer 3 have only the optimiser's count, which has been put here already.
        with contextlib.suppress(KeyError):
            self.t = serializer("t", self.t)
        if self._state is not None:
            self._state.update({name: serializer(name, value) for name, value in self._state.items()})
        elif is_loading:
            self._load_first_state(serializer)

    def _load_first_state(self, serializer: Any) -> None:
        self._state = {}
        self.init_state(Variable(np.zeros(1, np.float32), grad=np.zeros(1, np.float32)))
        names, self._state = list(self._state), None
        try:
            loaded = {name: serializer(name, None) for name in names}
        except KeyError:
            if self.enabled and self.t > 0:
                raise
            return
        if all(value is not None for value in loaded.values()):
            self._state = loaded


class Optimizer(_Hooked):
    """Changes the parameters of a link, its `target`. `t` counts the updates."""

    target: Any = None
    t = 0
    epoch = 0
    use_auto_new_epoch = False

    def setup(self: Self, link: Link) -> Self:
        """Begins with this link, and with no hooks."""
        if not isinstance(link, Link):
            raise TypeError(f"an optimiser's target must be a link, not a {type(link).__name__}")
        self.target, self.t, self.epoch = link, 0, 0
        self._forget_hooks()
        return self

    def update(self, lossfun: Callable[..., Variable] | None = None, *args: Any, **kwds: Any) -> None:
        """Takes a step."""
        raise NotImplementedError

    def new_epoch(self, auto: bool = False) -> None:
        """Counts an epoch. An updater calls it with `auto`."""
        self.use_auto_new_epoch = self.use_auto_new_epoch or auto
        self.epoch += 1

    def call_hooks(self, timing: str = "pre") -> None:
        """Runs each hook of this timing over all the parameters."""
        for hook in self._hooks_at(timing):
            self.call_hook(hook)

    def call_hook(self, hook: Any) -> None:
        """Runs one hook."""
        if getattr(hook, "call_for_each_param", False):
            for param in self.target.params():
                hook(param.update_rule, param)
        else:
            hook(self)

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the counts and each parameter's state, but neither settings nor parameters."""
        self.t, self.epoch = serializer("t", self.t), serializer("epoch", self.epoch)
        for path, param in self.target.namedparams():
            if param.update_rule is not None:
                if isinstance(serializer, Deserializer):
                    param.update_rule.t = self.t
                # One that has no shape yet may never have had one, and so no state.
                with contextlib.suppress(*() if param._has_data else (KeyError,)):
                    param.update_rule.serialize(serializer[path])

    def zero_grads(self) -> None:
        """Chainer 1's `target.zerograds()`."""
        self.target.zerograds()

    def compute_grads_norm(self) -> float:
        """The Euclidean length of all the gradients together."""
        gradients = [param.grad_var for param in self.target.params(False) if param.grad_var is not None]
        return math.sqrt(sum(float(compute("ReduceSumSquare", g, keepdims=0)) for g in gradients))

    def clip_grads(self, maxnorm: float) -> None:
        """Chainer 1's way to run GradientClipping once."""
        self.call_hook(__getattr__("GradientClipping")(maxnorm))

    def weight_decay(self, decay: float) -> None:
        """Chainer 1's way to run WeightDecay once."""
        self.call_hook(__getattr__("WeightDecay")(decay))

    def accumulate_grads(self, grads: Any) -> None:
        """Adds these arrays to the gradients, in the order of `params`."""
        for param, gradient in zip(self.target.params(), grads):
            param.grad = gradient + (0 if param.grad is None else param.grad)


class GradientMethod(Optimizer):
    """An optimiser that gives each parameter a rule.

    A subclass overrides `create_update_rule` or, as in Chainer 1, `init_state` and `update_one_cpu`.
    """

    _clears = True
    _widens = False

    def __init__(self) -> None:
        self.hyperparam = Hyperparameter()

    def setup(self: Self, link: Link) -> Self:
        """Begins with this link, and gives each of its parameters a fresh rule."""
        Optimizer.setup(self, link)
        for param in link.params():
            param.update_rule = self.create_update_rule()  # type: ignore[attr-defined]
            if self._widens:  # type: ignore[attr-defined]
                param.update_rule.use_fp32_update()
        return self

    def create_update_rule(self) -> UpdateRule:
        """The rule for one parameter."""
        return _RuleOfVersion1(self)

    def update(self, lossfun: Callable[..., Variable] | None = None, *args: Any, **kwds: Any) -> None:
        """Takes a step by the present gradients, or else by those of `lossfun(*args, **kwds)`."""
        if self.target is None:
            raise RuntimeError("call the optimiser's setup before update")
        if lossfun is not None:
            loss = lossfun(*args, **kwds)
            (self.target.cleargrads if self._clears else self.target.zerograds)()
            loss.backward()
            del loss
        self.call_hooks("pre")
        self.reallocate_cleared_grads()
        self.t += 1
        with no_backprop_mode():
            for param in self.target.params():
                param.update()
        self.call_hooks("post")

    def call_hook(self, hook: Any) -> None:
        """Runs one hook, which finds no gradient that is None."""
        self.reallocate_cleared_grads()
        super().call_hook(hook)

    def reallocate_cleared_grads(self) -> None:
        """Turns each gradient that is None into zeros."""
        for param in self.target.params(False):
            if param.grad_var is None:
                param.zerograd()

    def use_cleargrads(self, use: bool = True) -> None:
        """Chooses whether `update` clears the gradients or fills them with zeros."""
        self._clears = use

    def use_fp32_update(self, flag: bool = True) -> None:
        """Calls that of each rule, now and at `setup`."""
        self._widens = flag
        for rule in self.target._rules() if self.target is not None else ():
            rule.use_fp32_update(flag)


class _RuleOfVersion1(UpdateRule):
    def __init__(self, optimizer: Any) -> None:
        super().__init__()
        self._optimizer = optimizer

    def _method(self, stem: str) -> Any:
        return getattr(self._optimizer, stem, None) or getattr(self._optimizer, f"{stem}_cpu", None)

    def init_state(self, param: Variable) -> None:
        if self._method("init_state"):
            self._method("init_state")(param, self._state)

    def update_core(self, param: Variable) -> None:
        if not self._method("update_one"):
            raise NotImplementedError(f"{type(self._optimizer).__name__} has no create_update_rule method")
        self._method("update_one")(param, self._state)


def __getattr__(name: str) -> Any:
    """The hooks were here before they had a module."""
    hooks = importlib.import_module("hardy.optimizer_hooks")
    return getattr(hooks, name) if name in hooks.__all__ else lack(__name__, name)
