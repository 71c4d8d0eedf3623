"""Nets."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Union

import numpy as np

from hardy import _native
from hardy.caffe._blob import Blob, ParameterBlob
from hardy.caffe._layer import TEST, TRAIN, Builder, Layer
from hardy.caffe._passes import Passes
from hardy.variable import Variable

Path = Union[str, "os.PathLike[str]"]
Arrays = dict[str, Any]

_seed = 0


def set_random_seed(seed: int) -> None:
    """Fixes the fillers, crops and shuffles of later nets, and this thread's dropout."""
    global _seed
    _seed = seed + 1  # as 0 leaves a solver its file's own
    _native.seed(_seed)


def open_file(
    driver: Builder,
    path: Path,
    solver_type: str | None = None,
    phase: int = TRAIN,
    level: int = 0,
    stages: Iterable[str] = (),
) -> _native.Caffe:
    """A net, or with a type, which may be empty for the file's own, a solver."""
    return _native.open_caffe(driver, path, solver_type, _seed, phase == TRAIN, level, tuple(stages))


class Net(Passes):
    """`Net(prototxt, weights, phase)`, or `Net(prototxt, phase, weights=...)`.

    `blobs` and `params` are keyed by name, and `layers` is a list. There are no hidden Split layers.
    """

    def __init__(
        self,
        network_file: Path,
        *arguments: Any,
        phase: int | None = None,
        level: int = 0,
        stages: Sequence[str] | None = None,
        weights: Path | None = None,
    ) -> None:
        if arguments and isinstance(arguments[0], (str, os.PathLike)):
            weights, arguments = arguments[0], arguments[1:]
        settings: list[Any] = [phase, level, stages, weights]
        settings[: len(arguments)] = arguments
        phase, level, stages, weights = settings
        if phase is None or phase not in (TRAIN, TEST):
            raise ValueError(f"Net: the phase is {phase!r}; give caffe.TRAIN or caffe.TEST")
        builder = Builder()
        self._adopt(open_file(builder, network_file, None, phase, level, stages or ()), 0, builder.layers)
        if weights is not None:
            self.copy_from(weights)

    _memory: Iterator[tuple[Any, Any]] | None = None
    _is_trained = False  # by a solver, which updates the model's own tensors

    @property
    def params(self) -> OrderedDict[str, Sequence[Blob]]:
        """The blobs of each layer that has any."""
        return OrderedDict(
            (name, layer.blobs) for name, layer in zip(self._layer_names, self.layers) if layer.blobs
        )

    @property
    def layer_dict(self) -> OrderedDict[str, Layer]:
        """The layers by name."""
        return OrderedDict(zip(self._layer_names, self.layers))

    @property
    def blob_loss_weights(self) -> OrderedDict[str, float]:
        """The weight of each blob in the loss."""
        weights = {id(value.blob): value.loss_weight for stage in self._stages for value in stage.tops}
        return OrderedDict((name, weights[id(blob)]) for name, blob in self.blobs.items())

    @property
    def inputs(self) -> list[str]:
        """The names of the tops of its Input layers."""
        return [
            top
            for name, layer in self.layer_dict.items()
            if layer.type == "Input"
            for top in self.top_names[name]
        ]

    @property
    def outputs(self) -> list[str]:
        """The names of the blobs that no layer reads."""
        return [name for name, *_ in self._model.ports(False) if name in self.blobs]

    def copy_from(self, path: Path) -> None:
        """Takes the weights of the layers of the same names from a .caffemodel or its HDF5 form."""
        self._gather_shared()
        self._model.load_weights(path)
        for own, shared in self._shared():
            _native.apply_into("Copy", (shared,), own)

    load_hdf5 = copy_from

    def save(self, path: Path) -> None:
        """Writes its weights, as a .caffemodel unless the name ends in .h5 or .npz."""
        self._gather_shared()
        self._holder.save_weights(self._index, os.fsencode(path))

    def share_with(self, other: Net) -> None:
        """From now on, its layers use the very weights of the other net's layers of the same names."""
        theirs = other.params
        for name, stage in zip(self._layer_names, self._stages):
            for value, source in zip(stage.parameters, theirs.get(name, ())):
                blob = self._parameters[value]
                if not isinstance(source, ParameterBlob) or blob.shape != source.shape:
                    raise ValueError(f"share_with: layer '{name}' needs {blob.shape}, not {source.shape}")
                if blob._variable._stands_on(source._variable):
                    continue
                if self._is_trained:
                    raise NotImplementedError(
                        "a solver's net keeps its own weights; let the other net share them"
                    )
                blob._variable = source._variable

    def _shared(self) -> list[tuple[Variable, Variable]]:
        """Each of the model's tensors that `share_with` has replaced, with the one in its place."""
        pairs = ((own, self._parameters[name]._variable) for name, own in self._model.parameters())
        return [(own, used) for own, used in pairs if not used._stands_on(own)]

    def _gather_shared(self) -> None:
        for own, shared in self._shared():
            _native.apply_into("Copy", (own,), shared)

    def reshape(self) -> None:
        """Makes every blob's shape follow those of the inputs. `forward` does so anyway."""
        self._reshape_later()

    def set_input_arrays(self, data: Any, labels: Any) -> None:
        """Gives its first layer, a MemoryData, the samples that it goes round."""
        if self.layers[0].type != "MemoryData":
            raise RuntimeError("set_input_arrays needs a net whose first layer is a MemoryData")
        batch, *sample = self._stages[0].tops[0].blob.shape
        if list(data.shape[1:]) != sample or len(data) % batch or not len(data) or np.size(labels) != len(data):
            raise ValueError(
                f"set_input_arrays: the data is {data.shape} and the labels are {np.shape(labels)}; give "
                f"whole batches of {batch} samples of {tuple(sample)}, each with one label"
            )

        def batches() -> Iterator[tuple[Any, Any]]:
            while True:
                yield from (
                    (data[at : at + batch], labels[at : at + batch]) for at in range(0, len(data), batch)
                )

        self._memory = batches()

    def _feed(self, index: int, is_dry: bool) -> None:
        if index == 0 and self._memory and not is_dry:
            for value, array in zip(self._stages[0].tops, next(self._memory)):
                value.blob.data[...] = np.reshape(array, value.blob.shape)
        super()._feed(index, is_dry)

    def _layer_index(self, name: str | None, default: int) -> int:
        if name is not None and name not in self._layer_names:
            raise ValueError(f"the net has no layer '{name}'; it has {', '.join(self._layer_names)}")
        return default if name is None else self._layer_names.index(name)

    def _fill(self, arrays: Arrays, names: list[str], field: str) -> None:
        if arrays and set(arrays) != set(names):
            raise ValueError(f"the arrays are for {sorted(arrays)}, but the net takes {sorted(names)}")
        for name, array in arrays.items():
            blob = self.blobs[name]
            if np.shape(array)[:1] != blob.shape[:1]:
                raise ValueError(
                    f"'{name}' is {blob.shape}, but {np.shape(array)} was given; reshape the blob first"
                )
            getattr(blob, field)[...] = array

    def forward(
        self,
        blobs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **inputs: Any,
    ) -> Arrays:
        """Runs the layers from `start` to `end`, and gives the data of the last tops and of `blobs`."""
        first, last = self._layer_index(start, 0), self._layer_index(end, len(self.layers) - 1)
        self._fill(inputs, self.inputs, "data")
        self._pass(first, last)
        names = self.outputs if end is None else self.top_names[end]
        return {name: self.blobs[name].data for name in (*names, *(blobs or ()))}

    def backward(
        self,
        diffs: Iterable[str] | None = None,
        start: str | None = None,
        end: str | None = None,
        **outputs: Any,
    ) -> Arrays:
        """Goes back from `start` to `end`, and gives the `diff` of the first bottoms and of `diffs`."""
        last, first = self._layer_index(start, len(self.layers) - 1), self._layer_index(end, 0)
        self._fill(outputs, self.outputs, "diff")
        self._pass_back(first, last)
        names = self.inputs if end is None else self.bottom_names[end]
        return {name: self.blobs[name].diff for name in (*names, *(diffs or ()))}

    def forward_all(self, blobs: Iterable[str] | None = None, **inputs: Any) -> Arrays:
        """`forward` for any number of samples, which it cuts into batches. The last is filled with zeros."""
        counts = {len(array) for array in inputs.values()}
        if len(counts) != 1 or 0 in counts or set(inputs) != set(self.inputs):
            raise ValueError(f"forward_all needs as many samples, and at least one, for each of {self.inputs}")
        count, batch, blobs = counts.pop(), self.blobs[self.inputs[0]].num, list(blobs or ())
        parts: dict[str, list[Any]] = {}
        for at in range(0, count, batch):
            for name, array in inputs.items():
                data, samples = self.blobs[name].data, array[at : at + batch]
                data[: len(samples)], data[len(samples) :] = samples, 0
            for name, array in self.forward(blobs).items():
                parts.setdefault(name, []).append(np.array(array, ndmin=1))
        spare = -count % batch
        joined = {name: np.concatenate(arrays) for name, arrays in parts.items()}
        return {name: array[:count] if len(array) == count + spare else array for name, array in joined.items()}
