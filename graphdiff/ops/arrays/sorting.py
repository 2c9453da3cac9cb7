"""Putting elements in order, and finding their places in an order. NumPy sorts, as a host step."""

import math
import operator
from typing import Any, NamedTuple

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
    as_dtype,
    convert_matching,
    convert_to_tensor,
    create_op,
    dtypes,
    get_static_value,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import known_integer
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.shapes import shape, shape_of
from graphdiff.ops.arrays.transposing import swap_axes
from graphdiff.ops.lookups import count_preceding, take

_INDEX_BITS = 31
"""What is left of an int64 beside a value of 32 bits and a sign."""


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@register_op("TopKV2")
class TopKV2(HostOp):
    """The `k` largest elements along the last axis in descending order, and their indices. Ties keep their order."""

    input_names = ("input", "k")

    def infer(self, x: TensorSpec, k: TensorSpec) -> list[TensorSpec]:
        self.require_kind(x, "iuf")
        self.require_kind(TensorSpec(self.index_type, ()), "i")
        self.require_rank(k, 0)
        count = known_integer(k, "k")
        if x.rank == 0:
            raise ValueError("the input must have an axis")
        extent = x.shape and x.shape[-1]
        if count is not None and (count < 0 or (extent is not None and count > extent)):
            raise ValueError(f"k must be between 0 and the last extent, but is {count}")
        dims = x.shape and (*x.shape[:-1], count)
        return [TensorSpec(x.dtype, dims), TensorSpec(self.index_type, dims)]

    def compute(self, x: np.ndarray, k: np.ndarray) -> list[np.ndarray]:
        indices = _largest(x, k.item())
        return [np.take_along_axis(x, indices, -1), indices]


def _descending(x: np.ndarray, k: int) -> np.ndarray:
    """The first `k` indices of a stable sort, from the largest element down."""
    fits_keys = x.itemsize <= 4 and x.shape[-1] <= 1 << _INDEX_BITS
    return _descending_by_keys(x, k) if fits_keys else _descending_by_argsort(x)[..., :k]


def _descending_by_keys(x: np.ndarray, k: int) -> np.ndarray:
    """Packs each element with its index into one integer. Those have no ties, and NumPy sorts them with vectors."""
    keys = -_in_same_order(x).astype(np.int64) << _INDEX_BITS | np.arange(x.shape[-1])
    if 0 < k < x.shape[-1]:
        keys.partition(k - 1)
    return np.sort(keys[..., :k]) & ((1 << _INDEX_BITS) - 1)


def _in_same_order(x: np.ndarray) -> np.ndarray:
    """Integers that compare as `x` does, with NaN above all numbers."""
    if x.dtype.kind != "f":
        return x
    bits = x.view(f"i{x.itemsize}")
    highest = np.iinfo(bits.dtype).max
    return np.where(np.isnan(x), highest, np.sign(bits) * (bits & highest))


def _descending_by_argsort(x: np.ndarray) -> np.ndarray:
    """A stable sort is several times slower, so only the rows that have a tie get one."""
    order = np.argsort(x)[..., ::-1]
    values = np.take_along_axis(x, order, -1)
    tied = ~(values[..., 1:] < values[..., :-1]).all(-1)
    order[tied] = x.shape[-1] - 1 - np.argsort(x[tied][..., ::-1], stable=True)[..., ::-1]
    return order


def _largest(x: np.ndarray, k: int) -> np.ndarray:
    """Sorts only the elements that reach the `k`th largest, unless a tie there makes them more than `k`."""
    if 0 < k < x.shape[-1]:
        reaching = ~(x < np.partition(x, -k)[..., -k, None])
        if (reaching.sum(-1) == k).all():
            chosen = (np.flatnonzero(reaching) % x.shape[-1]).reshape(*x.shape[:-1], k)
            return np.take_along_axis(chosen, _descending(np.take_along_axis(x, chosen, -1), k), -1)
    return _descending(x, k)


@register_op("InTopKV2")
class InTopK(Op):
    """For each row, whether all its predictions are finite and fewer than `k` exceed the target's."""

    input_names = ("predictions", "targets", "k")

    def infer(self, predictions: TensorSpec, targets: TensorSpec, k: TensorSpec) -> TensorSpec:
        self.require_floating(predictions)
        self.require_kind(targets, "iu")
        self.require_kind(k, "iu")
        self.require_rank(k, 0)
        return TensorSpec(dtypes.bool, merge_dims(self.require_rank(predictions, 2)[:1], targets.shape))

    def lower(self, predictions: ir.Value, targets: ir.Value, k: ir.Value) -> ir.Value:
        targets = ir.cast(targets, np.int64)
        own = take(predictions, ir.reshape(targets, [targets.size, 1]), 1, 1)
        better = ir.reduce("add", ir.cast(predictions > own, np.int64), [1])
        valid = (targets >= 0) & (targets < predictions.shape[1]) & ir.reduce("min", abs(predictions) < np.inf, [1])
        return valid & (better < ir.cast(k, np.int64))


