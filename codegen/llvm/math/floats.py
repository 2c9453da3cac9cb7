"""What the routines are made of: access to a float's fields, polynomials, and exact sums and products."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from codegen.llvm.builder import F32, F64, U32, U64, Function, Operand, Register, Vector, type_suffix

FRACTION_BITS = {F32: 23, F64: 52}
EXPONENT_BIAS = {F32: 127, F64: 1023}

Routine = Callable[..., Register]


def out_of_line(routine: Routine) -> Routine:
    """Makes a routine a function that a module defines once for each type. Its operands have one type."""

    @functools.wraps(routine)
    def call(*operands: Register) -> Register:
        caller, kind = operands[0].function, Vector(operands[0].dtype, operands[0].lanes)

        def write() -> tuple[str, Vector]:
            function = Function(caller.module, [kind] * len(operands), attributes="noinline")
            result = routine(*function.parameters)
            function.ret(result)
            name = function.define(f"{routine.__name__.strip('_')}_{type_suffix(*kind)}")
            return name, Vector(result.dtype, result.lanes)

        name, result = caller.module.once((routine, kind), write)
        return caller.call(name, operands, *result)

    return call


def lane_by_lane(
    routine: Callable[..., Sequence[Register]], operands: Sequence[Register], count: int
) -> list[Register]:
    """Runs scalar code in a loop over the lanes. It has `count` results, of the first operand's dtype."""
    first = operands[0]
    if first.lanes == 1:
        return list(routine(*operands))
    with first.function.loop(0, first.lanes, carried=[first] * count) as loop:
        results = routine(*(operand.extract(loop.index) for operand in operands))
        loop.next = [vector.insert(loop.index, result) for vector, result in zip(loop.carried, results, strict=True)]
    return loop.results


def bits(x: Register) -> Register:
    return x.bitcast(U32 if x.dtype == F32 else U64)


def sign_bit(x: Register) -> Register:
    return bits(x) & (1 << 8 * x.dtype.itemsize - 1)


def flip_sign(x: Register, sign: Register) -> Register:
    """`x`, negated where `sign` has its top bit. It has no other."""
    return (bits(x) ^ sign).bitcast(x.dtype)


def clamp(x: Register, low: float, high: float) -> Register:
    """NaN stays NaN."""
    return x.function.minimum(high, x.function.maximum(low, x))


def round_product(x: Register, factor: float, offset: int = 0) -> tuple[Register, Register]:
    """The integer nearest to a small `x * factor`: as a float, and, with `offset` added, in an integer's low bits."""
    shifter = 1.5 * 2 ** FRACTION_BITS[x.dtype] + offset
    shifted = x.function.fma(x, factor, shifter)
    return shifted - shifter, bits(shifted)


def from_exponent(biased: Register, dtype: np.dtype) -> Register:
    """The power of two whose exponent field is the low bits of `biased`."""
    return (biased << FRACTION_BITS[dtype]).bitcast(dtype)


def polynomial(x: Register, coefficients: Sequence[float]) -> Register:
    """Horner's rule. Coefficients are listed from the lowest power up."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = x.function.fma(total, x, coefficient)
    return total


def exact_sum(larger: Operand, smaller: Register) -> tuple[Register, Register]:
    """The rounded sum and its error. `larger` may also be zero."""
    total = larger + smaller
    return total, (larger - total) + smaller


def exact_product(x: Register, y: Register) -> tuple[Register, Register]:
    """The rounded product and its error, for operands far from overflow (Dekker, 1971)."""
    product = x * y
    if x.function.module.target.fma:
        return product, x.function.fma(x, y, -product)
    (x_high, x_low), (y_high, y_low) = _halves(x), _halves(y)
    return product, x_high * y_high - product + x_high * y_low + x_low * y_high + x_low * y_low


def _halves(x: Register) -> tuple[Register, Register]:
    scaled = x * (2 ** (FRACTION_BITS[x.dtype] // 2 + 1) + 1)
    high = scaled - (scaled - x)
    return high, x - high
