"""Mathematics on each element."""

from __future__ import annotations

import math

from hardy._core import apply
from hardy.functions._common import Operand, aligned, check_alike, positive_axis, refusal
from hardy.variable import Variable


def absolute(x: Operand) -> Variable:
    """The absolute value."""
    return apply("Abs", x)


def sign(x: Operand) -> Variable:
    """-1, 0 or 1."""
    return apply("Sign", x)


def exp(x: Operand) -> Variable:
    """The exponential."""
    return apply("Exp", x)


def expm1(x: Operand) -> Variable:
    """exp(x) - 1."""
    return apply("Expm1", x)


def log(x: Operand) -> Variable:
    """The natural logarithm."""
    return apply("Log", x)


def log1p(x: Operand) -> Variable:
    """log(1 + x)."""
    return apply("Log1p", x)


def log2(x: Operand) -> Variable:
    """The logarithm to base 2."""
    return apply("Log2", x)


def log10(x: Operand) -> Variable:
    """The logarithm to base 10."""
    return apply("Log10", x)


def sqrt(x: Operand) -> Variable:
    """The square root."""
    return apply("Sqrt", x)


def sin(x: Operand) -> Variable:
    """The sine."""
    return apply("Sin", x)


def cos(x: Operand) -> Variable:
    """The cosine."""
    return apply("Cos", x)


def tan(x: Operand) -> Variable:
    """The tangent."""
    return apply("Tan", x)


def sinh(x: Operand) -> Variable:
    """The hyperbolic sine."""
    return apply("Sinh", x)


def cosh(x: Operand) -> Variable:
    """The hyperbolic cosine."""
    return apply("Cosh", x)


def arcsin(x: Operand) -> Variable:
    """The inverse of the sine."""
    return apply("Asin", x)


def arccos(x: Operand) -> Variable:
    """The inverse of the cosine."""
    return apply("Acos", x)


def arctan(x: Operand) -> Variable:
    """The inverse of the tangent."""
    return apply("Atan", x)


def arctanh(x: Operand) -> Variable:
    """The inverse of the hyperbolic tangent."""
    return apply("Atanh", x)


def erf(x: Operand) -> Variable:
    """The error function."""
    return apply("Erf", x)


def floor(x: Operand) -> Variable:
    """Rounds down."""
    return apply("Floor", x)


def ceil(x: Operand) -> Variable:
    """Rounds up."""
    return apply("Ceil", x)


def fix(x: Operand) -> Variable:
    """Rounds towards zero."""
    return apply("Trunc", x)


def rsqrt(x: Operand) -> Variable:
    """1 / sqrt(x)."""
    return apply("Reciprocal", apply("Sqrt", x))


def square(x: Operand) -> Variable:
    """x * x."""
    return apply("Mul", x, x)


def erfc(x: Operand) -> Variable:
    """1 - erf(x). From 2 on, where that difference loses its digits, it is Laplace's continued fraction."""
    z = fraction = apply("Clip", x, 2.0, 30.0)
    for k in range(56 if x.dtype.itemsize > 4 else 16, 0, -1):
        fraction = z + k / 2 / fraction
    tail = apply("Exp", -z * z) / (fraction * math.sqrt(math.pi))
    return apply("Where", apply("Greater", x, 2.0), tail, 1 - apply("Erf", x))


def ndtr(x: Operand) -> Variable:
    """The distribution function of the standard normal."""
    return 0.5 * erfc(apply("Mul", x, -math.sqrt(0.5)))


def arctan2(x1: Operand, x2: Operand) -> Variable:
    """The angle of the point (x2, x1)."""
    return apply("Atan2", x1, x2)


def fmod(x: Operand, divisor: Operand) -> Variable:
    """The remainder, with the sign of x."""
    return apply("Mod", x, divisor, fmod=1)


def add(*xs: Operand) -> Variable:
    """The sum of the arguments."""
    return apply("Sum", *xs)


def identity(*inputs: Operand) -> Variable | tuple[Variable, ...]:
    """The arguments, as new nodes."""
    outputs = tuple(apply("Identity", x) for x in inputs)
    return outputs[0] if len(outputs) == 1 else outputs


def clip(x: Operand, x_min: float | None, x_max: float | None) -> Variable:
    """x, kept between the bounds that are not None."""
    if x_min is not None and x_max is not None and x_min >= x_max:
        raise ValueError(f"clip needs x_min below x_max, not {x_min} and {x_max}")
    return apply("Clip", x, *(None if bound is None else float(bound) for bound in (x_min, x_max)))


def _first_if(comparison: str, x1: Operand, x2: Operand) -> Variable:
    return apply("Where", apply("Or", apply(comparison, x1, x2), apply("IsNaN", x1)), x1, x2)


def maximum(x1: Operand, x2: Operand) -> Variable:
    """The larger at each place. On a tie x1 takes the gradient."""
    return _first_if("GreaterOrEqual", x1, x2)


def minimum(x1: Operand, x2: Operand) -> Variable:
    """The smaller at each place. On a tie x1 takes the gradient."""
    return _first_if("LessOrEqual", x1, x2)


def linear_interpolate(p: Operand, x: Operand, y: Operand) -> Variable:
    """p x + (1 - p) y."""
    check_alike("linear_interpolate", p, x, y)
    return apply("Mul", p, x) + apply("Sub", 1.0, p) * y


def _from_axis(function: str, x: Operand, y: Operand, axis: int) -> Operand:
    axis = positive_axis(function, axis, x)
    if axis + y.ndim > x.ndim:
        raise refusal(function, f"y with the sizes of x from axis {axis} on", x, y)
    return aligned(y, x.ndim, axis)


def bias(x: Operand, y: Operand, axis: int = 1) -> Variable:
    """x + y, where y lines up from `axis`."""
    return apply("Add", x, _from_axis("bias", x, y, axis))


def scale(x: Operand, y: Operand, axis: int = 1) -> Variable:
    """x * y, where y lines up from `axis`."""
    return apply("Mul", x, _from_axis("scale", x, y, axis))
