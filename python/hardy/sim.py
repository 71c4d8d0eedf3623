"""Circuits of spiking and graded neurons, as Neurokernel and neurodriver define them. See docs/sim.md."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import Any, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hardy import _native

__all__ = ["LPU", "Simulation"]

Path = Union[str, "os.PathLike[str]"]
#: Node ids, or text as `hardy sim --record-only` takes it.
Choice = Union[str, Iterable[Union[int, str]], None]

_DIALECTS = {"2015": 1, "driver": 2}
_STEP, _RAMP, _BERNOULLI, _ARRAY = range(1, 5)


def _items(**arrays: ArrayLike) -> tuple[tuple[str, Any], ...]:
    return tuple((name, np.asarray(array)) for name, array in arrays.items())


def _text(neurons: Choice) -> str | None:
    return neurons if neurons is None or isinstance(neurons, str) else ",".join(map(str, neurons))


class LPU:
    """One circuit of a simulation. `lpu["V"]` reads a variable of every node, and assigning to it writes one.

    The variables are a model's states, such as "V" and "n"; "I", a current that lasts; and "spike_count".
    """

    def __init__(self, circuit: _native.Circuit, name: str) -> None:
        self._circuit, self.name = circuit, name

    def add_neurons(self, model: str, count: int, /, **parameters: ArrayLike) -> range:
        """Each parameter is one number, or one for each neuron. Gives the neurons' numbers."""
        first = self._circuit.add_neurons(self.name, model, count, _items(**parameters))
        return range(first, first + count)

    def add_synapses(
        self, model: str, sources: ArrayLike, targets: ArrayLike, /, **parameters: ArrayLike
    ) -> None:
        """Beside the model's parameters there are `reverse` and `delay`.

        The arrays are not copied, and must not change until the simulation starts.
        """
        self._circuit.add_synapses(
            self.name, model, _items(sources=sources, targets=targets), _items(**parameters)
        )

    def add_ports(self, selector: str, first: int) -> None:
        """Names the neurons from `first` on as the ports that the selector lists."""
        self._circuit.order("add_ports", self.name, selector.encode(), b"", first)

    def load_input(self, path: Path) -> None:
        """Adds the input in an HDF5, .npz or .npy file."""
        self._circuit.order("load_input", self.name, os.fsencode(path))

    def add_step(
        self,
        value: float,
        start: float = 0,
        stop: float = math.inf,
        *,
        neurons: Choice = None,
        variable: str = "I",
    ) -> None:
        """Adds `value` between two times, in seconds."""
        self._circuit.add_stimulus(self.name, _STEP, variable, _text(neurons), (value, 0, start, stop), 0, None)

    def add_ramp(
        self,
        first: float,
        last: float,
        start: float,
        stop: float,
        *,
        neurons: Choice = None,
        variable: str = "I",
    ) -> None:
        """Adds `first` until `start`, then a line to `last` at `stop`, which stays."""
        self._circuit.add_stimulus(
            self.name, _RAMP, variable, _text(neurons), (last, first, start, stop), 0, None
        )

    def add_bernoulli(
        self,
        p: float,
        start: float = 0,
        stop: float = math.inf,
        *,
        seed: int = 0,
        neurons: Choice = None,
        variable: str = "I",
    ) -> None:
        """Adds 1 with the probability p, for each step and target."""
        self._circuit.add_stimulus(
            self.name, _BERNOULLI, variable, _text(neurons), (p, 0, start, stop), seed, None
        )

    def add_array(self, rows: ArrayLike, *, neurons: Choice = None, variable: str = "I") -> None:
        """Adds steps x targets. After them a 2015 LPU holds the last row, and a Driver LPU gets zeros."""
        self._circuit.add_stimulus(self.name, _ARRAY, variable, _text(neurons), (0, 0, 0, 0), 0, np.array(rows))

    def record_only(self, neurons: Choice) -> None:
        """Leaves its other nodes out of the recording."""
        self._circuit.order("record_only", self.name, (_text(neurons) or "").encode())

    def __getitem__(self, variable: str) -> NDArray[np.float64]:
        """A copy, which is NaN for a node that has no such variable."""
        return self._circuit.get(self.name, variable)

    def __setitem__(self, variable: str, values: ArrayLike) -> None:
        self._circuit.set(self.name, variable, np.asarray(values, np.float64))


class Simulation:
    """LPUs that advance together, `dt` seconds a step.

    Its structure is fixed once it runs or its state is used.
    At the end of a `with` block, its recording is finished.
    """

    def __init__(self, dt: float) -> None:
        self._circuit, self.dt = _native.open_circuit(dt), dt
        self.lpus: dict[str, LPU] = {}

    def add_lpu(self, name: str, dialect: str = "2015") -> LPU:
        """An empty LPU in the units and timing of "2015" or of "driver"."""
        if str(dialect).lower() not in _DIALECTS:
            raise ValueError(f"the dialect is {dialect!r}; it must be '2015' or 'driver'")
        self._circuit.order("add_lpu", name, b"", b"", _DIALECTS[str(dialect).lower()])
        return self.lpus.setdefault(name, LPU(self._circuit, name))

    def load_lpu(self, name: str, path: Path) -> LPU:
        """An LPU from GEXF of either dialect."""
        self._circuit.order("load_lpu", name, os.fsencode(path))
        return self.lpus.setdefault(name, LPU(self._circuit, name))

    def connect(self, sources: str, targets: str) -> None:
        """Wires the output ports of one selector to as many input ports of another, or one to many."""
        self._circuit.order("connect", None, sources.encode(), targets.encode())

    def load_pattern(self, path: Path) -> None:
        """Adds the wires in a CSV or GEXF file."""
        self._circuit.order("load_pattern", None, os.fsencode(path))

    def record(
        self,
        path: Path,
        *,
        voltages: bool = False,
        conductances: bool = False,
        spike_events: bool = False,
        every: int = 1,
    ) -> None:
        """Writes .npz or .h5 as the run goes, as `hardy sim --out` does. The file gets its name at `finish`."""
        self._circuit.record(os.fsencode(path), voltages, conductances, spike_events, every)

    def run(self, steps: int, *, spikes: bool = True) -> dict[str, NDArray[np.int64]]:
        """Takes more steps, of which the very first is the initial state.

        Gives each LPU's spikes as rows (step, node); with `spikes` off they are only counted. A NaN raises
        FloatingPointError.
        """
        rows = np.frombuffer(self._circuit.run(steps, spikes), np.int64).reshape(-1, 3)
        return {name: rows[rows[:, 1] == at, ::2] for at, name in enumerate(self.lpus) if spikes}

    def finish(self) -> None:
        """Ends the recording."""
        self._circuit.order("finish")

    def save(self, path: Path) -> None:
        """Writes a checkpoint."""
        self._circuit.order("save", None, os.fsencode(path))

    def load(self, path: Path) -> None:
        """Goes on from a checkpoint of the same circuit. Call it before the first step.

        A recording has only the steps from here on, so one that would replace a file is refused.
        """
        self._circuit.order("load", None, os.fsencode(path))

    @property
    def steps(self) -> int:
        """How many it has taken."""
        return self._circuit.describe()[0]

    @property
    def spikes(self) -> int:
        """The spikes of all its neurons so far."""
        return self._circuit.describe()[1]

    @property
    def sim_seconds(self) -> float:
        """The time spent on stepping, without building, reading and writing."""
        return self._circuit.describe()[2]

    def __enter__(self) -> Simulation:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None or self.steps > 0:
            self.finish()
