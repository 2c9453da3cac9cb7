"""The error function and its inverses."""

import math

from codegen import ir
from graphdiff.ops.elementwise import register_partials, unary_op
from graphdiff.ops.math.arithmetic import square
from graphdiff.ops.math.powers import exp

_ERF_SLOPE = 2 / math.sqrt(math.pi)
_WINITZKI = 0.147
_REFINEMENTS = {"float32": 2, "float64": 4}
"""Halley steps: the first guess is furthest off in the far tail, where this many reach full precision."""


def _positive_root(a: ir.Value, complement: ir.Value) -> ir.Value:
    """The t with erf(t) = a, for a in [0, 1]. Of `a` and `complement`, which is 1 - a, the smaller must be exact."""
    # The first guess is Winitzki's, "A handy approximation for the error function and its inverse" (2008).
    logarithm = ir.log(complement * (1 + a))
    middle = 2 / (math.pi * _WINITZKI) + 0.5 * logarithm
    t = ir.select(a < 0.01, a / _ERF_SLOPE, ir.sqrt(ir.sqrt(middle * middle - logarithm / _WINITZKI) - middle))
    for _ in range(_REFINEMENTS[a.dtype.name]):
        # Scaling comes first: in the far tail the bare difference is denormal, and would be flushed.
        scale = ir.exp(t * t) * (1 / _ERF_SLOPE)
        newton = ir.select(a < 0.5, (ir.erf(t) - a) * scale, complement * scale - ir.erfc(t) * scale)
        t = t - newton / (1 + t * newton)
    return ir.select(ir.equal(complement, 0), math.inf, t)


def _erfinv(x: ir.Value) -> ir.Value:
    root = _positive_root(abs(x), 1 - abs(x))
    return ir.select(x < 0, -root, root)


def _ndtri(p: ir.Value) -> ir.Value:
    root = math.sqrt(2) * _positive_root(abs(2 * p - 1), 2 * ir.minimum(p, 1 - p))
    return ir.select(p < 0.5, -root, root)


erf = unary_op("Erf", "f", ir.erf, "The error function of x.")
register_partials("Erf", lambda g, x, _: g * (_ERF_SLOPE * exp(-square(x))))

erfc = unary_op("Erfc", "f", ir.erfc, "1 - erf(x), accurate for large x.")
register_partials("Erfc", lambda g, x, _: g * (-_ERF_SLOPE * exp(-square(x))))

erfinv = unary_op("Erfinv", "f", _erfinv, "The inverse of the error function.")
register_partials("Erfinv", lambda g, x, y: g * (exp(square(y)) / _ERF_SLOPE))

ndtri = unary_op("Ndtri", "f", _ndtri, "The quantile of the standard normal distribution at probability x.")
register_partials("Ndtri", lambda g, x, y: g * (math.sqrt(2 * math.pi) * exp(0.5 * square(y))))
