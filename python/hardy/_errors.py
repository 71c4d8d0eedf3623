"""The library's errors as exceptions, and the error for a name that Hardy lacks."""

from __future__ import annotations

import opcode
import sys
import warnings
from types import FrameType
from typing import Any, NoReturn


class InvalidType(ValueError):
    """The shapes or element types of a function's inputs do not fit."""

    def __init__(self, expect: str, actual: str | None = None, msg_prefix: str = "") -> None:
        text = expect if actual is None else f"Expect: {expect}\nActual: {actual}"
        super().__init__(f"{msg_prefix}\n\n{text}" if msg_prefix else text)
        self.expect, self.actual, self.msg_prefix = expect, actual, msg_prefix

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.expect, self.actual, self.msg_prefix)


# By hd_status.
_CLASSES: dict[int, type[Exception]] = {
    1: ValueError,
    2: InvalidType,
    3: ValueError,
    4: NotImplementedError,
    5: MemoryError,
    6: OSError,
    9: FloatingPointError,
}


def _frames_in_hardy() -> list[FrameType]:
    """From the innermost to the one that the user called."""
    frames = []
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "hardy":
        frames.append(frame)
        frame = frame.f_back
    return frames


def _describe(operand: Any) -> str | None:
    shape = getattr(operand, "shape", None)
    return None if shape is None else f"{operand.dtype} {shape}"


def _function_called(inputs: tuple[Any, ...]) -> tuple[str, list[Any]]:
    """The outermost of Hardy's functions that is running, and its arguments."""
    for frame in reversed(_frames_in_hardy()):
        code = frame.f_code
        if frame.f_globals["__name__"].startswith("hardy.functions") and code.co_name[0] not in "_<":
            values = [frame.f_locals.get(name) for name in code.co_varnames[: code.co_argcount]]
            given = [x for value in values for x in (value if isinstance(value, (tuple, list)) else [value])]
            return code.co_name, given if any(map(_describe, given)) else list(inputs)
    return "", list(inputs)


def exception_for(status: int, message: str, inputs: tuple[Any, ...] | None) -> Exception:
    """For the extension. `inputs` are those of an operator that failed."""
    if inputs is not None:
        function, operands = _function_called(inputs)
        described = [text for text in map(_describe, operands) if text]
        listed = ", ".join(described[:8]) + (", ..." if len(described) > 8 else "")
        message = f"{function}({listed}): {message}" if function else f"{message} (inputs: {listed or 'none'})"
    return _CLASSES.get(status, RuntimeError)(message)


def check_for_nan(label: str, outputs: tuple[Any, ...]) -> None:
    """What debug mode does after each operator and function."""
    if any(y.dtype.kind == "f" and (y.data != y.data).any() for y in outputs):
        raise RuntimeError(f"NaN is detected on forward computation of {_function_called(())[0] or label}")


def warn(_status: int, message: str, _inputs: None = None) -> None:
    """Warns from the line of the user's that called Hardy."""
    warnings.warn(message, stacklevel=len(_frames_in_hardy()) + 1)


def foreign_name(module: str) -> str:
    """What a script that was written for the original calls this module."""
    others = {"hardy.cupy": "cupy", "hardy.caffe": "caffe", "hardy.dnn": "cv2.dnn", "hardy.mn": "chainermn"}
    for ours, theirs in others.items():
        if module.startswith(ours):
            return theirs + module[len(ours) :]
    return "chainer" + module[len("hardy") :]


def lack(module: str, name: str) -> NoReturn:
    """Raises the error for a name that a module of Hardy's does not have."""
    if name.startswith("_"):
        raise AttributeError(f"module '{module}' has no attribute '{name}'")
    import difflib

    known = [other for other in dir(sys.modules[module]) if other[0] != "_" and other != name]
    nearest = "".join(f"; the nearest is {other}" for other in difflib.get_close_matches(name, known, 1, 0.75))
    # `from ... import` would replace the message of an AttributeError by its own.
    caller = _frames_in_hardy()[-1].f_back
    is_import = caller and caller.f_code.co_code[caller.f_lasti] == opcode.opmap["IMPORT_FROM"]
    message = f"Hardy lacks {foreign_name(module)}.{name}{nearest}. docs/python.md says what it has"
    raise (ImportError if is_import else AttributeError)(message)
