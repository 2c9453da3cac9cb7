"""The error function and its complement. Each is computed directly where it is the smaller."""

from codegen.llvm.builder import F32, F64, Register
from codegen.llvm.math.coefficients import ERF, ERFC
from codegen.llvm.math.exponential import reduce, scale, small_expm1
from codegen.llvm.math.floats import (
    EXPONENT_BIAS,
    exact_product,
    exact_sum,
    flip_sign,
    out_of_line,
    polynomial,
    sign_bit,
)

# Beyond this, erfc rounds to zero.
_UNDERFLOW = {F32: 10.1, F64: 27.3}


@out_of_line
def erf(x: Register) -> Register:
    size = abs(x)
    return x.function.select(size < 1, _small_erf(x), flip_sign(1 - _large_erfc(size), sign_bit(x)))


@out_of_line
def erfc(x: Register) -> Register:
    select, size = x.function.select, abs(x)
    large = _large_erfc(size)
    return select(size < 0.5, 1 - _small_erf(x), select(x < 0, 2 - large, large))


def _small_erf(x: Register) -> Register:
    return x.function.fma(x, polynomial(x * x, ERF[x.dtype]), x)


def _large_erfc(x: Register) -> Register:
    """For `x >= 0.5`: `exp(-x^2) (1 + p) / (1 + 2x)`, where `p` is small and varies slowly."""
    fma = x.function.fma
    x = x.function.minimum(_UNDERFLOW[x.dtype], x)
    p = polynomial((x - 3) / (x + 3), ERFC[x.dtype])
    square, square_tail = exact_product(x, x)
    r, exponent = reduce(-square, 2 * EXPONENT_BIAS[x.dtype], -square_tail)
    e = small_expm1(r)
    divisor, divisor_tail = exact_sum(x + x, x.like(1))
    # (1 + e) (1 + p) is 1 + excess, which also takes in the rounding of the divisor.
    excess = fma(e, p, e + p)
    excess = fma(1 + excess, -divisor_tail / divisor, excess)
    return scale((1 + excess) / divisor, exponent)
