"""Reading and writing the slices that vectors of coordinates name."""

import math
import operator
from collections.abc import Callable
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
    are_compatible,
    convert_matching,
    format_dims,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import extent_list, index_list
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.arrays.gathering import sparse_gradient
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.lookups import flat_indices, put, scatter_past_nan, take
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import equal


class Addressing(Op):
    """The last axis of the indices holds coordinates along the axes of a table that follow its batch axes."""

    batch_dims = 0

    def slices_shape(self, table: Dims, indices: TensorSpec) -> Dims:
        self.require_kind(indices, "iu")
        if indices.shape is not None and not 0 <= self.batch_dims < indices.rank:
            raise ValueError(f"indices must have more axes than the {self.batch_dims} batch axes")
        if table is None or indices.shape is None or indices.shape[-1] is None:
            return None
        first, end = self.batch_dims, self.batch_dims + indices.shape[-1]
        if end > len(table):
            raise ValueError(f"shape {format_dims(table)} cannot be indexed along {end} axes")
        batch: Any = merge_dims(table[:first], indices.shape[:first])
        return batch + indices.shape[first:-1] + table[end:]

    def require_updates(self, table: Dims, indices: TensorSpec, updates: TensorSpec) -> None:
        expected = self.slices_shape(table, indices)
        if not are_compatible(updates.shape, expected):
            raise ValueError(f"updates must have shape {format_dims(expected)}, not {format_dims(updates.shape)}")

    def flattened(self, table: ir.Shape, indices: ir.Value) -> tuple[ir.Shape, ir.Value]:
        """The table's shape with the indexed axes as one, and the indices along that."""
        first, end = self.batch_dims, self.batch_dims + indices.shape[-1]
        extents = table[first:end]
        return (*table[:first], math.prod(extents), *table[end:]), flat_indices(self, indices, extents)


@register_op("GatherNd")
class GatherNd(Addressing):
    """The slices of a table at some coordinates."""

    input_names = ("params", "indices")
    widens_float16 = False

    def infer(self, table: TensorSpec, indices: TensorSpec) -> TensorSpec:
        return TensorSpec(table.dtype, self.slices_shape(table.shape, indices))

    def lower(self, table: ir.Value, indices: ir.Value) -> ir.Value:
        shape, flat = self.flattened(table.shape, indices)
        return take(ir.reshape(table, shape), flat, self.batch_dims, self.batch_dims)


@register_op("ScatterNd")
class ScatterNd(Addressing):
    """Zeros of a given shape, with the updates added at some coordinates."""

    input_names = ("indices", "updates", "shape")
    static_inputs = (2,)

    def infer(self, indices: TensorSpec, updates: TensorSpec, shape: TensorSpec) -> TensorSpec:
        self.require_kind(updates, "biufc")
        dims = self.shape_from(shape)
        self.require_updates(dims, indices, updates)
        return TensorSpec(updates.dtype, dims)

    def lower(self, indices: ir.Value, updates: ir.Value, _: np.ndarray) -> ir.Value:
        shape, flat = self.flattened(self.result_shape, indices)
        return ir.reshape(put(updates, shape, flat, self.batch_dims, self.batch_dims), self.result_shape)


class TensorScatter(Addressing):
    """A copy of a tensor, with the updates combined into it at some coordinates."""

    input_names = ("tensor", "indices", "updates")

    def infer(self, table: TensorSpec, indices: TensorSpec, updates: TensorSpec) -> TensorSpec:
        self.require_same_dtype(table, updates)
        self.require_kind(table, self.kinds)
        self.require_updates(table.shape, indices, updates)
        return table

    def lower(self, table: ir.Value, indices: ir.Value, updates: ir.Value) -> ir.Value:
        shape, flat = self.flattened(table.shape, indices)
        rows = ir.reshape(-updates if self.type == "TensorScatterSub" else updates, [flat.size, *shape[1:]])
        result = scatter_past_nan(self.combiner, ir.reshape(table, shape), ir.reshape(flat, [flat.size]), rows)
        return ir.reshape(result, table.shape)


def gather_nd(params: Any, indices: Any, name: str | None = None, batch_dims: int = 0) -> Tensor:
    """The slices of `params` that the vectors along the last axis of `indices` name, after `batch_dims` shared axes."""
    attrs = {"batch_dims": operator.index(batch_dims)} if batch_dims else {}  # TensorFlow's op has no such attr.
    return apply_op("GatherNd", [params, index_list(indices)], name, **attrs)


def scatter_nd(indices: Any, updates: Any, shape: Any, name: str | None = None) -> Tensor:
    """Zeros of `shape`, with `updates` added to the slices that the vectors along the last axis of `indices` name."""
    return apply_op("ScatterNd", [indices, updates, extent_list(shape)], name)


def _tensor_scatter(suffix: str, combiner: ir.Combiner | None, kinds: str, effect: str) -> Callable[..., Tensor]:
    register_op(f"TensorScatter{suffix}", combiner=combiner, kinds=kinds)(TensorScatter)

    def function(tensor: Any, indices: Any, updates: Any, name: str | None = None) -> Tensor:
        tensor, updates = convert_matching(tensor, updates)
        return apply_op(f"TensorScatter{suffix}", [tensor, indices, updates], name)

    function.__doc__ = f"A copy of `tensor` in which the slices that `indices` name {effect}."
    return function


tensor_scatter_nd_update = _tensor_scatter("Update", None, "biufc", "are `updates`. The last of repeats wins")
tensor_scatter_nd_add = _tensor_scatter("Add", "add", "iufc", "have `updates` added")
tensor_scatter_nd_sub = _tensor_scatter("Sub", "add", "iufc", "have `updates` subtracted")
tensor_scatter_nd_max = _tensor_scatter("Max", "max", "iuf", "are raised to `updates`")
tensor_scatter_nd_min = _tensor_scatter("Min", "min", "iuf", "are lowered to `updates`")


@RegisterGradient("GatherNd")
def _GatherNdGrad(op: Operation, grad: Tensor) -> list[Tensor | IndexedSlices | None]:
    table, indices = op.inputs
    if indices.spec.rank == 2 and indices.spec.shape[1] == 1 and not op.attrs.get("batch_dims"):
        return [sparse_gradient(grad, indices[:, 0], table), None]
    return [apply_op("ScatterNd", [indices, grad, shape_of(table)], **op.attrs), None]


@RegisterGradient("ScatterNd")
def _ScatterNdGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [None, apply_op("GatherNd", [grad, op.inputs[0]], **op.attrs), None]


@RegisterGradient("TensorScatterUpdate")
def _TensorScatterUpdateGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    taken = gather_nd(grad, op.inputs[1])
    return [tensor_scatter_nd_update(grad, op.inputs[1], zeros_like(taken)), None, taken]


@RegisterGradient("TensorScatterAdd")
def _TensorScatterAddGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [grad, None, gather_nd(grad, op.inputs[1])]


@RegisterGradient("TensorScatterSub")
def _TensorScatterSubGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [grad, None, -gather_nd(grad, op.inputs[1])]


@RegisterGradient("TensorScatterMax")
@RegisterGradient("TensorScatterMin")
def _TensorScatterExtremeGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    (table, indices, updates), result = op.inputs, op.outputs[0]
    kept, won = cast(equal(table, result), grad.dtype), cast(equal(updates, gather_nd(result, indices)), grad.dtype)
    share = grad / tensor_scatter_nd_add(kept, indices, won)
    return [kept * share, None, won * gather_nd(share, indices)]
