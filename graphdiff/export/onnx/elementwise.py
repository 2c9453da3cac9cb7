"""The elementwise primitives in ONNX. Those that ONNX or onnxruntime lack are written in terms of the others."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from codegen import ir
from codegen.ir.functions import FUNCTIONS
from codegen.llvm.math.coefficients import ERF, ERFC
from graphdiff.export.onnx.writer import Term, Writer

SINGLE, DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_SAME_NAME = "neg abs add sub mul div max min floor sqrt exp log pow sin cos tanh not and or xor"
_OPERATORS = {name: name.title() for name in _SAME_NAME.split()} | {
    "rint": "Round",
    "lt": "Less",
    "le": "LessOrEqual",
    "eq": "Equal",
    "select": "Where",
}


class NoOperator(Exception):
    """ONNX cannot compute some primitive. The message says which."""


def working_dtype(dtype: np.dtype) -> np.dtype:
    """Runtimes have few kernels for the other types, whose values these hold exactly."""
    if dtype.itemsize >= 4 and dtype != np.uint32:
        return dtype
    return SINGLE if dtype.kind == "f" else np.dtype(np.int32 if dtype.itemsize < 4 else np.int64)


def apply_function(writer: Writer, function: str, operands: Sequence[Term]) -> Term:
    """The operands broadcast against each other."""
    dtype = operands[-1].dtype
    result = np.dtype(bool) if FUNCTIONS[function].result == "bool" else dtype
    if function in ("not", "and", "or", "xor"):
        return writer.node(("" if dtype.kind == "b" else "Bitwise") + _OPERATORS[function], *operands)
    if function in ("shl", "shr") and dtype == np.uint64:
        distance = writer.node("BitwiseAnd", operands[1], writer.constant(63, dtype))
        return writer.node("BitShift", operands[0], distance, direction="LEFT" if function == "shl" else "RIGHT")
    if function in _FORMULAS:
        return apply_formula(writer, _FORMULAS[function], operands)
    conditions = int(function == "select")
    args = [*operands[:conditions], *(writer.cast(x, working_dtype(dtype)) for x in operands[conditions:])]
    if dtype == np.uint64 and function in ("select", "neg", "add", "sub", "mul", "eq"):  # Signs make no difference.
        args[conditions:] = [writer.cast(x, np.int64) for x in args[conditions:]]
    if function in ("div", "rem") and dtype.kind != "f":
        return writer.cast(_divide_integers(writer, function, *args), result)
    if function == "rem":
        return writer.cast(writer.node("Mod", *args, fmod=1), result)
    if function == "atan2":
        return writer.cast(_atan2(writer, *args), result)
    if function not in _OPERATORS:
        raise NoOperator(f"ONNX has nothing for its {function}")
    working = result if FUNCTIONS[function].result == "bool" else args[-1].dtype
    return writer.cast(writer.node(_OPERATORS[function], *args, dtype=working), result)


def apply_formula(writer: Writer, formula: Callable[..., ir.Value], operands: Sequence[Term]) -> Term:
    """Write out a function of scalars, which serves for any shapes."""
    terms: dict[ir.Value, Term] = {ir.placeholder(x.dtype, ()): x for x in operands}
    result = formula(*terms)
    for value in ir.topological_order([result]):
        args = [terms[x] for x in value.operands]
        if isinstance(value, ir.Constant):
            terms[value] = writer.constant(value.array, value.dtype)
        elif isinstance(value, ir.Elementwise):
            is_cast = value.function == "cast"
            terms[value] = (
                writer.cast(args[0], value.dtype) if is_cast else apply_function(writer, value.function, args)
            )
    return terms[result]


def is_negative(x: ir.Value) -> ir.Value:
    """True for -0 too."""
    return (x < 0) | (1 / x < 0)


def _divide_integers(writer: Writer, function: str, x: Term, y: Term) -> Term:
    """The processor would trap on a divisor of 0, and on the lowest integer over -1."""
    if x.dtype.kind == "i":
        x = apply_formula(writer, lambda x, y: ir.select(ir.equal(y, -1), -x, x), [x, y])
        y = apply_formula(writer, lambda y: ir.select(ir.equal(y, -1), 1, y), [y])
    y = apply_formula(writer, lambda y: ir.select(ir.equal(y, 0), 1, y), [y])
    quotient = writer.node("Div", x, y)
    return quotient if function == "div" else writer.node("Sub", x, writer.node("Mul", quotient, y))


def _atan2(writer: Writer, y: Term, x: Term) -> Term:
    """onnxruntime's arctangent is in single precision, so one step of Newton's method refines it."""

    def slope(y: ir.Value, x: ir.Value) -> ir.Value:
        low, high = ir.minimum(abs(x), abs(y)), ir.maximum(abs(x), abs(y))
        return ir.select(ir.equal(low, high), ir.cast(high > 0, x.dtype), low / high)

    def angle(y: ir.Value, x: ir.Value, ratio: ir.Value, guess: ir.Value) -> ir.Value:
        sine, cosine = ir.sin(guess), ir.cos(guess)
        acute = guess + (ratio * cosine - sine) / (cosine + ratio * sine) if x.dtype == DOUBLE else guess
        acute = ir.select(abs(y) > abs(x), math.pi / 2 - acute, acute)
        upper = ir.select(is_negative(x), math.pi - acute, acute)
        return ir.select(is_negative(y), -upper, upper)

    ratio = apply_formula(writer, slope, [y, x])
    guess = writer.cast(writer.node("Atan", writer.cast(ratio, SINGLE)), x.dtype)
    return apply_formula(writer, angle, [y, x, ratio, guess])


def _expm1(x: ir.Value) -> ir.Value:
    half = ir.tanh(0.5 * x)
    return ir.select(abs(x) < 1, 2 * half / (1 - half), ir.exp(x) - 1)


def _log1p(x: ir.Value) -> ir.Value:
    """The second term makes up for the rounding of `1 + x`."""
    rounded = 1 + x
    return ir.log(rounded) - ir.select(abs(x) < 0.5, ((rounded - 1) - x) / rounded, 0)


def _small_erf(x: ir.Value) -> ir.Value:
    return x + x * ir.polynomial(ERF[working_dtype(x.dtype)], x * x)


def _large_erfc(x: ir.Value) -> ir.Value:
    size = ir.minimum(abs(x), 30)
    excess = ir.polynomial(ERFC[working_dtype(x.dtype)], (size - 3) / (size + 3))
    return ir.exp(-size * size) * (1 + excess) / (1 + 2 * size)


def _erf(x: ir.Value) -> ir.Value:
    tail = _large_erfc(x)
    return ir.select(abs(x) < 1, _small_erf(x), ir.select(x < 0, tail - 1, 1 - tail))


def _erfc(x: ir.Value) -> ir.Value:
    tail = _large_erfc(x)
    return ir.select(abs(x) < 0.5, 1 - _small_erf(x), ir.select(x < 0, 2 - tail, tail))


def _shifted(shift: Callable[..., ir.Value], x: ir.Value, distance: ir.Value) -> ir.Value:
    distance = distance & (8 * x.dtype.itemsize - 1)
    return ir.cast(shift(ir.cast(x, np.uint64), ir.cast(distance, np.uint64)), x.dtype)


def _shift_right(x: ir.Value, distance: ir.Value) -> ir.Value:
    return ir.select(x < 0, ~_shifted(ir.shift_right, ~x, distance), _shifted(ir.shift_right, x, distance))


def _philox(key: ir.Value, counter: ir.Value) -> ir.Value:
    def halves(x: ir.Value) -> tuple[ir.Value, ir.Value]:
        return x & 0xFFFFFFFF, ir.shift_right(x, 32)

    (k0, k1), (c0, c1), c2, c3 = halves(key), halves(counter), counter & 0, counter & 0
    for _ in range(10):
        (first_low, first_high), (second_low, second_high) = halves(c0 * 0xD2511F53), halves(c2 * 0xCD9E8D57)
        c0, c1, c2, c3 = second_high ^ c1 ^ k0, second_low, first_high ^ c3 ^ k1, first_low
        k0, k1 = (k0 + 0x9E3779B9) & 0xFFFFFFFF, (k1 + 0xBB67AE85) & 0xFFFFFFFF
    return c0 | ir.shift_left(c1, 32)


_FORMULAS: dict[str, Callable[..., ir.Value]] = {
    "ne": lambda x, y: ~ir.equal(x, y),
    # onnxruntime's own is 0 from -18 down, which a logarithm turns into infinity.
    "sigmoid": lambda x: 1 / (1 + ir.exp(-x)),
    "expm1": _expm1,
    "log1p": _log1p,
    "erf": _erf,
    "erfc": _erfc,
    "shl": lambda x, distance: _shifted(ir.shift_left, x, distance),
    "shr": _shift_right,
    "random_bits": _philox,
}
