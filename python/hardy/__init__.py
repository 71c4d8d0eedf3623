"""Hardy's Python package. `import hardy as chainer` runs a Chainer program; docs/python.md is the guide."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from hardy import _imports, _native
from hardy._errors import lack
from hardy._imports import install
from hardy._native import get_limit, set_limit, set_threads
from hardy.configuration import config, get_dtype, global_config, is_debug, set_debug, using_config
from hardy.flag import AUTO, OFF, ON, Flag
from hardy.function import Function, force_backprop_mode, no_backprop_mode
from hardy.function_node import FunctionNode, grad
from hardy.link import Chain, ChainList, FunctionSet, Link
from hardy.sequential import Sequential
from hardy.variable import Parameter, Variable, as_array, as_variable, backward

__all__ = [
    "AUTO",
    "OFF",
    "ON",
    "Chain",
    "ChainList",
    "Flag",
    "Function",
    "FunctionNode",
    "FunctionSet",
    "Link",
    "Parameter",
    "Sequential",
    "Variable",
    "as_array",
    "as_variable",
    "backward",
    "config",
    "force_backprop_mode",
    "get_dtype",
    "get_limit",
    "global_config",
    "grad",
    "install",
    "is_debug",
    "no_backprop_mode",
    "set_debug",
    "set_limit",
    "set_threads",
    "using_config",
]

#: Hardy's own version.
version: str = _native.version
#: The version of Chainer that Hardy follows, because scripts choose their idioms by it.
__version__ = "7.8.1"

# These are imported on first use, so that a program pays only for what it needs.
_HOMES = {
    "backend": "get_array_module get_device using_device",
    "function_hook": "FunctionHook",
    "initializer": "Initializer",
    "model": "Model export_onnx load",
    "optimizer": "GradientMethod Optimizer UpdateRule",
    "reporter": "DictSummary Reporter Summary get_current_reporter report report_scope",
    "serializer": "AbstractSerializer Deserializer Serializer",
    "_runtime": "get_cpu_array_types get_array_types print_runtime_info should_use_cudnn",
}

if TYPE_CHECKING:
    from hardy import backend as backend
    from hardy import cuda as cuda
    from hardy import detect as detect
    from hardy import functions as functions
    from hardy import initializers as initializers
    from hardy import links as links
    from hardy import optimizers as optimizers
    from hardy import serializers as serializers
    from hardy import sim as sim
    from hardy import training as training
    from hardy import utils as utils
    from hardy.model import Model as Model
    from hardy.model import export_onnx as export_onnx
    from hardy.model import load as load


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names.split():
            globals()[name] = getattr(importlib.import_module(f"hardy.{home}"), name)
            return globals()[name]
    return _imports.submodule(__name__, name) or lack(__name__, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *" ".join(_HOMES.values()).split(), *_imports.submodule_names(__path__)})


_imports.add_inner_paths()
