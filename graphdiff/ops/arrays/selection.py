"""Picking and regrouping slices, where the data decide how many there are."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from graphdiff.graph import (
    Dims,
    HostOp,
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
    format_dims,
    get_static_value,
    graph_of,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import index_list, positive_axis
from graphdiff.ops.arrays.fills import arange, ones_like, zeros_like
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import reshape, shape_of, size
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import equal, where, where_v2
from graphdiff.ops.math.reductions import reduce_prod
from graphdiff.ops.math.segments import unsorted_segment_sum


def _slice_shape(data: TensorSpec, labels: TensorSpec) -> Dims:
    """The shape of the slice of `data` that each label stands for."""
    if data.shape is None or labels.shape is None:
        return None
    try:
        merge_dims(data.shape[: labels.rank], labels.shape)
    except ValueError:
        raise ValueError(f"shape {format_dims(data.shape)} must start with {format_dims(labels.shape)}") from None
    return data.shape[labels.rank :]


@register_op("DynamicPartition")
class DynamicPartition(HostOp):
    """Output `k` holds the slices of the data whose partition is `k`, in their order."""

    input_names = ("data", "partitions")

    def infer(self, data: TensorSpec, partitions: TensorSpec) -> list[TensorSpec]:
        self.require_kind(partitions, "iu")
        if self.num_partitions < 1:
            raise ValueError(f"num_partitions must be positive, not {self.num_partitions}")
        row = _slice_shape(data, partitions)
        return [TensorSpec(data.dtype, None if row is None else (None, *row))] * self.num_partitions

    def compute(self, data: np.ndarray, partitions: np.ndarray) -> list[np.ndarray]:
        if ((partitions < 0) | (partitions >= self.num_partitions)).any():
            raise ValueError(f"a partition is not in [0, {self.num_partitions})")
        return [data[partitions == k] for k in range(self.num_partitions)]


@register_op("DynamicStitch")
class DynamicStitch(HostOp):
    """From `N` tensors of indices and `N` of slices, each slice at its index. The last wins, and gaps are zero."""

    def infer(self, *inputs: TensorSpec) -> TensorSpec:
        indices, data = inputs[: self.N], inputs[self.N :]
        self.require_same_dtype(*data)
        for part in indices:
            self.require_kind(part, "i")
        row = functools.reduce(merge_dims, map(_slice_shape, data, indices))
        known = [part.value for part in indices if part.value is not None]
        count = max(int(part.max(initial=-1)) for part in known) + 1 if len(known) == self.N else None
        return TensorSpec(data[0].dtype, None if row is None else (count, *row))

    def compute(self, *inputs: np.ndarray) -> np.ndarray:
        dtype = inputs[-1].dtype
        merged = np.full(self.result_shape, b"" if dtype.kind == "O" else 0, dtype)
        for indices, data in zip(inputs[: self.N], inputs[self.N :], strict=True):
            if (indices < 0).any():
                raise ValueError("an index is negative")
            merged[indices.ravel()] = data.reshape(indices.size, *merged.shape[1:])
        return merged


@register_op("Unique", output_count=2)
@register_op("UniqueWithCounts", output_count=3)
class Distinct(HostOp):
    """A vector's distinct elements in order of first appearance, each element's place among them, and their counts."""

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        places = TensorSpec(self.out_idx, self.require_rank(x, 1))
        self.require_kind(places, "i")
        return [TensorSpec(x.dtype, [None]), places, TensorSpec(self.out_idx, [None])][: self.output_count]

    def compute(self, x: np.ndarray) -> list[np.ndarray]:
        _, firsts, places, counts = np.unique_all(x)
        order = np.argsort(firsts)
        return [x[firsts[order]], np.argsort(order)[places], counts[order]][: self.output_count]


class Unique(NamedTuple):
    y: Tensor
    idx: Tensor


class UniqueWithCounts(NamedTuple):
    y: Tensor
    idx: Tensor
    count: Tensor  # type: ignore[assignment]


def unique(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> Unique:
    """The distinct elements `y` of a vector in order of first appearance, and `idx` with `x[i] == y[idx[i]]`."""
    return Unique(*create_op("Unique", [x], name, out_idx=as_dtype(out_idx)).outputs)


def unique_with_counts(x: Any, out_idx: Any = dtypes.int32, name: str | None = None) -> UniqueWithCounts:
    """What `unique` gives, and how often each distinct element occurs."""
    return UniqueWithCounts(*create_op("UniqueWithCounts", [x], name, out_idx=as_dtype(out_idx)).outputs)


def dynamic_partition(data: Any, partitions: Any, num_partitions: int, name: str | None = None) -> list[Tensor]:
    """For each `k` below `num_partitions`, the slices of `data` at which `partitions` is `k`."""
    inputs = [data, index_list(partitions)]
    return list(create_op("DynamicPartition", inputs, name, num_partitions=operator.index(num_partitions)).outputs)


def dynamic_stitch(indices: Sequence[Any], data: Sequence[Any], name: str | None = None) -> Tensor:
    """One tensor whose row `indices[m][i]` is `data[m][i]`. Where an index repeats, the last wins."""
    if len(indices) != len(data) or not len(data):
        raise ValueError(f"dynamic_stitch needs two lists of one length, not {len(indices)} and {len(data)}")
    with graph_of([*indices, *data]).as_default():
        return apply_op("DynamicStitch", [*map(index_list, indices), *convert_matching(*data)], name, N=len(data))


def boolean_mask(tensor: Any, mask: Any, name: str | None = "boolean_mask", axis: Any = None) -> Tensor:
    """The slices of `tensor` at which `mask` holds. The mask's axes match those from `axis` on, and become one."""
    with name_scope(name, "boolean_mask", [tensor, mask]):
        x, mask, first = convert_to_tensor(tensor), convert_to_tensor(mask), get_static_value(axis)
        if not mask.spec.rank:
            raise ValueError(f"the mask must have a known rank that is not 0, but its shape is {mask.shape}")
        if first is None:
            first = 0 if axis is None else axis
        elif x.spec.shape is not None:
            first = positive_axis(first, x.spec.rank)
        end, dims = first + mask.spec.rank, shape_of(x)
        if isinstance(first, int):
            x.shape[first:end].assert_is_compatible_with(mask.shape)
        flat = reshape(x, concat([dims[:first], reduce_prod(dims[first:end], keepdims=True), dims[end:]], 0))
        return gather(flat, where(reshape(mask, [-1]))[:, 0], axis=first)


