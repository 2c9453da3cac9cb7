"""Logarithms and powers. Each writes `x` as `2^k (1 + f)`, and uses the series of `log(1 + f)` in `s = f / (2 + f)`."""

import math

import numpy as np

from codegen.llvm.builder import F32, F64, I32, Register
from codegen.llvm.math.coefficients import EXP, LN2, LOG, LONG_LOG, TWO_THIRDS
from codegen.llvm.math.exponential import OVERFLOW, UNDERFLOW, exp, scale
from codegen.llvm.math.floats import (
    EXPONENT_BIAS,
    FRACTION_BITS,
    bits,
    clamp,
    exact_product,
    exact_sum,
    flip_sign,
    out_of_line,
    polynomial,
    round_product,
    sign_bit,
)
from codegen.llvm.math.rounding import rint


def log(x: Register) -> Register:
    return _with_limits(x, _finite_log(x))


def log1p(x: Register) -> Register:
    rounded = 1 + x
    correction = (x - (rounded - 1)) / rounded
    return x.function.select(rounded == 1, x, _with_limits(rounded, _finite_log(rounded) + correction))


@out_of_line
def power(x: Register, y: Register) -> Register:
    """C's pow. The error is under one ulp, so a result that can be represented is exact."""
    select, base = x.function.select, abs(x)
    # An exponent this large is even, and saturates the result for every base but 1.
    y = clamp(y, -(2.0**70), 2.0**70)
    result = exp(y.cast(F64) * _finite_log(base.cast(F64))).cast(F32) if x.dtype == F32 else _long_power(base, y)
    result = select((base == 0) | (base == math.inf), select((base == 0) == (y < 0), x.like(math.inf), 0), result)
    whole, half = rint(y) == y, y * 0.5
    result = flip_sign(result, select(whole & (rint(half) != half), sign_bit(x), 0))
    undefined = (x != x) | (y != y) | ((x < 0) & (x > -math.inf) & ~whole)
    return select((x == 1) | (y == 0), 1, select(undefined, math.nan, result))


def _decompose(x: Register) -> tuple[Register, Register]:
    """`k` and `f`, with `1 + f` between the square roots of 1/2 and 2."""
    select, width, bias = x.function.select, FRACTION_BITS[x.dtype], EXPONENT_BIAS[x.dtype]
    denormal = x < 2.0 ** (1 - bias)
    word = bits(select(denormal, x * 2.0**width, x))
    lowest = int(x.dtype.type(np.sqrt(0.5)).view(word.dtype))
    word = word + ((bias << width) - lowest)
    k = (word >> width).cast(I32).cast(x.dtype) - select(denormal, x.like(bias + width), bias)
    return k, ((word & (1 << width) - 1) + lowest).bitcast(x.dtype) - 1


def _finite_log(x: Register) -> Register:
    fma, (high, low) = x.function.fma, LN2[x.dtype]
    k, f = _decompose(x)
    s = f / (2 + f)
    z = s * s
    # 2s = f - sf, which keeps the rounding of s out of the leading term.
    return fma(k, high, f + fma(s, fma(z, polynomial(z, LOG[x.dtype]), -f), k * low))


def _with_limits(x: Register, finite_log: Register) -> Register:
    select = x.function.select
    return select(x > 0, select(x < math.inf, finite_log, x), select(x == 0, x.like(-math.inf), math.nan))


def _long_log(x: Register) -> tuple[Register, Register]:
    """The logarithm of a float64 to about 65 bits, as a sum of two."""
    fma = x.function.fma
    k, f = _decompose(x)
    divisor, divisor_tail = exact_sum(2, f)
    s = f / divisor
    product, product_tail = exact_product(s, divisor)
    s_tail = (f - product - product_tail - s * divisor_tail) / divisor

    z, z_tail = exact_product(s, s)
    cube, cube_tail = exact_product(z, s)
    cube_tail = fma(z_tail, s, cube_tail)
    factor, factor_tail = exact_sum(TWO_THIRDS[0], z * polynomial(z, LONG_LOG[F64]))
    series, series_tail = exact_product(cube, factor)
    series_tail = fma(cube, factor_tail + TWO_THIRDS[1], fma(cube_tail, factor, series_tail))

    total, first_error = exact_sum(k * LN2[F64][0], s + s)
    total, second_error = exact_sum(total, series)
    slope = polynomial(z, (2, 2, 2))
    return exact_sum(total, first_error + second_error + fma(k, LN2[F64][1], fma(s_tail, slope, series_tail)))


def _long_power(base: Register, y: Register) -> Register:
    function, (high, low) = y.function, LN2[F64]
    logarithm, logarithm_tail = _long_log(base)
    product, tail = exact_product(y, logarithm)
    clamped = clamp(product, UNDERFLOW[F64], OVERFLOW[F64])
    tail = function.select(clamped == product, function.fma(y, logarithm_tail, tail), 0)
    n, exponent = round_product(clamped, 1 / math.log(2), 2 * EXPONENT_BIAS[F64])
    r, r_tail = exact_sum(function.fma(n, -high, clamped), function.fma(n, -low, tail))
    leading, error = exact_sum(1, r)
    rest = function.fma(r * r, polynomial(r, EXP[F64]), function.fma(r_tail, leading, error))
    return scale(leading + rest, exponent)
