"""Links and functions that are called one after another."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any

from hardy.link import ChainList, Link

Layer = Callable[..., Any]


def _type_name(layer: Layer) -> str:
    return type(layer).__name__ if isinstance(layer, Link) else getattr(layer, "__name__", type(layer).__name__)


def _place_of(earlier: list[Layer]) -> int:
    """A new link's number is one above the place of the first link among the layers: four are 0, 3, 2 and 1."""
    return next((at for at, layer in enumerate(earlier) if isinstance(layer, Link)), 0) + 1 if earlier else 0


class Sequential(ChainList):
    """Calls each layer on the result of the one before, spreading a tuple.

    Only its links are numbered, and in Chainer's order, which saved files follow: see `_place_of`.
    """

    def __init__(self, *layers: Layer) -> None:
        super().__init__()
        self._keep(list(layers))

    def _keep(self, layers: list[Any]) -> None:
        for layer in layers:
            if not callable(layer):
                raise ValueError(f"a Sequential's layers must be callable, and a {type(layer).__name__} is not")
        # A link that comes twice has two numbers.
        new = [(at, layer) for at, layer in enumerate(layers) if isinstance(layer, Link)]
        links = []
        for child in self._children:
            found = next((i for i, (_, layer) in enumerate(new) if layer is child), None)
            if found is not None:
                links.append(new.pop(found)[1])
        for at, layer in new:
            links.insert(_place_of(layers[:at]), layer)
        super()._keep(links)
        self._layers = layers

    def forward(self, *x: Any) -> Any:
        """The last layer's result."""
        if not self._layers:
            raise RuntimeError("the Sequential has no layers")
        result: Any = x
        for layer in self._layers:
            result = layer(*result) if isinstance(result, tuple) else layer(result)
        return result

    def add_link(self, link: Link) -> None:
        """Appends a link."""
        self.append(link)

    def insert(self, index: int, layer: Any) -> None:
        """Puts a layer before this place."""
        self._keep([*self._layers[:index], layer, *self._layers[index:]])

    def __getitem__(self, index: Any) -> Any:
        return Sequential(*self._layers[index]) if isinstance(index, slice) else self._layers[index]

    def __setitem__(self, index: Any, layer: Any) -> None:
        layers = list(self._layers)
        layers[index] = layer
        self._keep(layers)

    def __delitem__(self, index: Any) -> None:
        layers = list(self._layers)
        del layers[index]
        self._keep(layers)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._layers)

    def __len__(self) -> int:
        return len(self._layers)

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"a Sequential can be joined only to another, not to a {type(other).__name__}")
        return Sequential(*self, *other)

    def count_by_layer_type(self, type_name: str) -> int:
        """How many layers have this name of a class or a function."""
        return sum(_type_name(layer) == type_name for layer in self)

    def remove_by_layer_type(self, type_name: str) -> None:
        """Removes them."""
        self._keep([layer for layer in self if _type_name(layer) != type_name])

    def flatten(self) -> Sequential:
        """With the layers of each inner Sequential in its place."""
        return Sequential(
            *[x for layer in self for x in (layer.flatten() if isinstance(layer, Sequential) else [layer])]
        )

    def _share(self) -> Any:
        twin = super()._share()
        copies: dict[int, list[Link]] = {}
        for child, shared in zip(self._children, twin._children):
            copies.setdefault(id(child), []).append(shared)
        twin._layers = [copies[id(layer)].pop(0) if id(layer) in copies else copy.copy(layer) for layer in self]
        return twin

    def __str__(self) -> str:
        texts = (str(layer) if isinstance(layer, Link) else _type_name(layer) for layer in self)
        return (
            "Sequential("
            + "".join(f"\n({i}): {text},".replace("\n", "\n  ") for i, text in enumerate(texts))
            + "\n)"
        )
