"""Reductions over the rows that share a segment id."""

from typing import Any

import numpy as np

from codegen import ir
from codegen.ir.functions import identity
from graphdiff.graph import (
    DType,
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
    graph_of,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import known_integer
from graphdiff.ops.arrays.fills import ones_like
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.math.arithmetic import div_no_nan, maximum, minimum, truediv
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import equal, where_v2
from graphdiff.ops.math.rounding import truncatediv


@register_op("UnsortedSegmentSum", combiner="add", kinds="iufc", empty=lambda dtype: 0)
@register_op("UnsortedSegmentMax", combiner="max", kinds="iuf", empty=lambda dtype: dtype.min)
@register_op("UnsortedSegmentMin", combiner="min", kinds="iuf", empty=lambda dtype: dtype.max)
class SegmentReduction(Op):
    """Row `k` combines the rows of the data whose id is `k`. Rows with a negative id are dropped."""

    input_names = ("data", "segment_ids", "num_segments")
    static_inputs = (2,)

    def infer(self, data: TensorSpec, ids: TensorSpec, num_segments: TensorSpec) -> TensorSpec:
        self.require_kind(data, self.kinds)
        self.require_kind(ids, "iu")
        count = known_integer(num_segments, "num_segments")
        if count is not None and count < 0:
            raise ValueError(f"num_segments is negative ({count})")
        if data.shape is None or ids.shape is None:
            return TensorSpec(data.dtype, None)
        try:
            merge_dims(data.shape[: ids.rank], ids.shape)
        except ValueError:
            raise ValueError("the shape of the data must start with the shape of the ids") from None
        return TensorSpec(data.dtype, (count, *data.shape[ids.rank :]))

    def lower(self, data: ir.Value, ids: ir.Value, num_segments: np.ndarray) -> ir.Value:
        count, *row = self.result_shape
        ids = ir.reshape(ir.cast(ids, np.int64), [ids.size])
        self.check(ids < count, f"a segment id is not below the number of segments, {count}")
        start = ir.full(self.result_shape, self.empty(self.inferred[0].dtype), data.dtype)
        return ir.scatter(self.combiner, start, ids, ir.reshape(data, [ids.size, *row]))


@register_op("SortedSegmentMax", combiner="max", kinds="iuf")
@register_op("SortedSegmentMin", combiner="min", kinds="iuf")
class SortedSegmentExtreme(SegmentReduction):
    """Row `k` is the extreme of the rows of the data whose id is `k`, or zeros if there are none."""

    def empty(self, dtype: DType) -> Any:
        return identity(self.combiner, dtype.numpy)

    def lower(self, data: ir.Value, ids: ir.Value, num_segments: np.ndarray) -> ir.Value:
        count, *row = self.result_shape
        members = ir.scatter("add", ir.full([count], 0, np.int32), ids, ir.full(ids.shape, 1, np.int32))
        return ir.select(ir.reshape(members > 0, [count] + [1] * len(row)), super().lower(data, ids, num_segments), 0)


@register_op("SegmentRows")
class SegmentRows(Op):
    """The row of each id's segment, or zeros for a negative id: the adjoint of UnsortedSegmentSum."""

    input_names = ("segments", "segment_ids", "num_segments")

    def infer(self, segments: TensorSpec, ids: TensorSpec, num_segments: TensorSpec) -> TensorSpec:
        known = segments.shape is not None and ids.shape is not None
        return TensorSpec(segments.dtype, ids.shape + segments.shape[1:] if known else None)

    def lower(self, segments: ir.Value, ids: ir.Value, num_segments: ir.Value) -> ir.Value:
        kept = ir.reshape(ids >= 0, ids.shape + (1,) * (segments.rank - 1))
        return ir.select(kept, ir.gather(segments, ids), 0)


@register_op("SortedSegmentCount")
class SortedSegmentCount(HostOp):
    """One more than the last of some ids, which must be sorted and not negative."""

    input_names = ("segment_ids",)

    def infer(self, ids: TensorSpec) -> TensorSpec:
        self.require_kind(ids, "iu")
        self.require_rank(ids, 1)
        return TensorSpec(dtypes.int64, ())

    def compute(self, ids: np.ndarray) -> int:
        if (ids[:1] < 0).any() or (ids[1:] < ids[:-1]).any():
            raise ValueError("segment ids must be sorted and not negative\nThe unsorted_segment ops take any order.")
        return int(ids[-1]) + 1 if ids.size else 0


def unsorted_segment_sum(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Row `k` is the sum of the rows of `data` whose id is `k`. Rows with a negative id are dropped."""
    return apply_op("UnsortedSegmentSum", [data, segment_ids, num_segments], name)


def unsorted_segment_max(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Like `unsorted_segment_sum`, with the maximum. An empty segment has the dtype's lowest finite value."""
    return apply_op("UnsortedSegmentMax", [data, segment_ids, num_segments], name)


def unsorted_segment_min(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Like `unsorted_segment_sum`, with the minimum. An empty segment has the dtype's highest finite value."""
    return apply_op("UnsortedSegmentMin", [data, segment_ids, num_segments], name)


def _mean_divisors(data: Tensor, ids: Any, count: Any) -> Tensor:
    """For each element of a segment reduction, the number of elements that went into it, or 1 if none did."""
    return cast(maximum(unsorted_segment_sum(ones_like(data, dtypes.int32), ids, count), 1), data.dtype)


def unsorted_segment_mean(data: Any, segment_ids: Any, num_segments: Any, name: str | None = None) -> Tensor:
    """Like `unsorted_segment_sum`, with the mean. An empty segment has 0."""
    with name_scope(name, "UnsortedSegmentMean", [data, segment_ids]):
        inputs = convert_to_tensor(data), segment_ids, num_segments
        return unsorted_segment_sum(*inputs) / _mean_divisors(*inputs)


def _sorted_inputs(data: Any, segment_ids: Any) -> tuple[Tensor, Tensor, Tensor]:
    with graph_of([data, segment_ids]).as_default():
        ids = convert_to_tensor(segment_ids)
        return convert_to_tensor(data), ids, apply_op("SortedSegmentCount", [ids])


def segment_sum(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Row `k` is the sum of the rows of `data` whose id is `k`. The ids are a sorted vector."""
    return unsorted_segment_sum(*_sorted_inputs(data, segment_ids), name or "SegmentSum")


def segment_mean(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Like `segment_sum`, with the mean. An empty segment has 0."""
    inputs = _sorted_inputs(data, segment_ids)
    divide = truncatediv if inputs[0].dtype.is_integer else truediv
    return divide(unsorted_segment_sum(*inputs), _mean_divisors(*inputs), name or "SegmentMean")


def segment_max(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Like `segment_sum`, with the maximum. An empty segment has 0."""
    return apply_op("SortedSegmentMax", _sorted_inputs(data, segment_ids), name or "SegmentMax")


def segment_min(data: Any, segment_ids: Any, name: str | None = None) -> Tensor:
    """Like `segment_sum`, with the minimum. An empty segment has 0."""
    return apply_op("SortedSegmentMin", _sorted_inputs(data, segment_ids), name or "SegmentMin")


@register_op("BinCount")
class BinCount(HostOp):
    """The number of bins that some integers need: one more than the largest. None may be negative."""

    def infer(self, values: TensorSpec) -> TensorSpec:
        self.require_kind(values, "iu")
        return TensorSpec(dtypes.int64, ())

    def compute(self, values: np.ndarray) -> int:
        if values.min(initial=0) < 0:
            raise ValueError("bincount cannot count a negative value")
        return int(values.max()) + 1 if values.size else 0


def bincount(
    arr: Any, weights: Any = None, minlength: Any = None, maxlength: Any = None, dtype: Any = dtypes.int32
) -> Tensor:
    """Element `k` is the number of times that `k` is in `arr`, or the sum of the `weights` in those places.

    The result has at least `minlength` elements, and values from `maxlength` up are not counted.
    """
    with name_scope(None, "bincount", [arr, weights]):
        values = convert_to_tensor(arr, preferred_dtype=dtypes.int32)
        count = apply_op("BinCount", [values])
        if minlength is not None:
            count = maximum(count, cast(minlength, dtypes.int64))
        if maxlength is not None:
            count = minimum(count, cast(maxlength, dtypes.int64))
        ids = cast(values, dtypes.int64)
        terms = ones_like(ids, dtype) if weights is None else convert_to_tensor(weights)
        return unsorted_segment_sum(reshape(terms, [-1]), reshape(where_v2(ids < count, ids, -1), [-1]), count)


def _rows(segments: Tensor, op: Operation) -> Tensor:
    return apply_op("SegmentRows", [segments, *op.inputs[1:]])


@RegisterGradient("UnsortedSegmentSum")
def _UnsortedSegmentSumGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [_rows(grad, op), None, None]


@RegisterGradient("SegmentRows")
def _SegmentRowsGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, ids, count = op.inputs
    return [unsorted_segment_sum(grad, ids, count), None, None]


@RegisterGradient("SortedSegmentMax")
@RegisterGradient("SortedSegmentMin")
@RegisterGradient("UnsortedSegmentMax")
@RegisterGradient("UnsortedSegmentMin")
def _SegmentExtremeGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    data, ids, count = op.inputs
    winners = cast(equal(data, _rows(op.outputs[0], op)), grad.dtype)
    return [winners * _rows(div_no_nan(grad, unsorted_segment_sum(winners, ids, count)), op), None, None]


NotDifferentiable("SortedSegmentCount")
NotDifferentiable("BinCount")
