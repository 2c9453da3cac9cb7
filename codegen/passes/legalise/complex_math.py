"""Complex functions on pairs of reals. No step overflows unless the result does, and a zero's sign picks the branch."""

from typing import NamedTuple

import numpy as np

from codegen import ir
from codegen.ir import Value, select


class Pair(NamedTuple):
    real: Value
    imag: Value


def add(z: Pair, w: Pair) -> Pair:
    return Pair(z.real + w.real, z.imag + w.imag)


def subtract(z: Pair, w: Pair) -> Pair:
    return Pair(z.real - w.real, z.imag - w.imag)


def negate(z: Pair) -> Pair:
    return Pair(-z.real, -z.imag)


def multiply(z: Pair, w: Pair) -> Pair:
    return Pair(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def choose(condition: Value, z: Pair, w: Pair) -> Pair:
    return Pair(select(condition, z.real, w.real), select(condition, z.imag, w.imag))


def equal(z: Pair, w: Pair) -> Value:
    return ir.equal(z.real, w.real) & ir.equal(z.imag, w.imag)


def is_zero(z: Pair) -> Value:
    return ir.equal(z.real, 0) & ir.equal(z.imag, 0)


def filled(like: Pair, number: complex) -> Pair:
    shape, dtype = like.real.shape, like.real.dtype
    return Pair(ir.full(shape, number.real, dtype), ir.full(shape, number.imag, dtype))


def divide(z: Pair, w: Pair) -> Pair:
    """Smith's method, on shrunken operands where a sum of their parts could overflow."""
    (z, z_scale), (w, w_scale) = _shrunk(z), _shrunk(w)
    upright = abs(w.real) >= abs(w.imag)
    (a, b), (c, d) = (choose(upright, x, Pair(x.imag, -x.real)) for x in (z, w))
    by_zero = ir.equal(c, 0)
    ratio = select(by_zero, d, d / c)
    denominator = select(by_zero, 0, c + d * ratio)
    scale = z_scale / w_scale
    return Pair((a + b * ratio) / denominator * scale, (b - a * ratio) / denominator * scale)


def absolute(z: Pair) -> Value:
    larger, _, ratio = _magnitudes(z)
    return select(_is_infinite(z), np.inf, larger * ir.sqrt(1 + ratio * ratio))


def sqrt(z: Pair) -> Pair:
    shrunk, scale = _shrunk(z)
    doubled = ir.sqrt((abs(shrunk.real) + absolute(shrunk)) * 2) * ir.sqrt(scale)
    larger = doubled * 0.5
    smaller = select(is_zero(z), 0, abs(z.imag) / doubled)
    real, imag = choose(z.real < 0, Pair(smaller, larger), Pair(larger, smaller))
    steep = ir.equal(abs(z.imag), np.inf)
    return Pair(select(steep, np.inf, real), _with_sign(select(steep, np.inf, imag), z.imag))


def exp(z: Pair) -> Pair:
    vanishes = ir.equal(z.real, -np.inf)
    real, imag = (select(vanishes, 0, _times_exp(part(z.imag), z.real)) for part in (ir.cos, ir.sin))
    return Pair(real, imag)


def log(z: Pair) -> Pair:
    larger, smaller, ratio = _magnitudes(z)
    near_one = 0.5 * ir.log1p((larger - 1) * (larger + 1) + smaller * smaller)
    elsewhere = ir.log(larger) + 0.5 * ir.log1p(ratio * ratio)
    real = select((larger > 0.5) & (larger < 2), near_one, elsewhere)
    return Pair(select(_is_infinite(z), np.inf, real), ir.atan2(z.imag, z.real))


def power(z: Pair, w: Pair) -> Pair:
    """In double precision, since the exponential magnifies the error of the logarithm."""
    wide_z, wide_w = (Pair(ir.cast(x.real, np.float64), ir.cast(x.imag, np.float64)) for x in (z, w))
    general = Pair(*(ir.cast(part, z.real.dtype) for part in exp(multiply(wide_w, log(wide_z)))))
    of_zero = choose(w.real > 0, filled(z, 0), filled(z, complex(np.nan, np.nan)))
    return choose(is_zero(w), filled(z, 1), choose(is_zero(z), of_zero, general))


def whole_power(z: Pair, exponent: int) -> Pair:
    if exponent == 0:
        return filled(z, 1)
    result = base = z if exponent > 0 else divide(filled(z, 1), z)
    for bit in f"{abs(exponent):b}"[1:]:
        result = multiply(result, result)
        if bit == "1":
            result = multiply(result, base)
    return result


def sin(z: Pair) -> Pair:
    return Pair(_times_cosh(ir.sin(z.real), z.imag), _times_sinh(ir.cos(z.real), z.imag))


def cos(z: Pair) -> Pair:
    return Pair(_times_cosh(ir.cos(z.real), z.imag), -_times_sinh(ir.sin(z.real), z.imag))


def tanh(z: Pair) -> Pair:
    """(sinh cosh + i sin cos) / (sinh² + cos²), with cosh² divided out of both."""
    slope, cosine, decay = ir.tanh(z.real), ir.cos(z.imag), ir.exp(-2 * abs(z.real))
    sech_squared = 4 * decay / ((1 + decay) * (1 + decay))
    denominator = slope * slope + cosine * cosine * sech_squared
    return Pair(slope / denominator, ir.sin(z.imag) * cosine * sech_squared / denominator)


def sigmoid(z: Pair) -> Pair:
    left = z.real < 0
    decay = exp(choose(left, z, negate(z)))
    return divide(choose(left, decay, filled(z, 1)), Pair(1 + decay.real, decay.imag))


def _is_infinite(z: Pair) -> Value:
    return ir.equal(abs(z.real), np.inf) | ir.equal(abs(z.imag), np.inf)


def _magnitudes(z: Pair) -> tuple[Value, Value, Value]:
    """Of the larger part, of the smaller, and the second over the first."""
    larger, smaller = ir.maximum(abs(z.real), abs(z.imag)), ir.minimum(abs(z.real), abs(z.imag))
    return larger, smaller, select(ir.equal(larger, 0), 0, smaller / larger)


def _shrunk(z: Pair) -> tuple[Pair, Value]:
    """`z` over a scale, and that scale: 16 near the top of the range, and 1 elsewhere."""
    dtype = z.real.dtype
    huge = ir.maximum(abs(z.real), abs(z.imag)) > np.finfo(dtype).max / 16
    shrink = select(huge, ir.constant(1 / 16, dtype), 1)
    return Pair(z.real * shrink, z.imag * shrink), select(huge, ir.constant(16, dtype), 1)


def _with_sign(magnitude: Value, source: Value) -> Value:
    return select(ir.bitcast(source, f"i{source.dtype.itemsize}") < 0, -magnitude, magnitude)


_STEEP = 40.0
"""From here on, exp(-x) is lost beside exp(x) in either precision."""


def _times_exp(factor: Value, x: Value) -> Value:
    steep = x > _STEEP
    growth = ir.exp(select(steep, x * 0.5, x))
    return select(ir.equal(factor, 0), factor, factor * growth * select(steep, growth, 1))


def _times_cosh(factor: Value, x: Value) -> Value:
    growth = ir.exp(abs(x))
    return select(abs(x) <= _STEEP, factor * (0.5 * (growth + 1 / growth)), _times_exp(0.5 * factor, abs(x)))


def _times_sinh(factor: Value, x: Value) -> Value:
    rise = ir.expm1(abs(x))
    gentle = factor * (0.5 * (rise + rise / (rise + 1)))
    return _with_sign(select(abs(x) <= _STEEP, gentle, _times_exp(0.5 * factor, abs(x))), x)