@register_op("LowerBound", precedes=operator.lt)
@register_op("UpperBound", precedes=operator.le)
class Bound(Op):
    """For each value, the number of elements in its sorted row that precede it, by binary search."""

    input_names = ("sorted_inputs", "values")

    def infer(self, rows: TensorSpec, values: TensorSpec) -> TensorSpec:
        self.require_same_dtype(rows, values)
        self.require_kind(rows, "iuf")
        if 0 in (rows.rank, values.rank):
            raise ValueError("both inputs must have an axis")
        if rows.shape and values.shape and _row_count(rows) != _row_count(values):
            merge_dims(rows.shape[:-1], values.shape[:-1])
        result = TensorSpec(self.out_type, values.shape)
        self.require_kind(result, "i")
        return result

    def lower(self, rows: ir.Value, values: ir.Value) -> ir.Value:
        rows, values = (ir.reshape(x, [math.prod(x.shape[:-1]), x.shape[-1]]) for x in (rows, values))
        return ir.reshape(count_preceding(rows, values, self.precedes), self.result_shape)


def _row_count(x: TensorSpec) -> float:
    """NaN if it is not known."""
    return math.prod(math.nan if extent is None else extent for extent in x.shape[:-1])


def top_k(input: Any, k: Any = 1, sorted: bool = True, index_type: Any = dtypes.int32, name: str | None = None) -> TopK:
    """The `k` largest elements along the last axis, and their indices. They are in order whatever `sorted` says."""
    return TopK(*create_op("TopKV2", [input, k], name, sorted=bool(sorted), index_type=as_dtype(index_type)).outputs)


def in_top_k(predictions: Any, targets: Any, k: Any, name: str | None = None) -> Tensor:
    """For each row of `predictions`, whether its target is among the `k` largest. All that tie for a place get it."""
    return apply_op("InTopKV2", [predictions, targets, k], name or "in_top_k")


def _in_order(values: Any, axis: Any, direction: str, scope: str, wants_values: bool) -> Tensor:
    if direction not in ("ASCENDING", "DESCENDING"):
        raise ValueError(f"direction must be ASCENDING or DESCENDING, not {direction!r}")
    axis = get_static_value(axis)
    if axis is None or np.ndim(axis):
        raise ValueError("the axis of a sort must be one integer that is known when the graph is built")
    with name_scope(scope, values=[values]):
        keys = x = swap_axes(convert_to_tensor(values), int(axis), -1)
        if direction == "ASCENDING":
            # Unlike negation, these reverse the order of integers without overflow.
            keys = x.dtype.max - x if x.dtype.is_unsigned else -1 - x if x.dtype.is_integer else -x
        order = top_k(keys, shape(x)[-1]).indices
        return swap_axes(gather(x, order, axis=-1, batch_dims=-1) if wants_values else order, int(axis), -1)


def sort(values: Any, axis: int = -1, direction: str = "ASCENDING", name: str | None = None) -> Tensor:
    """`values` in order along `axis`."""
    return _in_order(values, axis, direction, name or "sort", wants_values=True)


def argsort(
    values: Any, axis: int = -1, direction: str = "ASCENDING", stable: bool = False, name: str | None = None
) -> Tensor:
    """The int32 indices that put `values` in order along `axis`. Ties keep their order whatever `stable` says."""
    return _in_order(values, axis, direction, name or "argsort", wants_values=False)


def searchsorted(
    sorted_sequence: Any, values: Any, side: str = "left", out_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Where each of `values` would go in its row of `sorted_sequence`: on the left of its equals, or on the right."""
    if side not in ("left", "right"):
        raise ValueError(f"side must be 'left' or 'right', not {side!r}")
    op_type = "LowerBound" if side == "left" else "UpperBound"
    return apply_op(op_type, convert_matching(sorted_sequence, values), name, out_type=as_dtype(out_type))


@RegisterGradient("TopKV2")
def _TopKGrad(op: Operation, grad: Tensor, _: None) -> list[Tensor | None]:
    return [apply_op("GatherGrad", [grad, op.outputs[1], -1, shape_of(op.inputs[0])], batch_dims=-1), None]


NotDifferentiable("InTopKV2")
NotDifferentiable("LowerBound")
NotDifferentiable("UpperBound")
