"""Circular and hyperbolic functions, and their inverses. `tanh` is with the activations.

The complex inverses follow Kahan, "Branch Cuts for Complex Elementary Functions" (1987).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import Tensor, apply_op, convert_matching
from graphdiff.ops.elementwise import UnaryFunction, define_elementwise, register_partials, unary_op
from graphdiff.ops.math.arithmetic import square
from graphdiff.ops.math.casts import conj, conjugated
from graphdiff.ops.math.powers import log_of_one_plus, reciprocal, rsqrt

Formula = Callable[[ir.Value], ir.Value]


def _times_i(z: ir.Value) -> ir.Value:
    return ir.make_complex(-ir.imag(z), ir.real(z))


def _rotated(function: Formula) -> Formula:
    """z to function(i z) / i, which turns an odd circular function into its hyperbolic twin, and back."""
    return lambda z: -_times_i(function(_times_i(z)))


def _with_sign_of(x: ir.Value, magnitude: ir.Value) -> ir.Value:
    return ir.select(x > 0, magnitude, ir.select(x < 0, -magnitude, x))


def _is_huge(x: ir.Value) -> ir.Value:
    """Whether 1 is lost beside x * x."""
    return x > float(np.finfo(x.dtype).eps) ** -0.5


def _sinh(x: ir.Value) -> ir.Value:
    # Squaring exp(|x| / 2) reaches the largest finite results, where exp(|x|) would overflow.
    rise, root = ir.expm1(abs(x)), ir.exp(0.5 * abs(x))
    return _with_sign_of(x, ir.select(_is_huge(rise), 0.5 * root * root, 0.5 * (rise + rise / (rise + 1))))


def _cosh(x: ir.Value) -> ir.Value:
    root = ir.exp(0.5 * abs(x))
    half = 0.5 * root * root
    return half + 0.25 / half


def _asinh(x: ir.Value) -> ir.Value:
    a = abs(x)
    moderate = ir.log1p(a + a * a / (1 + ir.sqrt(1 + a * a)))
    return _with_sign_of(x, ir.select(_is_huge(a), ir.log(a) + math.log(2), moderate))


def _acosh(x: ir.Value) -> ir.Value:
    return ir.select(_is_huge(x), ir.log(x) + math.log(2), ir.log1p(x - 1 + ir.sqrt(x - 1) * ir.sqrt(x + 1)))


def _atanh(x: ir.Value) -> ir.Value:
    return _with_sign_of(x, 0.5 * ir.log1p(2 * abs(x) / (1 - abs(x))))


def _other_leg(x: ir.Value) -> ir.Value:
    return ir.sqrt((1 - x) * (1 + x))


def _roots_about_one(z: ir.Value) -> tuple[ir.Value, ir.Value]:
    """sqrt(1 - z) and sqrt(1 + z), with the sign of a zero imaginary part kept, since it picks the side of a cut."""
    a, b = ir.real(z), ir.imag(z)
    return ir.sqrt(ir.make_complex(1 - a, -b)), ir.sqrt(ir.make_complex(1 + a, b))


def _complex_asin(z: ir.Value) -> ir.Value:
    below, above = _roots_about_one(z)
    return ir.make_complex(ir.atan2(ir.real(z), ir.real(below * above)), _asinh(ir.imag(conjugated(below) * above)))


def _complex_acos(z: ir.Value) -> ir.Value:
    below, above = _roots_about_one(z)
    return ir.make_complex(2 * ir.atan2(ir.real(below), ir.real(above)), _asinh(ir.imag(conjugated(above) * below)))


def _complex_acosh(z: ir.Value) -> ir.Value:
    below, above = (ir.sqrt(ir.make_complex(ir.real(z) + shift, ir.imag(z))) for shift in (-1, 1))
    return ir.make_complex(_asinh(ir.real(conjugated(below) * above)), 2 * ir.atan2(ir.imag(below), ir.real(above)))


def _complex_atanh(z: ir.Value) -> ir.Value:
    # Halving each part keeps an infinite one from making the other NaN.
    doubled = log_of_one_plus(z) - log_of_one_plus(-z)
    return ir.make_complex(0.5 * ir.real(doubled), 0.5 * ir.imag(doubled))


def _analytic(
    op_type: str, of_real: Formula, of_complex: Formula, slope: Callable[..., Tensor], doc: str
) -> UnaryFunction:
    """Register a function of real or complex x, whose derivative is `slope(x, y)` when its value is `y`."""
    register_partials(op_type, lambda g, x, y: g * conj(slope(x, y)))
    return unary_op(op_type, "fc", lambda x: (of_complex if x.dtype.kind == "c" else of_real)(x), doc)


sin: UnaryFunction = _analytic("Sin", ir.sin, ir.sin, lambda x, _: cos(x), "The sine of x.")
cos: UnaryFunction = _analytic("Cos", ir.cos, ir.cos, lambda x, _: -sin(x), "The cosine of x.")
tan = _analytic(
    "Tan", lambda x: ir.sin(x) / ir.cos(x), _rotated(ir.tanh), lambda _, y: 1 + square(y), "The tangent of x."
)
sinh: UnaryFunction = _analytic("Sinh", _sinh, _rotated(ir.sin), lambda x, _: cosh(x), "The hyperbolic sine of x.")
cosh: UnaryFunction = _analytic(
    "Cosh", _cosh, lambda z: ir.cos(_times_i(z)), lambda x, _: sinh(x), "The hyperbolic cosine of x."
)
asin = _analytic(
    "Asin",
    lambda x: ir.atan2(x, _other_leg(x)),
    _complex_asin,
    lambda x, _: rsqrt(1 - square(x)),
    "The inverse sine of x.",
)
acos = _analytic(
    "Acos",
    lambda x: ir.atan2(_other_leg(x), x),
    _complex_acos,
    lambda x, _: -rsqrt(1 - square(x)),
    "The inverse cosine of x.",
)
atan = _analytic(
    "Atan",
    lambda x: ir.atan2(x, 1),
    _rotated(_complex_atanh),
    lambda x, _: reciprocal(1 + square(x)),
    "The inverse tangent of x.",
)
asinh = _analytic(
    "Asinh", _asinh, _rotated(_complex_asin), lambda _, y: reciprocal(cosh(y)), "The inverse hyperbolic sine of x."
)
acosh = _analytic(
    "Acosh", _acosh, _complex_acosh, lambda _, y: reciprocal(sinh(y)), "The inverse hyperbolic cosine of x."
)
atanh = _analytic(
    "Atanh", _atanh, _complex_atanh, lambda x, _: reciprocal(1 - square(x)), "The inverse hyperbolic tangent of x."
)

define_elementwise("Atan2", "f", ir.atan2, "The angle of the point (x, y).", input_names=("y", "x"))
register_partials(
    "Atan2", lambda g, y, x, _: x * (g / (square(x) + square(y))), lambda g, y, x, _: -y * (g / (square(x) + square(y)))
)


def atan2(y: Any, x: Any, name: str | None = None) -> Tensor:
    """The angle of the point (x, y), in [-pi, pi]."""
    return apply_op("Atan2", convert_matching(y, x), name)
