"""The IR's elementwise functions on registers, as `codegen.ir.functions` defines them."""

import operator
from collections.abc import Callable

import numpy as np

from codegen.kernels.formulas import Body, Instruction
from codegen.llvm.builder import BOOL, Function, Register
from codegen.llvm.math import error_function, exponential, logarithm, rounding, trigonometric
from codegen.llvm.math.floats import Routine, out_of_line

Leaf = Callable[[Instruction, list[Register]], Register]


def emit_body(function: Function, body: Body, lanes: int, leaf: Leaf) -> list[Register]:
    """Write a body, and return its results with `lanes` lanes each. It may end in another block than it began in.

    `leaf(instruction, operands)` supplies each "load", "gather" and "total". It may give a scalar for a value that is
    the same in every lane, and what is computed from scalars alone stays scalar, a gather's operand included.
    """
    values: list[Register] = []
    sines_and_cosines: dict[Register, tuple[Register, Register]] = {}
    for instruction in body.instructions:
        name, dtype = instruction.function, instruction.dtype
        operands = [values[number] for number in instruction.operands]
        if name in ("load", "gather", "total"):
            value = leaf(instruction, operands)
        elif name == "literal":
            value = function.constant(np.array(instruction.attribute, f"u{dtype.itemsize}").view(dtype)[()], dtype)
        elif name in ("sin", "cos"):
            if operands[0] not in sines_and_cosines:
                sines_and_cosines[operands[0]] = trigonometric.sin_and_cos(operands[0])
            value = sines_and_cosines[operands[0]][name == "cos"]
        else:
            value = apply(function, name, dtype, *operands)
        values.append(value)
    return [values[number].splat(lanes) for number in body.results]


def apply(function: Function, name: str, dtype: np.dtype, *operands: Register) -> Register:
    """One elementwise function or conversion, whose result has `dtype`. Scalars may be mixed with vectors."""
    if name == "select":
        return function.select(*operands)
    if name in _CONVERSIONS:
        return _CONVERSIONS[name](operands[0], dtype)
    lanes = max(operand.lanes for operand in operands)
    return _FUNCTIONS[name](*(operand.splat(lanes) for operand in operands))


def _cast(x: Register, dtype: np.dtype) -> Register:
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.cast(dtype)
    # LLVM's own saturating casts go lane by lane on x86.
    select, limits = x.function.select, np.iinfo(dtype)
    above = x >= float(limits.max + 1)
    inside = select(above | (x != x), 0, x.function.maximum(x, float(limits.min)))
    return select(above, limits.max, inside.cast(dtype))


def _bitcast(x: Register, dtype: np.dtype) -> Register:
    return x.cast(dtype) if BOOL in (x.dtype, dtype) else x.bitcast(dtype)


def _safe_divisor(y: Register) -> Register:
    """1 in place of the divisors that can trap."""
    return y.function.select((y == 0) | (y == -1) if y.dtype.kind == "i" else y == 0, 1, y)


def _divide(x: Register, y: Register) -> Register:
    if x.dtype.kind == "f":
        return x / y
    quotient = x // _safe_divisor(y)
    if x.dtype.kind == "i":
        quotient = x.function.select(y == -1, -x, quotient)
    return x.function.select(y == 0, 0, quotient)


def _remainder(x: Register, y: Register) -> Register:
    return rounding.remainder(x, y) if x.dtype.kind == "f" else x % _safe_divisor(y)


def _maximum(x: Register, y: Register) -> Register:
    return x | y if x.dtype == BOOL else _keep_nan(x, y, Function.maximum)


def _minimum(x: Register, y: Register) -> Register:
    return x & y if x.dtype == BOOL else _keep_nan(x, y, Function.minimum)


def _keep_nan(x: Register, y: Register, pick: Callable[[Function, Register, Register], Register]) -> Register:
    """`pick` passes on a NaN only from its second operand, so a constant goes first and needs no test."""
    if y.known is not None:
        x, y = y, x
    picked = pick(x.function, x, y)
    return x.function.select(x != x, x, picked) if x.dtype.kind == "f" else picked


@out_of_line
def _random_bits(key: Register, counter: Register) -> Register:
    """Philox4x32-10. Each 32-bit word has a 64-bit lane, whose upper half is cleared only before a product."""
    low = 0xFFFFFFFF
    k0, k1 = key, key >> 32
    c0, c1, c2, c3 = counter, counter >> 32, counter.like(0), counter.like(0)
    for _ in range(10):
        first, second = (c0 & low) * 0xD2511F53, (c2 & low) * 0xCD9E8D57
        c0, c1, c2, c3 = (second >> 32) ^ c1 ^ k0, second, (first >> 32) ^ c3 ^ k1, first
        k0, k1 = k0 + 0x9E3779B9, k1 + 0xBB67AE85
    return (c0 & low) | (c1 << 32)


_CONVERSIONS = {"cast": _cast, "bitcast": _bitcast}

_FUNCTIONS: dict[str, Routine] = {
    "neg": operator.neg,
    "abs": operator.abs,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": _divide,
    "rem": _remainder,
    "max": _maximum,
    "min": _minimum,
    "floor": rounding.floor,
    "rint": rounding.rint,
    "sqrt": lambda x: x.function.intrinsic("sqrt", x),
    "exp": exponential.exp,
    "expm1": exponential.expm1,
    "log": logarithm.log,
    "log1p": logarithm.log1p,
    "pow": logarithm.power,
    "sin": lambda x: trigonometric.sin_and_cos(x)[0],
    "cos": lambda x: trigonometric.sin_and_cos(x)[1],
    "atan2": trigonometric.atan2,
    "tanh": exponential.tanh,
    "sigmoid": exponential.sigmoid,
    "erf": error_function.erf,
    "erfc": error_function.erfc,
    "lt": operator.lt,
    "le": operator.le,
    "eq": operator.eq,
    "ne": operator.ne,
    "not": operator.invert,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": lambda x, distance: x << (distance & 8 * x.dtype.itemsize - 1),
    "shr": lambda x, distance: x >> (distance & 8 * x.dtype.itemsize - 1),
    "random_bits": _random_bits,
}
