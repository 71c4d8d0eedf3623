"""An optimiser's state for a parameter on a GPU."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any

import numpy as np

from hardy.backends.cuda import to_gpu
from hardy.variable import Variable, as_array


class ResidentState(MutableMapping[str, Any]):
    """Arrays by name. It holds them as variables, because an array that exists must be kept up on the host."""

    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.held: dict[str, Any] = {}
        self.update(arrays)

    def __getitem__(self, name: str) -> Any:
        return as_array(self.held[name])

    def __setitem__(self, name: str, value: Any) -> None:
        if not isinstance(value, np.ndarray):
            self.held[name] = value
            return
        if not isinstance(self.held.get(name), Variable):
            self.held[name] = Variable(None, None, requires_grad=False)
            self.held[name]._is_weight = True
        self.held[name].data = to_gpu(value)

    def __delitem__(self, name: str) -> None:
        del self.held[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.held)

    def __len__(self) -> int:
        return len(self.held)
