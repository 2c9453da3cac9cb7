"""`allreduce` and its options."""

import enum
from typing import Any

from graphdiff.distributed.collectives import allgather, sum_over_ranks
from graphdiff.distributed.job import size
from graphdiff.graph import DType, IndexedSlices, Tensor, apply_op, convert_to_tensor, dtypes
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.reductions import reduce_max, reduce_min, reduce_prod


class ReduceOp(enum.Enum):
    """How the ranks' values are combined."""

    Average, Sum, Min, Max, Product = range(5)


Average, Sum, Min, Max, Product = ReduceOp
_FROM_ALL_VALUES = {Min: reduce_min, Max: reduce_max, Product: reduce_prod}
"""These gather and then reduce, which keeps NaNs and gives exact gradients. MPI's own would do neither."""


class NoCompression:
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, DType]:
        return tensor, tensor.dtype

    @staticmethod
    def decompress(tensor: Tensor, dtype: DType) -> Tensor:
        return cast(tensor, dtype)


class HalfCompression(NoCompression):
    @staticmethod
    def compress(tensor: Tensor) -> tuple[Tensor, DType]:
        return cast(tensor, dtypes.float16) if tensor.dtype.is_floating else tensor, tensor.dtype


class Compression:
    """How floats travel: as they are, or rounded to float16. Any object with the same two methods will do."""

    none, fp16 = NoCompression, HalfCompression


def allreduce(
    tensor: Any,
    average: bool | None = None,
    device_dense: str = "",
    device_sparse: str = "",
    compression: Any = Compression.none,
    op: ReduceOp | None = None,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    name: str | None = None,
) -> Any:
    """The mean of `tensor` over all ranks, or what `op` says. `average=False` is the older way to say `op=Sum`.

    The factors multiply it before and after. The mean of integers is rounded down. `IndexedSlices` stay sparse.
    `device_dense` and `device_sparse` change nothing: MPI is always given the host's memory.
    """
    if average is not None and op is not None:
        raise ValueError("give op or average, not both")
    if op is None:
        op = Average if average is None or average else Sum
    return combine(tensor, op, compression, prescale_factor, postscale_factor, name)


def combine(
    tensor: Any,
    op: ReduceOp,
    compression: Any,
    before: float,
    after: float,
    name: str | None = None,
    contents: tuple[str, ...] = (),
) -> Any:
    """`allreduce`, with the factors `before` and `after` it. The ranks compare `contents`, which says what is in it."""
    ranks = size()
    if not isinstance(op, ReduceOp):
        raise ValueError(f"op must be Average, Sum, Min, Max or Product, not {op!r}")
    is_sparse = isinstance(tensor, IndexedSlices)
    if is_sparse and op in _FROM_ALL_VALUES:
        raise NotImplementedError(f"op={op.name} takes dense tensors, not IndexedSlices")
    values = convert_to_tensor(tensor.values if is_sparse else tensor)
    if values.dtype.kind not in "iufc":
        raise TypeError(f"allreduce takes numbers, but '{values.name}' is {values.dtype.name}")
    if values.dtype.is_integer and (before, after) != (1, 1):
        raise TypeError(f"prescale_factor and postscale_factor take floats, but '{values.name}' is {values.dtype.name}")

    sent, context = compression.compress(values if before == 1 else values * before)
    if is_sparse:
        values = compression.decompress(allgather(sent, name), context)
    elif op in _FROM_ALL_VALUES:
        stacked = apply_op("HorovodAllgather", [sent[None]], name, even=True)
        values = _FROM_ALL_VALUES[op](compression.decompress(stacked, context), 0)
    else:
        values = compression.decompress(sum_over_ranks(sent, name, contents), context)
    if op is Average:
        values = _divided(values, ranks)
    values = values if after == 1 else values * after
    return IndexedSlices(values, allgather(tensor.indices), tensor.dense_shape) if is_sparse else values


def _divided(total: Tensor, ranks: int) -> Tensor:
    if not total.dtype.is_integer:
        return total / ranks
    # The count of ranks need not fit a narrow type.
    return total // ranks if total.dtype.size == 8 else cast(cast(total, dtypes.int64) // ranks, total.dtype)
