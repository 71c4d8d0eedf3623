"""Variables and parameters."""

from __future__ import annotations

import copy
import copyreg
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

import hardy
from hardy import _history, _native
from hardy.configuration import using_config
from hardy.flag import FLAGS, OFF, Flag

Shape = Any  # a size, a sequence of them, or None


class Variable(_native.Variable):
    """An array that remembers how it was computed, so that `backward` can find gradients.

    `data` and `grad` are live NumPy arrays: the array that is given is used as it is, not copied.
    Chainer 1's `volatile` may also be the second positional argument.
    """

    name: str | None = None
    _function: Any = None  # the user's function that made it
    __array_priority__ = 200

    def __init__(
        self,
        data: Any = None,
        volatile: Any = OFF,
        name: str | None = None,
        grad: Any = None,
        requires_grad: bool = True,
    ) -> None:
        self.data = data
        self.requires_grad = requires_grad
        self._volatility = OFF.code if volatile is OFF else Flag(volatile).code
        if name is not None:
            self.name = name
        if grad is not None:
            self.grad = grad

    @property
    def volatile(self) -> Flag:
        """Chainer 1's way to record no history."""
        return FLAGS[self._volatility]

    @volatile.setter
    def volatile(self, value: Any) -> None:
        self._volatility = Flag(value).code

    @property
    def creator(self) -> Any:
        """What made it, with a `label`, or None for a leaf. Setting it to None unchains."""
        operator = self._operator
        if operator is None:
            return None
        return self._function or _history.Creator(operator, self)

    @creator.setter
    def creator(self, value: None) -> None:
        if value is not None:
            raise ValueError("a variable's creator can only be set to None")
        self.unchain()

    creator_node = creator

    @property
    def node(self) -> Variable:
        """Chainer keeps a variable's place in the graph apart from it; here it is the variable itself."""
        return self

    @property
    def rank(self) -> int:
        """The number of steps on the longest way back to a leaf."""
        return _history.depth(self)

    @property
    def label(self) -> str:
        """Its shape and type, as text."""
        return _history.label(self.shape, self.dtype)

    @property
    def xp(self) -> Any:
        """The module of its array."""
        return self.device.xp if self._has_data else None

    @property
    def device(self) -> Any:
        """Where its array is."""
        return hardy.backend.get_device(0 if self._is_on_gpu else -1)

    @property
    def T(self) -> Variable:
        """With its axes in reverse order."""
        return _native.apply("Transpose", self)

    def backward(
        self, retain_grad: bool = False, enable_double_backprop: bool = False, loss_scale: float | None = None
    ) -> None:
        """Adds its gradient to the `grad` of each leaf behind it.

        Unless it has one element, set its own `grad` first. `retain_grad` keeps the gradients of inner
        variables, and `enable_double_backprop` gives gradients a history. Gradients are always unscaled.
        """
        seed = self.grad_var
        if self._operator is None:
            if seed is None and self.size == 1:
                self.grad = np.ones(self.shape, self.dtype)
            return
        if seed is None and self.size != 1:
            raise ValueError(
                f"backward: the variable has the shape {self.shape}; sum it, or set its grad first"
            )
        self.grad_var = None
        with using_config("enable_backprop", enable_double_backprop):
            _native.backward((self, seed), retain_grad, enable_double_backprop)

    def zerograd(self) -> None:
        """Fills the gradient with zeros."""
        if not self._has_data:
            return
        gradient = self.grad_var
        if gradient is None:
            self.grad = np.zeros(self.shape, self.dtype)
        else:
            gradient.unchain()
            if self._is_on_gpu:
                zeros = _native.apply("Expand", np.zeros((), self.dtype).view(hardy.cupy.ndarray), self.shape)
                _native.apply_into("Copy", (gradient,), zeros)
            else:
                gradient.data.fill(0)

    def copydata(self, var: Variable) -> None:
        """Copies the elements of another variable. A parameter with no shape takes the other's."""
        if isinstance(self, Parameter) and var._has_data and not self._has_data:
            self.initialize(var.shape)
        elif isinstance(var, Parameter) and self._has_data and not var._has_data:
            var.initialize(self.shape)
        if self._has_data or var._has_data:
            np.copyto(self.data, var.data)

    def addgrad(self, var: Variable) -> None:
        """Adds the gradient of another variable to its own."""
        if var.grad_var is None:
            return
        if isinstance(self, Parameter) and not self._has_data:
            self.initialize(var.shape)
        self._add_to_grad(var.grad_var)

    def _add_to_grad(self, gradient: Any) -> None:
        own = self.grad_var
        self.grad_var = _native.apply("Copy", gradient) if own is None else own + gradient

    def reshape(self, *shape: Any) -> Variable:
        """The same elements in another shape."""
        result: Variable = hardy.functions.reshape(self, _spread(shape))
        return result

    def transpose(self, *axes: Any) -> Variable:
        """With its axes in this order, or else reversed."""
        result: Variable = hardy.functions.transpose(self, _spread(axes) or None)
        return result

    def mean(self, axis: Any = None, *, weights: Any = None, keepdims: bool = False) -> Variable:
        """The mean along these axes, or else along all."""
        result: Variable = hardy.functions.average(self, axis, weights, keepdims)
        return result

    def retain_data(self) -> None:
        """Does nothing: a variable keeps its data."""

    def item(self) -> Any:
        """Its only element, as a Python number."""
        return self.data.item()

    def to_cpu(self) -> None:
        """Makes its arrays NumPy's."""
        self.to_device(-1)

    def to_gpu(self, device: Any = None) -> None:
        """Makes its arrays those of `hardy.cupy`, so that what is computed from it is computed on the GPU."""
        self.to_device(0)

    def to_device(self, device: Any) -> None:
        """One of those two."""
        device = hardy.backend.get_device(device)
        device.use()
        if self._is_on_gpu != (device.xp is not np):
            self.data, self.grad = device.send((self.data, self.grad))
            self._is_on_gpu = device.xp is not np

    to_intel64 = to_cpu

    def summary(self) -> str:
        """Its name, as text."""
        return f"<variable {self.name}>" if self.name else f"<variable at {id(self):#x}>"

    def debug_print(self) -> str:
        """Its shape and type, and the statistics of its data and gradient."""
        lines = [self.summary()]
        for title, array in (("data", self.data), ("grad", self.grad)):
            text = (
                array is not None
                and f"{array.shape} {array.dtype}, mean={array.mean():.8f}, std={array.std():.8f}"
            )
            lines.append(f"- {title}: {text or None}")
        return "\n".join(lines)

    def __getitem__(self, slices: Any) -> Variable:
        result: Variable = hardy.functions.get_item(self, slices)
        return result

    def __iter__(self) -> Iterator[Variable]:
        return (self[i] for i in range(len(self)))

    def __len__(self) -> int:
        if self.ndim == 0:
            raise TypeError("len() of unsized object")
        return self.shape[0]

    def __matmul__(self, other: Any) -> Variable:
        result: Variable = hardy.functions.matmul(self, self._like(other))
        return result

    def __rmatmul__(self, other: Any) -> Variable:
        result: Variable = hardy.functions.matmul(self._like(other), self)
        return result

    def _like(self, other: Any) -> Any:
        return other if isinstance(other, Variable) else np.asarray(other, self.dtype)

    def _refuse_comparison(self, *_: object) -> NoReturn:
        raise NotImplementedError("a Variable has no truth value or order; compare its .array")

    __lt__ = __le__ = __gt__ = __ge__ = __eq__ = __ne__ = __bool__ = _refuse_comparison
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle has the data and the gradient, but no history."""
        attributes = {
            name: value for name, value in vars(self).items() if name not in ("_function", "_sharers")
        }
        flags = self.requires_grad, self._is_weight, self._volatility, self._is_on_gpu
        state = self.data, self.grad, flags, attributes
        return copyreg.__newobj__, (type(self),), state  # type: ignore[attr-defined]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.data, self.grad, flags, attributes = state
        self.requires_grad, self._is_weight, self._volatility, self._is_on_gpu = flags
        vars(self).update(attributes)

    def __repr__(self) -> str:
        prefix = f"variable {self.name}(" if self.name else "variable("
        return f"{prefix}{self._elements(prefix, ', ')})"

    def __str__(self) -> str:
        prefix = f"variable {self.name}(" if self.name else "variable("
        return f"{prefix}{self._elements(prefix, ' ')})"

    def _elements(self, prefix: str, separator: str) -> str:
        return np.array2string(self.data, separator=separator, prefix=prefix) if self._has_data else "None"


_native.set_result_class(Variable)
VariableNode = Variable
_DATA = vars(_native.Variable)["data"]


def _spread(arguments: tuple[Any, ...]) -> Any:
    """Sizes or axes that were given one by one, or as a sequence."""
    is_whole = len(arguments) == 1 and (arguments[0] is None or isinstance(arguments[0], (tuple, list)))
    return arguments[0] if is_whole else arguments


class Parameter(Variable):
    """A variable that an optimiser updates.

    `initializer` is an array, which is used as it is, a number or an initialiser. With no shape, it has no data
    until `initialize` is called or a file is loaded. Its first gradient is NaN: clear it before `backward`.
    """

    initializer: Any = None
    update_rule: Any = None
    _first_gradient: float | None = np.nan
    _sharers: weakref.WeakValueDictionary[int, Parameter] | None = None  # it and its copies, by id

    def _set_data(self, array: Any) -> None:
        for parameter in list(self._sharers.values()) if self._sharers else (self,):
            _DATA.__set__(parameter, array)

    data: Any = property(
        _DATA.__get__, _set_data, doc="Its elements. Copies that share them follow a new array."
    )
    array: Any = data

    def __init__(self, initializer: Any = None, shape: Shape = None, name: str | None = None) -> None:
        self.requires_grad = self._is_weight = True
        self.name = name
        if shape is None and isinstance(initializer, np.ndarray):
            self.data = initializer
            return
        initializer = np.nan if initializer is None else initializer
        self.initializer = hardy.initializers._get_initializer(initializer)
        if shape is not None:
            self.initialize(shape)

    @property
    def is_initialized(self) -> bool:
        """Whether it has data."""
        return self._has_data

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements, even before it has any."""
        return super().dtype if self._has_data else hardy.get_dtype(getattr(self.initializer, "dtype", None))

    def initialize(self, shape: Shape) -> None:
        """Gives it data of this shape from its initialiser."""
        shape = tuple(shape) if np.iterable(shape) else (shape,)
        initializer = (
            hardy.initializers._get_initializer(np.nan) if self.initializer is None else self.initializer
        )
        array = hardy.initializers.generate_array(initializer, shape, np)
        self.data = hardy.cuda.to_gpu(array) if self._is_on_gpu else array
        self.grad = None if self._first_gradient is None else np.full(shape, self._first_gradient, self.dtype)

    def cleargrad(self) -> None:
        """Sets the gradient to None, also for when it gets its shape."""
        self.grad_var = None
        if not self._has_data:
            self._first_gradient = None

    def zerograd(self) -> None:
        """Fills the gradient with zeros, also for when it gets its shape."""
        super().zerograd()
        if not self._has_data:
            self._first_gradient = 0

    def update(self) -> None:
        """Takes one step of its update rule."""
        if self.update_rule is not None:
            self.update_rule.update(self)

    def _share(self) -> Parameter:
        """Another parameter over the same array, with no gradient."""
        shared = copy.copy(self)
        shared.grad = None
        shared._sharers = self._sharers = self._sharers or weakref.WeakValueDictionary({id(self): self})
        shared._sharers[id(shared)] = shared
        return shared

    def to_device(self, device: Any) -> None:
        """One that moves shares its array with its copies no longer."""
        if self._sharers and self._is_on_gpu != (hardy.backend.get_device(device).xp is not np):
            del self._sharers[id(self)], self._sharers
        super().to_device(device)


def as_variable(obj: Any) -> Variable:
    """A variable as it is, or an array as a variable that needs no gradient."""
    return obj if isinstance(obj, Variable) else Variable(obj, None, requires_grad=False)


def as_array(obj: Any) -> Any:
    """The data of a variable, and anything else as it is."""
    return obj.data if isinstance(obj, Variable) else obj


def backward(
    outputs: Sequence[Variable],
    grad_outputs: Sequence[Any] | None = None,
    *,
    enable_double_backprop: bool = False,
) -> None:
    """`Variable.backward` for several outputs, each with the gradient that is given or that it has."""
    seeds = [y.grad_var for y in outputs] if grad_outputs is None else grad_outputs
    if len(seeds) != len(outputs):
        raise ValueError(f"backward: there are {len(outputs)} outputs, but {len(seeds)} gradients")
    for y, seed in zip(outputs, seeds):
        if seed is None:
            continue
        if y.creator is not None:
            y.grad_var = as_variable(seed)
            y.backward(enable_double_backprop=enable_double_backprop)
        elif grad_outputs is not None:
            with using_config("enable_backprop", enable_double_backprop):
                y._add_to_grad(seed)
