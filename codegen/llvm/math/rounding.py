"""The exact functions: rounding to integers, and the remainder."""

import math

from codegen.llvm.builder import F64, I64, Register
from codegen.llvm.math.floats import (
    FRACTION_BITS,
    bits,
    flip_sign,
    from_exponent,
    lane_by_lane,
    out_of_line,
    sign_bit,
)


def rint(x: Register) -> Register:
    if x.function.module.target.rounding:
        return x.function.intrinsic("rint", x)
    size, whole = abs(x), 2.0 ** FRACTION_BITS[x.dtype]
    return x.function.select(size < whole, flip_sign(size + whole - whole, sign_bit(x)), x)


def floor(x: Register) -> Register:
    if x.function.module.target.rounding:
        return x.function.intrinsic("floor", x)
    nearest = rint(x)
    return x.function.select(nearest > x, nearest - 1, nearest)


def unpack(x: Register) -> tuple[Register, Register]:
    """The uint64s for which a float64 without a sign is `significand * 2 ** (exponent - 1075)`."""
    exponent = x.function.maximum(bits(x) >> 52, 1)
    return bits(x) - ((exponent - 1) << 52), exponent


@out_of_line
def remainder(x: Register, y: Register) -> Register:
    """C's fmod."""
    select = x.function.select
    dividend, divisor = abs(x), abs(y)
    (rest,) = lane_by_lane(_long_division, [dividend.cast(F64), divisor.cast(F64)], 1)
    result = select(dividend < divisor, x, flip_sign(rest.cast(x.dtype), sign_bit(x)))
    return select((dividend < math.inf) & (divisor > 0), result, math.nan)


def _long_division(x: Register, y: Register) -> list[Register]:
    """The remainder where `x >= y > 0`. A significand leaves room in its word to bring down 11 bits at a time."""
    function = x.function
    (dividend, x_exponent), (divisor, y_exponent) = unpack(x), unpack(y)
    divisor = function.maximum(divisor, 1)
    with function.while_([dividend % divisor, (x_exponent - y_exponent).cast(I64)]) as loop:
        rest, distance = loop.carried
        loop.exit_unless(distance > 0)
        step = function.minimum(distance, 11)
        loop.next = [(rest << step.cast(rest.dtype)) % divisor, distance - step]
    return [loop.results[0].cast(I64).cast(F64) * 2.0**-52 * from_exponent(y_exponent, F64)]
