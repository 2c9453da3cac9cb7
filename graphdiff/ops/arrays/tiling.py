"""Repeating a tensor, or its slices."""

import math
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    HostOp,
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_to_tensor,
    dtypes,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import extent_list, index_list, positive_axis
from graphdiff.ops.arrays.broadcasting import broadcast_to
from graphdiff.ops.arrays.fills import arange
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.joining import concat, stack
from graphdiff.ops.arrays.shapes import expand_dims, rank, reshape, shape_of, size
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.reductions import reduce_sum


@register_op("Tile")
class Tile(Op):
    """`multiples[axis]` copies of the input, end to end along each axis."""

    input_names = ("input", "multiples")
    static_inputs = (1,)
    widens_float16 = False

    def infer(self, x: TensorSpec, multiples: TensorSpec) -> TensorSpec:
        counts = self.shape_from(multiples)
        if counts is None:
            return TensorSpec(x.dtype, None if x.shape is None else (None,) * x.rank)
        pairs: Any = zip(self.require_rank(x, len(counts)), counts, strict=True)
        return TensorSpec(x.dtype, [0 if 0 in pair else None if None in pair else math.prod(pair) for pair in pairs])

    def lower(self, x: ir.Value, multiples: np.ndarray) -> ir.Value:
        spaced = ir.reshape(x, [n for extent in x.shape for n in (1, extent)])
        copies = ir.broadcast_to(spaced, [n for pair in zip(multiples.tolist(), x.shape, strict=True) for n in pair])
        return ir.reshape(copies, self.result_shape)


@register_op("RepeatIndices")
class RepeatIndices(HostOp):
    """Each index `i` below an extent, `repeats[i]` times."""

    input_names = ("repeats", "extent")

    def infer(self, repeats: TensorSpec, extent: TensorSpec) -> TensorSpec:
        if repeats.rank not in (None, 0, 1):
            raise ValueError("repeats must be a scalar or a vector")
        if extent.value is not None and repeats.shape not in ((), (1,)):
            merge_dims(repeats.shape, (extent.value.item(),))
        return TensorSpec(dtypes.int64, [None])

    def compute(self, repeats: np.ndarray, extent: np.ndarray) -> np.ndarray:
        return np.repeat(np.arange(extent.item()), repeats)


def tile(input: Any, multiples: Any, name: str | None = None) -> Tensor:
    """`multiples[axis]` copies of `input`, end to end along each axis."""
    return apply_op("Tile", [input, extent_list(multiples)], name)


def repeat(input: Any, repeats: Any, axis: int | None = None, name: str | None = None) -> Tensor:
    """Each slice along `axis`, or each element, as many times as `repeats` says: one count, or one for each."""
    with name_scope(name, "Repeat", [input, repeats]) as scope:
        x, counts = convert_to_tensor(input), convert_to_tensor(index_list(repeats))
        if not counts.dtype.is_integer:
            raise TypeError(f"repeats must be integers, not {counts.dtype.name}")
        if axis is None or x.spec.rank == 0:
            x, axis = reshape(x, [-1]), axis or 0
        if x.spec.shape is not None:
            axis = positive_axis(axis, x.spec.rank)
        dims, counts = shape_of(x), cast(counts, dtypes.int64)
        if counts.spec.shape not in ((), (1,)) or axis < 0:
            indices = apply_op("RepeatIndices", [counts, dims[axis]])
            if axis > 0 and counts.spec.value is not None:  # TensorFlow leaves the first extent unknown.
                indices.set_shape([counts.spec.value.sum()])
            # The reshape makes the gradient dense.
            return gather(reshape(x, dims), indices, axis=axis, name=scope)
        before, extent, after, count = dims[:axis], dims[axis : axis + 1], dims[axis + 1 :], reshape(counts, [1])
        copies = broadcast_to(expand_dims(x, axis + 1), concat([before, extent, count, after], 0))
        return reshape(copies, concat([before, extent * count, after], 0), scope)


def meshgrid(*args: Any, indexing: str = "xy", name: str | None = "meshgrid") -> list[Tensor]:
    """For each vector, its coordinate at every point of their grid. "xy" swaps the first two axes and "ij" does not."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing must be 'xy' or 'ij', not {indexing!r}")
    with name_scope(name, "meshgrid", args):
        vectors, axes = [convert_to_tensor(x) for x in args], list(range(len(args)))
        if indexing == "xy":
            axes[:2] = axes[:2][::-1]
        grid = [size(vectors[axis]) for axis in axes]
        columns = [[-1] + [1] * (len(axes) - 1 - axis) for axis in axes]
        return [broadcast_to(reshape(x, column), grid) for x, column in zip(vectors, columns, strict=True)]


@RegisterGradient("Tile")
def _TileGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, multiples = op.inputs
    copies = reshape(grad, reshape(stack([cast(multiples, dtypes.int64), shape_of(x)], 1), [-1]))
    return [reduce_sum(copies, arange(0, 2 * rank(x), 2)), None]


NotDifferentiable("RepeatIndices")