@RegisterGradient("DynamicPartition")
def _DynamicPartitionGrad(op: Operation, *grads: Tensor) -> list[Tensor | None]:
    data, partitions = op.inputs
    sources = dynamic_partition(reshape(arange(size(partitions)), shape_of(partitions)), partitions, len(grads))
    return [reshape(dynamic_stitch(sources, grads), shape_of(data)), None]


@RegisterGradient("DynamicStitch")
def _DynamicStitchGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    indices = op.inputs[: op.attrs["N"]]
    # Stitching a number for each slice shows which of them were overwritten.
    starts = itertools.accumulate(map(size, indices), initial=0)
    numbers = [
        reshape(start + arange(size(part)), shape_of(part)) for part, start in zip(indices, starts, strict=False)
    ]
    winners, padded = dynamic_stitch(indices, numbers), concat([grad, zeros_like(grad[:1])], 0)
    sources = [
        where_v2(equal(gather(winners, part), own), cast(part, dtypes.int64), shape_of(grad)[0])
        for part, own in zip(indices, numbers, strict=True)
    ]
    return [*(None for _ in indices), *(gather(padded, part) for part in sources)]


@RegisterGradient("Unique")
@RegisterGradient("UniqueWithCounts")
def _UniqueGrad(op: Operation, grad: Tensor, *_: None) -> Tensor:
    distinct, places = op.outputs[:2]
    counts = unsorted_segment_sum(ones_like(places), places, size(distinct))
    return gather(grad / cast(counts, grad.dtype), places)
