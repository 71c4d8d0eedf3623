"""Links: objects that hold parameters, and trees of them."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator, MutableSequence, Sequence
from typing import Any, TypeVar

import numpy as np

import hardy
from hardy._errors import warn
from hardy.variable import Parameter, Shape

L = TypeVar("L", bound="Link")


class Link:
    """Parameters and other saved values, with a `forward` that uses them.

    A Parameter that is assigned within `init_scope` is registered. Keywords are Chainer 1's way: NAME=shape.
    """

    name: str | None = None
    _within_init_scope = False
    _device: Any = None  # a GpuDevice after to_gpu

    def __init__(self, **params: Any) -> None:
        self._params: set[str] = set()
        self._persistent: set[str] = set()
        for name, value in params.items():
            has_type = (
                isinstance(value, tuple) and len(value) == 2 and not isinstance(value[1], (int, np.integer))
            )
            self.add_param(name, *(value if has_type else (value,)))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Calls `forward`."""
        return self.forward(*args, **kwargs)  # type: ignore[attr-defined]

    @property
    def within_init_scope(self) -> bool:
        """Whether assignments register now."""
        return self._within_init_scope

    @contextlib.contextmanager
    def init_scope(self) -> Iterator[None]:
        """Within it, parameters and links are registered as they are assigned."""
        if "_params" not in vars(self):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call super().__init__() before init_scope")
        earlier, self._within_init_scope = self._within_init_scope, True
        try:
            yield
        finally:
            self._within_init_scope = earlier

    def __setattr__(self, name: str, value: Any) -> None:
        if self._within_init_scope:
            self._register(name, value)
        object.__setattr__(self, name, value)

    def _register(self, name: str, value: Any) -> None:
        if isinstance(value, Parameter):
            value.name = name
            self._params.add(name)
            self._persistent.discard(name)

    def __delattr__(self, name: str) -> None:
        self._params.discard(name)
        self._persistent.discard(name)
        object.__delattr__(self, name)

    def _check_free(self, name: str) -> None:
        if name in vars(self):
            raise AttributeError(f"cannot register '{name}': the link has such an attribute already")

    def add_param(
        self, name: str, shape: Shape = None, dtype: Any = np.float32, initializer: Any = None
    ) -> None:
        """Registers a new parameter. With no initialiser it is filled with NaN."""
        self._check_free(name)
        if initializer is None:
            initializer = hardy.initializers.NaN(dtype)
        with self.init_scope():
            setattr(self, name, Parameter(initializer, shape))
        if self._device:
            getattr(self, name).to_device(self._device)

    def add_uninitialized_param(self, name: str) -> None:
        """Chainer 1's promise that `add_param` will follow, once the first input has told the shape."""
        self._check_free(name)
        self._promised = {*getattr(self, "_promised", ()), name}

    @property
    def has_uninitialized_params(self) -> bool:
        """Whether one of its own parameters has no shape yet."""
        own = vars(self)
        return any(name not in own for name in own.get("_promised", ())) or not all(
            own[name]._has_data for name in self._params
        )

    def add_persistent(self, name: str, value: Any) -> None:
        """Registers a new value that is saved and loaded, but not trained."""
        self._check_free(name)
        vars(self)[name] = value
        self.register_persistent(name)

    def register_persistent(self, name: str) -> None:
        """The same for an attribute that it has."""
        if not hasattr(self, name):
            raise AttributeError(f"cannot register '{name}': the link has no such attribute")
        self._persistent.add(name)
        self._params.discard(name)

    def _named_children(self) -> Iterable[tuple[str, Link]]:
        return ()

    def children(self) -> Iterator[Link]:
        """The links directly under it."""
        return (child for _, child in self._named_children())

    def namedlinks(self, skipself: bool = False) -> Iterator[tuple[str, Link]]:
        """It and all the links under it, with their paths, such as `/block/0`."""
        if not skipself:
            yield "/", self
        for name, child in self._named_children():
            yield f"/{name}", child
            for path, link in child.namedlinks(True):
                yield f"/{name}{path}", link

    def links(self, skipself: bool = False) -> Iterator[Link]:
        """It and all the links under it."""
        if not skipself:
            yield self
        for _, child in self._named_children():
            yield from child.links()

    def namedparams(self, include_uninit: bool = True) -> Iterator[tuple[str, Parameter]]:
        """All the parameters under it, with their paths, such as `/l1/W`."""
        own = vars(self)
        for name in sorted(self._params):
            if include_uninit or own[name]._has_data:
                yield f"/{name}", own[name]
        for name, child in self._named_children():
            for path, param in child.namedparams(include_uninit):
                yield f"/{name}{path}", param

    def params(self, include_uninit: bool = True) -> Iterator[Parameter]:
        """All the parameters under it, in the order of their names."""
        own = vars(self)
        for name in sorted(self._params):
            if include_uninit or own[name]._has_data:
                yield own[name]
        for _, child in self._named_children():
            yield from child.params(include_uninit)

    def count_params(self) -> int:
        """The number of elements in them."""
        if not all(param._has_data for param in self.params()):
            warn(0, "some parameters have no shape yet, and are not counted")
        return sum(param.size for param in self.params(False))

    def copy(self: L, mode: str = "share") -> L:
        """A copy that shares the weights ('share'), has its own ('copy') or has fresh ones ('init')."""
        if mode not in ("share", "copy", "init"):
            raise ValueError(f"the mode is {mode!r}; it must be 'share', 'copy' or 'init'")
        twin = self._share() if mode == "share" else copy.deepcopy(self)
        if mode == "init":
            for param in twin.params(False):
                if param.initializer is not None:
                    param.initialize(param.shape)
        return twin

    def _share(self: L) -> L:
        twin = copy.copy(self)
        own = vars(twin)
        own.update(_params=set(self._params), _persistent=set(self._persistent), name=None)
        own.update({name: own[name]._share() for name in self._params})
        return twin

    def repeat(self, n_repeat: int, mode: str = "init") -> Any:
        """A Sequential of this many copies."""
        return hardy.Sequential(*[self.copy(mode) for _ in range(n_repeat)])

    def _pairs(self, other: Link) -> Iterator[tuple[Link, Link]]:
        theirs = dict(other._named_children())
        return ((child, theirs[name]) for name, child in self._named_children())

    def copyparams(self, link: Link, copy_persistent: bool = True) -> None:
        """Copies the parameters, and the other saved values, of a link with the same tree."""
        own = vars(self)
        for name in self._params:
            own[name].copydata(getattr(link, name))
        for name in self._persistent if copy_persistent else ():
            value = getattr(link, name)
            if isinstance(own[name], np.ndarray) and isinstance(value, np.ndarray):
                np.copyto(own[name], value)
            else:
                own[name] = copy.deepcopy(value)
        for child, source in self._pairs(link):
            child.copyparams(source, copy_persistent)

    def addgrads(self, link: Link) -> None:
        """Adds the gradients of a link with the same tree to its own."""
        for name in self._params:
            getattr(self, name).addgrad(getattr(link, name))
        for child, source in self._pairs(link):
            child.addgrads(source)

    def cleargrads(self) -> None:
        """Sets every gradient to None."""
        for param in self.params():
            param.cleargrad()

    def zerograds(self) -> None:
        """Fills every gradient with zeros."""
        for param in self.params():
            param.zerograd()

    def _rules(self) -> list[Any]:
        return [param.update_rule for param in self.params() if param.update_rule is not None]

    def enable_update(self) -> None:
        """Lets the optimiser that has been set up change its parameters."""
        for rule in self._rules():
            rule.enabled = True

    def disable_update(self) -> None:
        """Keeps the optimiser that has been set up from changing them."""
        for rule in self._rules():
            rule.enabled = False

    @property
    def update_enabled(self) -> bool:
        """Whether the optimiser changes any."""
        return any(rule.enabled for rule in self._rules())

    def serialize(self, serializer: Any) -> None:
        """Saves or loads the parameters and other registered values of its tree."""
        own = vars(self)
        for name in sorted(self._params):
            param = own[name]
            loaded = serializer(name, param.data)
            if not param._has_data and loaded is not None:
                param.initialize(loaded.shape)
                param.data[...] = loaded
        for name in sorted(self._persistent):
            own[name] = serializer(name, own[name])
        for name, child in self._named_children():
            child.serialize(serializer[name])

    @property
    def device(self) -> Any:
        """Where the script has sent it."""
        return self._device or hardy.backend.CpuDevice()

    @property
    def xp(self) -> Any:
        """NumPy, or `hardy.cupy` after `to_gpu`."""
        return np if self._device is None else self._device.xp

    @property
    def _device_id(self) -> int | None:
        return None if self._device is None else int(self._device.device.id)

    @property
    def _cpu(self) -> bool:
        return self._device is None

    def to_device(self: L, device: Any) -> L:
        """Makes the arrays of its tree NumPy's or `hardy.cupy`'s."""
        device = hardy.backend.get_device(device)
        device.use()
        for link in self.links():
            own = vars(link)
            own["_device"] = None if device.xp is np else device
            for name in link._params:
                own[name].to_device(device)
            own.update(
                {name: device.send(own[name]) for name in link._persistent if isinstance(own[name], np.ndarray)}
            )
        return self

    def to_gpu(self: L, device: Any = None) -> L:
        """`to_device` for a GPU's number."""
        return self.to_device(hardy.backend.GpuDevice(hardy.cuda.Device(device)))

    def to_cpu(self: L) -> L:
        """`to_device` for the CPU."""
        return self.to_device(-1)

    def to_intel64(self: L) -> L:
        """The same as `to_cpu`."""
        return self.to_cpu()

    def __str__(self) -> str:
        lines = [f"({name}): {child},".replace("\n", "\n  ") for name, child in self._named_children()]
        shapes = (
            f"{name}={p.shape if p._has_data else None}"
            for name in sorted(self._params)
            for p in [vars(self)[name]]
        )
        inside = ", ".join(shapes) + "".join(f"\n  {line}" for line in lines) + ("\n" if lines else "")
        return f"{type(self).__name__}({inside})"


