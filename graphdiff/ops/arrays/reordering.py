"""Reversing and rotating the slices along an axis. The gradient of each is the op that undoes it."""

import operator
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import Op, Operation, RegisterGradient, Tensor, TensorSpec, apply_op, merge_dims, register_op
from graphdiff.ops.arguments import distinct_axes, index_list, positive_axis, renamed
from graphdiff.ops.lookups import foreseen, take


@register_op("ReverseV2")
class Reverse(Op):
    """The input, backwards along some axes."""

    input_names = ("tensor", "axis")
    static_inputs = (1,)
    widens_float16 = False

    def infer(self, x: TensorSpec, axes: TensorSpec) -> TensorSpec:
        self.require_kind(axes, "iu")
        self.require_rank(axes, 1)
        if x.shape is not None:
            distinct_axes(axes.partial or (), x.rank)
        return x

    def lower(self, x: ir.Value, axes: np.ndarray) -> ir.Value:
        for axis in axes.tolist():
            x = ir.slice_axis(x, axis, slice(None, None, -1))
        return x


@register_op("Roll")
class Roll(Op):
    """The input, moved on by a shift along each of some axes. What passes the end comes in at the start."""

    input_names = ("input", "shift", "axis")
    static_inputs = (2,)
    widens_float16 = False

    def infer(self, x: TensorSpec, shifts: TensorSpec, axes: TensorSpec) -> TensorSpec:
        self.require_kind(shifts, "i")
        self.require_kind(axes, "i")
        if x.rank == 0 or len(merge_dims(shifts.shape, axes.shape) or ()) > 1:
            raise ValueError("the input must have an axis, and shift and axis must be scalars or vectors")
        if x.shape is not None and axes.value is not None:
            for axis in axes.partial:
                positive_axis(axis, x.rank)
        return x

    def lower(self, x: ir.Value, shifts: ir.Value, axes: np.ndarray) -> ir.Value:
        shifts = ir.reshape(ir.cast(shifts, np.int64), [shifts.size])
        for index, axis in enumerate(axes.ravel().tolist()):
            x = _rolled(x, ir.slice_axis(shifts, 0, slice(index, index + 1)), axis % x.rank) if x.size else x
        return x


def _rolled(x: ir.Value, shift: ir.Value, axis: int) -> ir.Value:
    extent, known = x.shape[axis], foreseen(shift)
    if known is None:
        return take(x, ir.remainder(ir.iota([extent]) + (extent - ir.remainder(shift, extent)), extent), axis)
    cut = -known.item() % extent
    return ir.concat([ir.slice_axis(x, axis, slice(cut, None)), ir.slice_axis(x, axis, slice(cut))], axis)


@register_op("ReverseSequence")
class ReverseSequence(Op):
    """For each slice `i` along `batch_dim`, its first `seq_lengths[i]` slices along `seq_dim` backwards."""

    input_names = ("input", "seq_lengths")
    widens_float16 = False

    def infer(self, x: TensorSpec, lengths: TensorSpec) -> TensorSpec:
        self.require_kind(lengths, "iu")
        count = self.require_rank(lengths, 1)
        if x.shape is None:
            return x
        batch = positive_axis(self.batch_dim, x.rank)
        if batch == positive_axis(self.seq_dim, x.rank):
            raise ValueError("the batch axis and the sequence axis must differ")
        shared: Any = merge_dims(x.shape[batch : batch + 1], count)
        return TensorSpec(x.dtype, x.shape[:batch] + shared + x.shape[batch + 1 :])

    def lower(self, x: ir.Value, lengths: ir.Value) -> ir.Value:
        leading = [self.batch_dim % x.rank, self.seq_dim % x.rank]
        order = leading + [axis for axis in range(x.rank) if axis not in leading]
        extent, ends = x.shape[self.seq_dim], ir.reshape(ir.cast(lengths, np.int64), [lengths.size, 1])
        self.check((ends >= 0) & (ends <= extent), f"a sequence length is not in [0, {extent}]")
        steps = ir.iota([extent])
        sources = ir.select(steps < ends, ends - 1 - steps, steps)
        return ir.transpose(take(ir.transpose(x, order), sources, 1, 1), np.argsort(order))


def reverse(tensor: Any, axis: Any, name: str | None = None) -> Tensor:
    """`tensor`, backwards along each axis in the list `axis`."""
    return apply_op("ReverseV2", [tensor, index_list(axis)], name)


def roll(input: Any, shift: Any, axis: Any, name: str | None = None) -> Tensor:
    """`input` moved on by `shift` along `axis`, wrapping around. Both are integers, or lists of one length."""
    return apply_op("Roll", [input, index_list(shift), index_list(axis)], name)


def reverse_sequence(
    input: Any,
    seq_lengths: Any,
    seq_axis: int | None = None,
    batch_axis: int | None = None,
    name: str | None = None,
    seq_dim: int | None = None,
    batch_dim: int | None = None,
) -> Tensor:
    """For each slice `i` along `batch_axis` (0 by default), its first `seq_lengths[i]` steps backwards."""
    seq_dim = operator.index(renamed("seq_axis", seq_axis, "seq_dim", seq_dim))
    batch_dim = operator.index(renamed("batch_axis", batch_axis, "batch_dim", batch_dim) or 0)
    return apply_op("ReverseSequence", [input, index_list(seq_lengths)], name, seq_dim=seq_dim, batch_dim=batch_dim)


@RegisterGradient("ReverseV2")
@RegisterGradient("ReverseSequence")
def _ReverseGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op(op.type, [grad, op.inputs[1]], **op.attrs), None]


@RegisterGradient("Roll")
def _RollGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [roll(grad, -op.inputs[1], op.inputs[2]), None, None]
