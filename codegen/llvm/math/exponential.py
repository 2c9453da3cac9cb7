"""The exponential and the activations made from it. Each writes `x` as `n log(2) + r`, with a small `r`."""

import math

from codegen.llvm.builder import F32, F64, Register
from codegen.llvm.math.coefficients import COTH, EXP, LN2
from codegen.llvm.math.floats import (
    EXPONENT_BIAS,
    clamp,
    flip_sign,
    from_exponent,
    polynomial,
    round_product,
    sign_bit,
)

# Beyond these, exp(x) rounds to zero, exp(x) overflows, and exp(-x) is lost beside 1.
UNDERFLOW = {F32: -105.0, F64: -746.0}
OVERFLOW = {F32: 89.0, F64: 710.0}
_SATURATION = {F32: 20.0, F64: 40.0}


def reduce(x: Register, offset: int, tail: Register | None = None) -> tuple[Register, Register]:
    """The `r` of `x + tail`, and `n + offset` in the low bits of an integer."""
    fma, (high, low) = x.function.fma, LN2[x.dtype]
    n, exponent = round_product(x, 1 / math.log(2), offset)
    r = fma(n, -high, x)
    return fma(n, -low, r) if tail is None else r + fma(n, -low, tail), exponent


def scale(x: Register, exponent: Register) -> Register:
    """`x * 2 ** n`, given `n` plus twice the bias. Two factors reach both the denormals and infinity."""
    half = exponent >> 1
    return x * from_exponent(half, x.dtype) * from_exponent(exponent - half, x.dtype)


def small_expm1(r: Register) -> Register:
    return r.function.fma(r * r, polynomial(r, EXP[r.dtype]), r)


def exp(x: Register) -> Register:
    r, exponent = reduce(clamp(x, UNDERFLOW[x.dtype], OVERFLOW[x.dtype]), 2 * EXPONENT_BIAS[x.dtype])
    return scale(polynomial(r, (1, 1, *EXP[x.dtype])), exponent)


def expm1(x: Register) -> Register:
    r, exponent = reduce(clamp(x, -_SATURATION[x.dtype], OVERFLOW[x.dtype]), EXPONENT_BIAS[x.dtype] - 1)
    # 2^n itself may overflow where the result does not.
    half_power = from_exponent(exponent, x.dtype)
    half = x.function.fma(half_power, small_expm1(r), half_power - 0.5)
    return x.function.select(abs(x) < 2.0**-60, x, half + half)


def tanh(x: Register) -> Register:
    """With `q = r coth(r)`, which needs few terms, `exp(2r) = (q + r) / (q - r)`. That division merges with tanh's.

    For `|x| = n log(2) / 2 + r` and `m = (2^n - 1) / 2`, the result is `(m (q + r) + r) / (m (q + r) + q)`.
    """
    fma = x.function.fma
    size = x.function.minimum(_SATURATION[x.dtype] / 2, abs(x))
    n, exponent = round_product(size, 2 / math.log(2), EXPONENT_BIAS[x.dtype] - 1)
    # One part of log(2) is enough: as n and its error grow, tanh flattens.
    r = fma(n, -math.log(2) / 2, size)
    q = polynomial(r * r, (1, *COTH[x.dtype]))
    m, rising = from_exponent(exponent, x.dtype) - 0.5, q + r
    return flip_sign(fma(m, rising, r) / fma(m, rising, q), sign_bit(x))


def sigmoid(x: Register) -> Register:
    """As in `tanh`: with `q = r coth(r / 2)`, the result is `2^n (q + r) / (2^n (q + r) + q - r)`."""
    headroom = 64  # Both sides of the fraction are scaled by this power of two, so that neither is denormal.
    r, exponent = reduce(clamp(x, UNDERFLOW[x.dtype], _SATURATION[x.dtype]), EXPONENT_BIAS[x.dtype] + headroom)
    q = polynomial(r * r, [2 * coefficient / 4**power for power, coefficient in enumerate((1, *COTH[x.dtype]))])
    numerator = from_exponent(exponent, x.dtype) * (q + r)
    return numerator / x.function.fma(q - r, 2.0**headroom, numerator)
