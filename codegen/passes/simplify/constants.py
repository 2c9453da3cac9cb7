"""Rules for values that are known before the run: constants, and anything empty."""

import numpy as np

from codegen import ir
from codegen.ir.functions import identity
from codegen.ir.interpreter import apply
from codegen.passes.simplify.engine import rewrite

MOST_FOLDED = 4096
"""Larger work is left to the kernels, so that folding takes bounded time and memory for each value."""
MOST_EXPANDED = 64
"""The size up to which a result may be larger than the constants that it is made from."""


@rewrite(ir.Value)
def remove_empty(value: ir.Value) -> ir.Value | None:
    """An empty value is a constant, and no other value needs one. The rules after this one meet none."""
    if 0 in value.shape:
        return None if isinstance(value, ir.Constant) else ir.constant(np.zeros(value.shape, value.dtype))
    if isinstance(value, ir.Elementwise) or not any(0 in x.shape for x in value.operands):
        return None
    match value:
        case ir.Concat(axis=axis):
            return ir.concat([x for x in value.operands if x.size], axis)
        case ir.Reduce(combiner=combiner):
            return ir.full(value.shape, identity(combiner, value.dtype), value.dtype)
        case ir.Scatter():
            return value.operand
    return ir.zeros_like(value)


@rewrite(ir.Constant)
def find_repeats(constant: ir.Constant) -> ir.Value | None:
    """A constant whose bits repeat along an axis is a broadcast of a smaller one."""
    array = constant.array
    if array.size < 2 or array.dtype.kind == "c":
        return None
    bits = array.view(f"u{array.itemsize}")
    for axis, extent in enumerate(array.shape):
        first, last = ((slice(None),) * axis + (slice(at, at + 1),) for at in (0, extent - 1))
        if extent > 1 and (bits[first] == bits[last]).all() and (bits == bits[first]).all():
            bits = bits[first]
    if bits.shape == array.shape:
        return None
    return ir.broadcast_to(ir.constant(bits.view(array.dtype).copy()), array.shape)


@rewrite(ir.Reshape)
def reshape_constant(view: ir.Reshape) -> ir.Value | None:
    """This copies nothing, so it has no limit on size."""
    source = view.operand
    return ir.constant(source.array.reshape(view.shape)) if isinstance(source, ir.Constant) else None


@rewrite(ir.Value)
def fold(value: ir.Value) -> ir.Value | None:
    """Compute a small value of known operands now. A broadcast or an iota stays as it is.

    So does arithmetic that meets a denormal, which a kernel flushes to zero and NumPy does not.
    """
    if not value.operands or isinstance(value, ir.Broadcast):
        return None
    stored = 0
    for operand in value.operands:
        source = operand
        while isinstance(source, (ir.Broadcast, ir.Reshape)):
            source = source.operands[0]
        if not isinstance(source, (ir.Constant, ir.Iota)) or operand.size > MOST_FOLDED:
            return None
        stored += source.size if isinstance(source, ir.Constant) else 0
    if value.size > min(MOST_FOLDED, max(stored, MOST_EXPANDED)):
        return None
    arrays = ir.evaluate(value.operands)
    result = apply(value, arrays)
    if not isinstance(value, (ir.View, ir.Concat)) and any(map(_has_denormal, [result, *arrays])):
        return None
    return ir.constant(result)


def _has_denormal(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" and bool(array[abs(array) < np.finfo(array.dtype).tiny].any())