class Chain(Link):
    """A link with named links under it: those assigned within `init_scope`, or given as keywords."""

    def __init__(self, **links: Link) -> None:
        super().__init__()
        self._children: set[str] = set()
        for name, link in links.items():
            self.add_link(name, link)

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)

    def _register(self, name: str, value: Any) -> None:
        if not isinstance(value, Link):
            super()._register(name, value)
            return
        if hasattr(self, name):
            raise AttributeError(f"cannot register the link '{name}': the chain has such an attribute already")
        value.name = name
        self._children.add(name)

    def __delattr__(self, name: str) -> None:
        self._children.discard(name)
        super().__delattr__(name)

    def add_link(self, name: str, link: Link) -> None:
        """Registers a link under this name."""
        self._check_free(name)
        if not isinstance(link, Link):
            raise TypeError(f"cannot register '{name}': a {type(link).__name__} is no link")
        with self.init_scope():
            setattr(self, name, link)

    def _named_children(self) -> Iterable[tuple[str, Link]]:
        own = vars(self)
        return [(name, own[name]) for name in sorted(self._children)]

    def _share(self) -> Any:
        twin = super()._share()
        own = vars(twin)
        own["_children"] = set(self._children)
        for name in self._children:
            own[name] = own[name].copy()
            own[name].name = name
        return twin


