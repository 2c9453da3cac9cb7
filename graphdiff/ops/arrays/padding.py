"""Padding with a constant, or with the tensor's own reflection."""

from typing import Any, ClassVar

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_matching,
    convert_to_tensor,
    dtypes,
    is_tensor,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import extent_list
from graphdiff.ops.arrays.cropping import block
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.lookups import pad_axis

_SKIPPED = {"REFLECT": 1, "SYMMETRIC": 0}
"""How many elements at the edge a mirror image leaves out."""


class Padding(Op):
    """`paddings[axis]` is a pair: the number of elements before the input, and after it."""

    input_names: ClassVar[tuple[str, ...]] = ("input", "paddings")
    static_inputs = (1,)
    growth = 1

    def infer(self, x: TensorSpec, paddings: TensorSpec, *value: TensorSpec) -> TensorSpec:
        self.require_kind(paddings, "iu")
        self.require_same_dtype(x, *value)
        for scalar in value:
            self.require_rank(scalar, 0)
        matrix: Any = merge_dims(paddings.shape, (x.rank, 2))
        if matrix[0] is None:
            return TensorSpec(x.dtype, None)
        amounts = (paddings.rank == 2 and paddings.partial) or (None,) * (2 * matrix[0])
        if any(amount is not None and amount < 0 for amount in amounts):
            raise ValueError("paddings must not be negative")
        parts = zip(self.require_rank(x, matrix[0]), amounts[::2], amounts[1::2], strict=True)
        return TensorSpec(x.dtype, [None if None in axis else axis[0] + self.growth * sum(axis[1:]) for axis in parts])


@register_op("Pad")
class Pad(Padding):
    """The input among zeros."""

    def lower(self, x: ir.Value, paddings: np.ndarray) -> ir.Value:
        return ir.pad(x, paddings[:, 0], paddings[:, 1])


@register_op("PadV2")
class PadV2(Padding):
    """The input among copies of a scalar."""

    input_names = ("input", "paddings", "constant_values")

    def lower(self, x: ir.Value, paddings: np.ndarray, value: ir.Value) -> ir.Value:
        for axis, amounts in enumerate(paddings.tolist()):
            before, after = (ir.broadcast_to(value, (*x.shape[:axis], n, *x.shape[axis + 1 :])) for n in amounts)
            x = ir.concat([before, x, after], axis) if any(amounts) else x
        return x


def _mirrored(extent: int, amounts: list[int], mode: str) -> tuple[slice, slice]:
    """The parts of an axis whose mirror images go before it and after it."""
    skipped = _SKIPPED[mode]
    if max(amounts) > max(extent - skipped, 0):
        raise ValueError(f"mode {mode} cannot add {max(amounts)} elements to an extent of {extent}")
    return slice(skipped, skipped + amounts[0]), slice(extent - skipped - amounts[1], extent - skipped)


def _flipped(x: ir.Value, axis: int, part: slice) -> ir.Value:
    return ir.slice_axis(ir.slice_axis(x, axis, part), axis, slice(None, None, -1))


@register_op("MirrorPad")
class MirrorPad(Padding):
    """The input between mirror images of its edges."""

    def lower(self, x: ir.Value, paddings: np.ndarray) -> ir.Value:
        for axis, amounts in enumerate(paddings.tolist()):
            before, after = (_flipped(x, axis, part) for part in _mirrored(x.shape[axis], amounts, self.mode))
            x = ir.concat([before, x, after], axis) if any(amounts) else x
        return x


@register_op("MirrorPadGrad")
class MirrorPadGrad(Padding):
    """The middle of the input, with the margins folded back onto it."""

    growth = -1

    def lower(self, x: ir.Value, paddings: np.ndarray) -> ir.Value:
        for axis, (amounts, extent) in enumerate(zip(paddings.tolist(), self.result_shape, strict=True)):
            start, stop = amounts[0], amounts[0] + extent
            folded = ir.slice_axis(x, axis, slice(start, stop))
            margins = slice(start), slice(stop, None)
            for margin, part in zip(margins, _mirrored(extent, amounts, self.mode), strict=True):
                if part.start < part.stop:
                    folded += pad_axis(_flipped(x, axis, margin), axis, part.start, extent - part.stop)
            x = folded
        return x


def pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", name: str | None = None, constant_values: Any = 0
) -> Tensor:
    """`tensor` with `paddings[axis]`, a pair, of elements before and after it along each axis.

    They are `constant_values`, or a mirror image that leaves out the edge ("REFLECT") or repeats it ("SYMMETRIC").
    """
    x, paddings, mode = convert_to_tensor(tensor), extent_list(paddings), mode.upper()
    if mode in _SKIPPED:
        return apply_op("MirrorPad", [x, paddings], name, mode=mode)
    if mode != "CONSTANT":
        raise ValueError(f"mode must be CONSTANT, REFLECT or SYMMETRIC, not {mode!r}")
    if not is_tensor(constant_values) and np.ndim(constant_values) == 0 and constant_values == 0:
        if x.dtype is not dtypes.string:
            return apply_op("Pad", [x, paddings], name)
        constant_values = ""
    return apply_op("PadV2", [x, paddings, convert_matching(x, constant_values)[1]], name)


@RegisterGradient("Pad")
@RegisterGradient("PadV2")
def _PadGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, paddings = op.inputs[:2]
    return [block(grad, paddings[:, 0], shape_of(x)), *(None for _ in op.inputs[1:])]


@RegisterGradient("MirrorPad")
@RegisterGradient("MirrorPadGrad")
def _MirrorPadGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    adjoint = "MirrorPadGrad" if op.type == "MirrorPad" else "MirrorPad"
    return [apply_op(adjoint, [grad, op.inputs[1]], **op.attrs), None]
