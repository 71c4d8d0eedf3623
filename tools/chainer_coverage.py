"""Prints docs/chainer-coverage.md from Hardy's package. With --list, prints the names that Chainer has."""

import importlib
import sys
from pathlib import Path

MODULES = """chainer .functions .links .initializers .optimizers .optimizer_hooks .serializers .dataset
    .datasets .iterators .training .training.extensions .training.triggers .training.updaters .function_hooks
    .gradient_check .utils"""

HEAD = """# Coverage of Chainer 7.8.1

The public functions and classes of each module, and those that Hardy lacks. The packages `distributions`,
`link_hooks`, `exporters` and ChainerX are absent as a whole. ChainerMN is in [distributed.md](distributed.md).
`python3 tools/chainer_coverage.py` prints this page.

| Module | Hardy has | Hardy lacks |
|---|---|---|"""


def list_names() -> None:
    for name in MODULES.split():
        module = importlib.import_module(name, "chainer")
        public = [
            key
            for key, value in vars(module).items()
            if key[0] != "_" and callable(value) and value.__module__.startswith("chainer")
        ]
        print(module.__name__, *sorted(public))


def print_page() -> None:
    print(HEAD)
    for line in (Path(__file__).parent / "chainer_names.txt").read_text().splitlines():
        name, *public = line.split()
        module = importlib.import_module(name.replace("chainer", "hardy"))
        lacking = [f"`{key}`" for key in public if not hasattr(module, key)]
        print(f"| `{name}` | {len(public) - len(lacking)} of {len(public)} | {', '.join(lacking)} |")


if __name__ == "__main__":
    list_names() if sys.argv[1:] == ["--list"] else print_page()
