"""Other names for Hardy's modules: those of Chainer, ChainerMN, CuPy and Caffe, and Chainer's inner paths."""

from __future__ import annotations

import importlib
import importlib.machinery
import importlib.util
import sys
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

_ALIASES = {"chainer": "hardy", "chainermn": "hardy.mn", "cupy": "hardy.cupy", "caffe": "hardy.caffe"}

# Chainer has a file for nearly every class and function. Hardy has one module that stands in for any of them,
# and shows the names of the package around it. These packages keep their files in groups.
_GROUPS = {
    "hardy.functions": "activation array connection evaluation loss math noise normalization pooling rnn util",
    "hardy.links": "activation connection loss model normalization rnn",
}
# These hold the files themselves, which have the name of a class or one of those listed.
_FILES = {
    "hardy.dataset": "convert download",
    "hardy.datasets": "cifar image_dataset mnist fashion_mnist ptb sub_dataset",
    "hardy.function_hooks": "timer debug_print",
    "hardy.initializers": "sampling",
    "hardy.iterators": "order_samplers",
    "hardy.optimizer_hooks": "",
    "hardy.optimizers": "",
    "hardy.serializers": "npz hdf5",
    "hardy.training.extensions": "computational_graph util value_observation",
    "hardy.training.triggers": "minmax_value_trigger interval",
    "hardy.training.updaters": "",
}


def submodule(package: str, name: str) -> ModuleType | None:
    """Imports it if it exists."""
    full = f"{package}.{name}"
    if name.startswith("_") or not name.isidentifier() or "__path__" not in vars(sys.modules[package]):
        return None
    return importlib.import_module(full) if full in sys.modules or importlib.util.find_spec(full) else None


def submodule_names(path: Iterable[str]) -> list[str]:
    import pkgutil

    return [found.name for found in pkgutil.iter_modules(list(path)) if found.name[0] != "_"]


def _package_behind(name: str) -> str | None:
    """The package whose names an inner path shows."""
    parent, _, last = name.rpartition(".")
    for package, groups in _GROUPS.items():
        parts = name[len(package) + 1 :].split(".")
        if name.startswith(package + ".") and parts[0] in groups.split() and len(parts) <= 2:
            return package
    if parent not in _FILES:
        return None
    names = vars(sys.modules[parent])
    is_file = last in _FILES[parent].split() or last.replace("_", "") in map(str.lower, names)
    return parent if is_file and last not in names else None


class _InnerPaths:
    """Finds and loads the stand-ins."""

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        package = _package_behind(name)
        if package is None:
            return None
        is_group = name.rpartition(".")[0] in _GROUPS
        return importlib.machinery.ModuleSpec(name, self, loader_state=package, is_package=is_group)  # type: ignore[arg-type]

    def create_module(self, _spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        package = sys.modules[module.__spec__.loader_state]

        def look_up(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            return (name.islower() and submodule(module.__name__, name)) or getattr(package, name)

        vars(module)["__getattr__"] = look_up


class _Aliases:
    """Finds `chainer.links` and the like, and loads Hardy's very module in its place."""

    def find_spec(self, name: str, *_: Any) -> importlib.machinery.ModuleSpec | None:
        first, dot, rest = name.partition(".")
        if first not in _ALIASES:
            return None
        ours = _ALIASES[first] + dot + rest
        try:
            importlib.import_module(ours)
        except ModuleNotFoundError as error:
            if error.name != ours:
                raise
            raise ModuleNotFoundError(f"Hardy lacks the module {name}", name=name) from None
        return importlib.machinery.ModuleSpec(name, self, loader_state=ours)  # type: ignore[arg-type]

    def create_module(self, _spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__
        sys.modules[module.__name__] = sys.modules[module.__spec__.loader_state]


def _has(finders: Sequence[object], kind: type) -> bool:
    return any(isinstance(finder, kind) for finder in finders)


def add_inner_paths() -> None:
    if not _has(sys.meta_path, _InnerPaths):
        sys.meta_path.append(_InnerPaths())


def install() -> None:
    """Makes `import chainer`, `chainermn`, `cupy` and `caffe` give Hardy's modules from now on."""
    for name, ours in _ALIASES.items():
        if name in sys.modules and sys.modules[name] is not sys.modules.get(ours):
            raise RuntimeError(f"{name} has been imported already; call hardy.install() before that")
    if not _has(sys.meta_path, _Aliases):
        sys.meta_path.insert(0, _Aliases())
