"""pycaffe: `import hardy.caffe as caffe`. docs/pycaffe.md is the guide."""

from __future__ import annotations

from hardy import _native
from hardy._core import missing
from hardy.caffe import io, proto
from hardy.caffe._blob import Blob
from hardy.caffe._classifier import Classifier
from hardy.caffe._layer import TEST, TRAIN, Layer
from hardy.caffe._net import Net, set_random_seed
from hardy.caffe._solver import Solver
from hardy.cupy.cuda import announce

__all__ = [
    "TEST",
    "TRAIN",
    "AdaDeltaSolver",
    "AdaGradSolver",
    "AdamSolver",
    "Blob",
    "Classifier",
    "Layer",
    "NesterovSolver",
    "Net",
    "RMSPropSolver",
    "SGDSolver",
    "Solver",
    "get_solver",
    "io",
    "proto",
    "set_device",
    "set_mode_cpu",
    "set_mode_gpu",
    "set_random_seed",
]

#: The version of Caffe that Hardy follows.
__version__ = "1.0.0"


class SGDSolver(Solver):
    """A solver that descends with momentum, whatever its file's `type` says."""

    _type = "SGD"


class NesterovSolver(Solver):
    """The same for Nesterov's rule."""

    _type = "Nesterov"


class AdaGradSolver(Solver):
    """The same for AdaGrad."""

    _type = "AdaGrad"


class RMSPropSolver(Solver):
    """The same for RMSProp."""

    _type = "RMSProp"


class AdaDeltaSolver(Solver):
    """The same for AdaDelta."""

    _type = "AdaDelta"


class AdamSolver(Solver):
    """The same for Adam."""

    _type = "Adam"


get_solver = Solver


def set_mode_cpu() -> None:
    """From now on, layers run on the CPU."""
    _native.send_every_call(False)


def set_mode_gpu() -> None:
    """From now on, layers run on the GPU, if there is one."""
    announce()
    _native.send_every_call(True)


def set_device(device_id: int) -> None:
    """Opens the one GPU that Hardy uses, whatever the number."""
    announce()


__getattr__ = missing(__name__)
