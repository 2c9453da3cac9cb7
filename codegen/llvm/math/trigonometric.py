"""Sine, cosine and arctangent."""

import math

from codegen.llvm.builder import F32, F64, I64, U64, Register
from codegen.llvm.math.coefficients import ATAN, COS, HALF_PI, HALF_PI_SHORT, SIN, TWO_OVER_PI_WORDS
from codegen.llvm.math.floats import (
    bits,
    flip_sign,
    lane_by_lane,
    out_of_line,
    polynomial,
    round_product,
    sign_bit,
)
from codegen.llvm.math.rounding import unpack

# Up to here, subtracting the parts of pi / 2 leaves an accurate remainder inside the polynomials' interval.
_MODERATE = {F32: 6e4, F64: 1e6}


def sin_and_cos(x: Register) -> tuple[Register, Register]:
    """Both come from `x = n pi / 2 + r` and the same two polynomials, so the second is nearly free."""
    function = x.function
    r, n = _reduce_moderate(x)
    huge = abs(x) > _MODERATE[x.dtype]

    def with_huge_lanes() -> list[Register]:
        both = _reduce_huge(x)
        huge_r, huge_n = both.shuffle(range(x.lanes)), both.shuffle(range(x.lanes, 2 * x.lanes))
        return [function.select(huge, huge_r, r), function.select(huge, bits(huge_n), n)]

    r, n = function.choose(huge.any(), with_huge_lanes, lambda: [r, n], rare=True)
    z = r * r
    sine, cosine = r * polynomial(z, (1, *SIN[x.dtype])), polynomial(z, (1, *COS[x.dtype]))
    top = 8 * x.dtype.itemsize - 1
    odd = (n << top).cast(f"i{x.dtype.itemsize}") < 0
    return (
        flip_sign(function.select(odd, cosine, sine), (n << top - 1) & (1 << top)),
        flip_sign(function.select(odd, sine, cosine), (n + 1 << top - 1) & (1 << top)),
    )


def _reduce_moderate(x: Register) -> tuple[Register, Register]:
    """`r`, and `n` in the low bits of an integer."""
    n, quadrant = round_product(x, 2 / math.pi)
    r, parts = (x, HALF_PI[x.dtype]) if x.function.module.target.fma else (x.cast(F64), HALF_PI_SHORT)
    n = n.cast(r.dtype)
    for part in parts:
        r = x.function.fma(n, -part, r)
    return r.cast(x.dtype), quadrant


@out_of_line
def _reduce_huge(x: Register) -> Register:
    """The lanes of `r`, followed by floats whose bits are `n`."""
    r, n = lane_by_lane(_reduce_huge_scalar, [x], 2)
    return r.shuffle(range(2 * x.lanes), n)


def _reduce_huge_scalar(x: Register) -> list[Register]:
    """Multiplies by just the 192 bits of 2 / pi that matter at this exponent (Payne and Hanek, 1983)."""
    function = x.function
    significand, exponent = unpack(abs(x).cast(F64))
    # Lanes that are not huge come here too, and must stay inside the table.
    start = function.maximum(exponent, 1023) + (64 - 2 - 1075)
    first, shift = start >> 6, start & 63
    # Selects and not a table in memory, so that a module has no globals.
    loaded = [function.constant(0, U64)] * 4
    for number in range(len(TWO_OVER_PI_WORDS) - 3):
        chosen = first == number
        loaded = [function.select(chosen, *pair) for pair in zip(TWO_OVER_PI_WORDS[number:], loaded, strict=False)]
    window = [(loaded[word] << shift) | (loaded[word + 1] >> 1 >> (63 - shift)) for word in range(3)]

    # The fraction of a whole turn, in 128 bits.
    middle = significand * window[1]
    low = middle + _high_product(significand, window[2])
    high = significand * window[0] + _high_product(significand, window[1]) + (low < middle).cast(U64)
    n = (high + (1 << 61)) >> 62
    rest = (high - (n << 62)).cast(I64)

    head = rest.cast(F64)
    tail = function.fma((low >> 1).cast(I64).cast(F64), 2.0**-63, (rest - head.cast(I64)).cast(F64))
    unit, unit_tail = (part * 2.0**-62 for part in HALF_PI[F64][:2])
    r = function.fma(head, unit, function.fma(tail, unit, head * unit_tail)).cast(x.dtype)
    r = function.select(abs(x) < math.inf, flip_sign(r, sign_bit(x)), math.nan)
    return [r, function.select(x < 0, -n, n).cast(f"u{x.dtype.itemsize}").bitcast(x.dtype)]


def _high_product(x: Register, y: Register) -> Register:
    """The upper word of the product of two uint64 scalars."""
    value = x.function.define_value
    wide_x, wide_y = (value(f"zext {factor.typed} to i128") for factor in (x, y))
    product = value(f"mul i128 {wide_x}, {wide_y}")
    return x.function.assign(f"trunc i128 {value(f'lshr i128 {product}, 64')} to i64", U64)


@out_of_line
def atan2(y: Register, x: Register) -> Register:
    function, select = x.function, x.function.select
    rise, run = abs(y), abs(x)
    steep = rise > run
    t = select(steep, run, rise) / select(steep, rise, run)
    z = t * t
    angle = function.fma(t * z, polynomial(z, ATAN[x.dtype]), t)
    angle = select(rise == run, select(run == 0, 0, x.like(math.pi / 4)), angle)
    angle = select(steep, math.pi / 2 - angle, angle)
    return flip_sign(select(sign_bit(x) != 0, math.pi - angle, angle), sign_bit(y))