class ChainList(Link, MutableSequence[Any]):
    """A link with a list of links under it, which are named by their places."""

    def __init__(self, *links: Link) -> None:
        super().__init__()
        self._children: list[Link] = []
        for link in links:
            self.add_link(link)

    def _register(self, name: str, value: Any) -> None:
        if isinstance(value, Link):
            raise TypeError(f"cannot register '{name}' in a ChainList by assignment; call add_link")
        super()._register(name, value)

    def _keep(self, children: list[Link]) -> None:
        for child in children:
            if not isinstance(child, Link):
                raise TypeError(f"a ChainList holds links, and a {type(child).__name__} is none")
        for index, child in enumerate(children):
            child.name = str(index)
        self._children = children

    def add_link(self, link: Link) -> None:
        """Appends a link."""
        self._keep([*self._children, link])

    def insert(self, index: int, link: Any) -> None:
        """Puts a link before this place."""
        self._keep([*self._children[:index], link, *self._children[index:]])

    def __getitem__(self, index: Any) -> Any:
        return self._children[index]

    def __setitem__(self, index: Any, value: Any) -> None:
        children = list(self._children)
        children[index] = value
        self._keep(children)

    def __delitem__(self, index: Any) -> None:
        children = list(self._children)
        del children[index]
        self._keep(children)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._children)

    def __len__(self) -> int:
        return len(self._children)

    def _named_children(self) -> Iterable[tuple[str, Link]]:
        return [(str(index), child) for index, child in enumerate(self._children)]

    def _share(self) -> Any:
        twin = super()._share()
        ChainList._keep(twin, [child.copy() for child in self._children])
        return twin


class FunctionSet(Chain):
    """Chainer 1's chain, which registers a link whenever one is assigned."""

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Link) and not self._within_init_scope:
            if name in self._children:
                delattr(self, name)
            self._register(name, value)
        super().__setattr__(name, value)

    def add_link(self, name: str, link: Any) -> None:
        """Registers a link. A function with no parameters is merely kept."""
        self._check_free(name)
        setattr(self, name, link)

    def collect_parameters(self) -> FunctionSet:
        """What an optimiser's `setup` takes: the set itself."""
        return self

    @property
    def parameters(self) -> tuple[Any, ...]:
        """The parameters' arrays."""
        return tuple(param.data for param in self.params())

    @parameters.setter
    def parameters(self, arrays: Sequence[Any]) -> None:
        for param, array in self._with(arrays):
            param.data = array

    @property
    def gradients(self) -> tuple[Any, ...]:
        """The gradients' arrays."""
        return tuple(param.grad for param in self.params())

    @gradients.setter
    def gradients(self, arrays: Sequence[Any]) -> None:
        for param, array in self._with(arrays):
            param.grad = array

    def copy_parameters_from(self, params: Sequence[Any]) -> None:
        """Copies arrays like those of `parameters`."""
        for param, array in self._with(params):
            np.copyto(param.data, array)

    def _with(self, arrays: Sequence[Any]) -> Iterable[tuple[Parameter, Any]]:
        params = list(self.params())
        if len(params) != len(arrays):
            raise ValueError(f"the set has {len(params)} parameters, but {len(arrays)} arrays were given")
        return zip(params, arrays)
