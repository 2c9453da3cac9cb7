"""The logarithm of the gamma function, and its derivatives of every order.

All are computed in float64: the argument is raised by recurrence until an asymptotic series holds, and a negative
argument is reflected.
"""

import functools
import math
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import Tensor, apply_op, convert_matching
from graphdiff.ops.elementwise import UnaryFunction, define_elementwise, register_partials, unary_op

_BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6, 16: -3617 / 510}
_SHIFT = 10
"""From this argument on, the series with the terms in `_BERNOULLI` reach double precision."""


def _hurwitz_zeta(s: ir.Value, q: ir.Value) -> ir.Value:
    """The sum of (q + k) ** -s over k = 0, 1, ..., for positive q, by the Euler-Maclaurin formula."""
    terms = ir.reshape(q, (*q.shape, 1)) + ir.cast(ir.iota([_SHIFT + 2]), q.dtype)
    head = ir.reduce("add", ir.power(terms, -ir.reshape(s, (*s.shape, 1))), [-1])
    w = q + (_SHIFT + 2)
    tail, factor = 1 / (s - 1) + 0.5 / w, s / (w * w)
    for order, bernoulli in _BERNOULLI.items():
        tail = tail + factor * (bernoulli / math.factorial(order))
        factor = factor * ((s + (order - 1)) * (s + order) / (w * w))
    return head + ir.power(w, 1 - s) * tail


@functools.cache
def _series_about_two() -> list[float]:
    """The Taylor coefficients of lgamma(2 + t), enough for |t| <= 1/2."""
    powers = np.arange(2.0, 29.0)
    (zetas,) = ir.evaluate([_hurwitz_zeta(ir.constant(powers), ir.constant(2.0))])
    return [0.0, 1 - np.euler_gamma, *((-1) ** powers * zetas / powers)]


def _lgamma_of_positive(x: ir.Value) -> ir.Value:
    # Below 2.5 a series keeps the relative accuracy near the zeros at 1 and 2.
    steps = ir.rint(x)
    near = ir.polynomial(_series_about_two(), x - steps) - ir.log(ir.select(steps < 1, x, 1))
    near = near - ir.select(steps < 2, ir.log1p(x - steps), 0)
    is_low = x < _SHIFT
    w = ir.select(is_low, x + _SHIFT, x)
    rising = functools.reduce(lambda product, k: product * (x + k), range(1, _SHIFT), x)
    series = ir.polynomial([bernoulli / (n * (n - 1)) for n, bernoulli in _BERNOULLI.items()], 1 / (w * w)) / w
    stirling = (w - 0.5) * (ir.log(w) - 1) + (0.5 * math.log(2 * math.pi) - 0.5) + series
    return ir.select(x < 2.5, near, stirling - ir.log(ir.select(is_low, rising, 1)))


def _lgamma(x: ir.Value) -> ir.Value:
    x = ir.cast(x, np.float64)
    direct = _lgamma_of_positive(ir.select(x < 0, 1 - x, x))
    reflected = math.log(math.pi) - ir.log(abs(ir.sin(math.pi * (x - ir.rint(x))))) - direct
    return ir.select(ir.equal(abs(x), math.inf), math.inf, ir.select(x < 0, reflected, direct))


def _is_pole(x: ir.Value) -> ir.Value:
    return (x <= 0) & ir.equal(x, ir.floor(x))


def _digamma(x: ir.Value) -> ir.Value:
    x = ir.cast(x, np.float64)
    positive = ir.select(x < 0, 1 - x, x)
    w = positive + _SHIFT
    series = ir.polynomial([0, *(bernoulli / n for n, bernoulli in _BERNOULLI.items())], 1 / (w * w))
    direct = ir.log(w) - 0.5 / w - series
    for k in reversed(range(_SHIFT)):
        direct = direct - 1 / (positive + k)
    turn = math.pi * (x - ir.rint(x))
    reflected = ir.select(_is_pole(x), math.nan, direct - math.pi * ir.cos(turn) / ir.sin(turn))
    return ir.select(x < 0, reflected, ir.select(ir.equal(x, 0), -math.inf, direct))


def _polygamma(n: ir.Value, x: ir.Value) -> ir.Value:
    n, x = ir.cast(n, np.float64), ir.cast(x, np.float64)
    sign = ir.select(ir.equal(ir.remainder(n, 2), 0), ir.constant(-1.0), 1)
    # For a negative x, the terms of the zeta sum that come before it turns positive are a difference of two more sums.
    below = ir.floor(x)
    starts = [ir.reshape(q, (*x.shape, 1)) for q in (ir.select(x < 0, x - below, x), below + 1 - x, 1 + abs(x))]
    zetas = _hurwitz_zeta(ir.reshape(n + 1, (*n.shape, 1)), ir.concat(starts, -1))
    onward, mirrored, beyond = (
        ir.reshape(ir.slice_axis(zetas, -1, slice(i, i + 1)), zetas.shape[:-1]) for i in range(3)
    )
    zeta = ir.select(x < 0, onward + sign * (mirrored - beyond), onward)
    # At a pole, the two sides agree on a sign only for an odd order.
    zeta = ir.select(_is_pole(x), ir.select(sign > 0, ir.constant(math.inf), math.nan), zeta)
    factorial = ir.rint(ir.exp(_lgamma_of_positive(n + 1)))
    result = ir.select(ir.equal(n, 0), _digamma(x), sign * factorial * zeta)
    return ir.select((n >= 0) & ir.equal(n, ir.floor(n)), result, math.nan)


lgamma = unary_op("Lgamma", "f", _lgamma, "The logarithm of the absolute value of the gamma function.")
register_partials("Lgamma", lambda g, x, _: g * digamma(x))

digamma: UnaryFunction = unary_op("Digamma", "f", _digamma, "The derivative of `lgamma`.")
register_partials("Digamma", lambda g, x, _: g * polygamma(1, x))

define_elementwise("Polygamma", "f", _polygamma, "A derivative of Digamma.", input_names=("a", "x"))
register_partials("Polygamma", None, lambda g, n, x, _: g * polygamma(n + 1, x))


def polygamma(a: Any, x: Any, name: str | None = None) -> Tensor:
    """The derivative of order `a` of `digamma`. `a` holds whole numbers in the dtype of `x`."""
    return apply_op("Polygamma", convert_matching(a, x), name)
