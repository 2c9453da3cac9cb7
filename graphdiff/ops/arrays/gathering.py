"""Taking slices at indices along one axis, and the adjoint that adds them back among zeros."""

import operator
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Dims,
    IndexedSlices,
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
from graphdiff.ops.arguments import index_list, known_integer, positive_axis
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import reshape, shape, shape_of, size
from graphdiff.ops.lookups import checked_indices, put, take


class Gathering(Op):
    """What a gather and its adjoint share. The table and the indices have their first `batch_dims` axes in common."""

    def axes(self, table_rank: int, index_rank: int, axis: int) -> tuple[int, int]:
        """The indexed axis and the number of batch axes, neither negative."""
        if not -index_rank <= self.batch_dims <= index_rank:
            raise ValueError(f"batch_dims={self.batch_dims} is out of range for indices of rank {index_rank}")
        axis = positive_axis(axis, table_rank)
        batch_rank = self.batch_dims + index_rank if self.batch_dims < 0 else self.batch_dims
        if batch_rank > axis:
            raise ValueError(f"batch_dims ({batch_rank}) must not exceed the axis ({axis})")
        return axis, batch_rank

    def gathered_shape(self, table: Dims, indices: TensorSpec, axis_input: TensorSpec) -> Dims:
        self.require_kind(indices, "iu")
        place = known_integer(axis_input, "the axis")
        if table is None or indices.shape is None:
            return None
        if place is None:
            return (None,) * (len(table) - 1 + len(indices.shape[self.batch_dims :]))
        axis, batch_rank = self.axes(len(table), indices.rank, place)
        batch: Any = merge_dims(table[:batch_rank], indices.shape[:batch_rank])
        return batch + table[batch_rank:axis] + indices.shape[batch_rank:] + table[axis + 1 :]


@register_op("GatherV2")
class Gather(Gathering):
    """The slices of a table at some indices along an axis."""

    input_names = ("params", "indices", "axis")
    static_inputs = (2,)
    widens_float16 = False

    def infer(self, table: TensorSpec, indices: TensorSpec, axis: TensorSpec) -> TensorSpec:
        return TensorSpec(table.dtype, self.gathered_shape(table.shape, indices, axis))

    def lower(self, table: ir.Value, indices: ir.Value, place: np.ndarray) -> ir.Value:
        axis, batch_rank = self.axes(table.rank, indices.rank, place.item())
        return take(table, checked_indices(self, indices, table.shape[axis]), axis, batch_rank)


@register_op("GatherGrad")
class GatherGrad(Gathering):
    """Zeros of a given shape, with each slice of `dy` added where a gather takes it from."""

    input_names = ("dy", "indices", "axis", "shape")
    static_inputs = (2, 3)

    def infer(self, dy: TensorSpec, indices: TensorSpec, axis: TensorSpec, shape: TensorSpec) -> TensorSpec:
        dims = self.shape_from(shape)
        merge_dims(self.gathered_shape(dims, indices, axis), dy.shape)
        return TensorSpec(dy.dtype, dims)

    def lower(self, dy: ir.Value, indices: ir.Value, place: np.ndarray, shape: np.ndarray) -> ir.Value:
        dims = self.result_shape
        axis, batch_rank = self.axes(len(dims), indices.rank, place.item())
        return put(dy, dims, checked_indices(self, indices, dims[axis]), axis, batch_rank)


def gather(
    params: Any,
    indices: Any,
    validate_indices: Any = None,
    name: str | None = None,
    axis: Any = None,
    batch_dims: int = 0,
) -> Tensor:
    """The slices of `params` at `indices` along `axis`, which by default is the first after the batch axes.

    The first `batch_dims` axes of the two are matched up. Indices are always checked, whatever `validate_indices` says.
    """
    inputs = [params, index_list(indices), batch_dims if axis is None else axis]
    return apply_op("GatherV2", inputs, name, batch_dims=operator.index(batch_dims))


def batch_gather(params: Any, indices: Any, name: str | None = None) -> Tensor:
    """`gather`, with all but the last axis of `indices` as batch axes."""
    with name_scope(name, "BatchGather", [params, indices]):
        indices = convert_to_tensor(indices)
        if indices.spec.rank is None:
            raise ValueError("batch_gather needs indices of known rank")
        return gather(params, indices, batch_dims=indices.spec.rank - 1)


def sparse_gradient(grad: Tensor, rows: Tensor, table: Tensor) -> IndexedSlices:
    """The gradient for `table`, given the gradient for its `rows`."""
    dims = shape(table, out_type=dtypes.int32)
    if rows.spec.rank != 1:
        grad, rows = reshape(grad, concat([[size(rows)], dims[1:]], 0)), reshape(rows, [-1])
    return IndexedSlices(grad, rows, dims)


@RegisterGradient("GatherV2")
def _GatherGrad(op: Operation, grad: Tensor) -> list[Tensor | IndexedSlices | None]:
    table, indices, axis = op.inputs
    if axis.spec.value == 0:
        return [sparse_gradient(grad, indices, table), None, None]
    return [apply_op("GatherGrad", [grad, indices, axis, shape_of(table)], **op.attrs), None, None]


@RegisterGradient("GatherGrad")
def _GatherGradGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op("GatherV2", [grad, *op.inputs[1:3]], **op.attrs), None, None, None]
