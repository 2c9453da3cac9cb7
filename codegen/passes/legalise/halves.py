"""float16 is stored as uint16 and computed in float32, with each operation's result rounded to half precision."""

import numpy as np

from codegen import ir
from codegen.passes.legalise.translation import retyped, translate

HALF, SINGLE = np.dtype(np.float16), np.dtype(np.float32)
_SMALLEST_NORMAL, _SMALLEST, _LARGEST = 2.0**-14, 2.0**-24, 65504.0
_EXTRA_BITS = 13
"""Of float32's mantissa."""
_EXTRA_BIAS = (127 - 15) << 23
_EXACT_FUNCTIONS = frozenset({"neg", "abs", "max", "min", "floor", "rint", "rem", "select"})


def remove_halves(program: ir.Program) -> ir.Program:
    return translate(program, _enter, _convert, lambda root, form: _encode(form) if root.dtype == HALF else form)


def _enter(value: ir.Input) -> tuple[ir.Input, ir.Value]:
    if value.dtype != HALF:
        return value, value
    bits = ir.placeholder(np.uint16, value.shape)
    return bits, _decode(bits)


def _convert(value: ir.Value, operands: list[ir.Value]) -> ir.Value:
    match value:
        case ir.Elementwise(function="bitcast") if value.operand.dtype == HALF:
            return ir.bitcast(_encode(operands[0]), value.dtype)
        case ir.Elementwise(function="cast") if value.dtype != HALF:
            return ir.cast(operands[0], value.dtype)
        case _ if value.dtype != HALF:
            return value.with_operands(operands)
        case ir.Constant(array=array):
            return ir.constant(array.astype(SINGLE))
        case ir.Elementwise(function="bitcast"):
            return _decode(ir.bitcast(operands[0], np.uint16))
        case ir.Elementwise(function="cast"):
            # A double is rounded directly: rounding twice can land on the wrong side of a tie.
            source = np.float64 if value.operand.dtype in (np.float64, np.complex128) else SINGLE
            return ir.cast(_round(ir.cast(operands[0], source)), SINGLE)
    single = retyped(value, operands, SINGLE)
    return single if _is_exact(value) else _round(single)


def _is_exact(value: ir.Value) -> bool:
    if isinstance(value, ir.Elementwise):
        return value.function in _EXACT_FUNCTIONS
    if isinstance(value, (ir.Reduce, ir.Scan, ir.Scatter)):
        return value.combiner not in ("add", "mul")
    return not isinstance(value, ir.Contract)


def _round(x: ir.Value) -> ir.Value:
    """The nearest half, with ties to even, in the dtype of `x`."""
    dropped = np.finfo(x.dtype).nmant - np.finfo(HALF).nmant
    bits = ir.bitcast(x, f"u{x.dtype.itemsize}")
    carried = bits + ((1 << dropped - 1) - 1) + (ir.shift_right(bits, dropped) & 1)
    normal = ir.bitcast(ir.shift_left(ir.shift_right(carried, dropped), dropped), x.dtype)
    bounded = ir.select(abs(normal) > _LARGEST, x * np.inf, normal)
    # NaN takes the second branch, where no carry can run out of its bits.
    return ir.select(abs(x) >= _SMALLEST_NORMAL, bounded, ir.rint(x / _SMALLEST) * _SMALLEST)


def _decode(half: ir.Value) -> ir.Value:
    bits = ir.cast(half, np.uint32)
    magnitude = bits & 0x7FFF
    shifted = ir.shift_left(magnitude, _EXTRA_BITS)
    normal = ir.select(magnitude < 0x7C00, shifted + _EXTRA_BIAS, shifted | 0x7F800000)
    denormal = ir.bitcast(ir.cast(magnitude, SINGLE) * _SMALLEST, np.uint32)
    return ir.bitcast(ir.select(magnitude < 0x0400, denormal, normal) | ir.shift_left(bits & 0x8000, 16), SINGLE)


def _encode(x: ir.Value) -> ir.Value:
    """The bits of a float32 that is already rounded."""
    bits = ir.bitcast(x, np.uint32)
    magnitude = bits & 0x7FFFFFFF
    normal = ir.shift_right(ir.select(magnitude < 0x7F800000, magnitude - _EXTRA_BIAS, magnitude), _EXTRA_BITS) & 0x7FFF
    denormal = ir.cast(abs(x) / _SMALLEST, np.uint32)
    sign = ir.shift_right(bits, 16) & 0x8000
    return ir.cast(ir.select(abs(x) < _SMALLEST_NORMAL, denormal, normal) | sign, np.uint16)
