"""A block of a tensor, and its adjoint: a tensor placed among zeros."""

from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    dtypes,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import index_list
from graphdiff.ops.casts import cast
from graphdiff.ops.joining import stack
from graphdiff.ops.shapes import shape_of


@register_op("Slice")
class Slice(Op):
    """The block of extents `size` that starts at `begin`. A size of -1 takes the rest of its axis."""

    input_names = ("input", "begin", "size")
    static_inputs = (1, 2)
    widens_float16 = False

    def infer(self, x: TensorSpec, begin: TensorSpec, size: TensorSpec) -> TensorSpec:
        self.require_kind(begin, "iu")
        self.require_kind(size, "iu")
        vector: Any = merge_dims(merge_dims(begin.shape, size.shape), (x.rank,))
        if vector[0] is None:
            return TensorSpec(x.dtype, None)
        unknown = (None,) * vector[0]
        return TensorSpec(
            x.dtype, list(map(_taken, x.shape or unknown, begin.partial or unknown, size.partial or unknown))
        )

    def lower(self, x: ir.Value, begin: np.ndarray, size: np.ndarray) -> ir.Value:
        return ir.strided_slice(x, begin, self.result_shape)


def _taken(extent: int | None, start: int | None, count: int | None) -> int | None:
    end = (start or 0) + max(count or 0, 0)
    if (start or 0) < 0 or (count or 0) < -1 or (extent is not None and end > extent):
        raise ValueError(f"begin {start} and size {count} do not fit in an extent of {extent}")
    if count != -1:
        return count
    return None if extent is None or start is None else extent - start


@register_op("Pad")
class Pad(Op):
    """The input with `paddings[axis]`, a pair, of zeros before and after it along each axis."""

    input_names = ("input", "paddings")
    static_inputs = (1,)

    def infer(self, x: TensorSpec, paddings: TensorSpec) -> TensorSpec:
        self.require_kind(paddings, "iu")
        matrix: Any = merge_dims(paddings.shape, (x.rank, 2))
        if matrix[0] is None:
            return TensorSpec(x.dtype, None)
        amounts = paddings.partial or (None,) * (2 * matrix[0])
        if any(amount is not None and amount < 0 for amount in amounts):
            raise ValueError("paddings must not be negative")
        parts = zip(amounts[::2], self.require_rank(x, matrix[0]), amounts[1::2], strict=True)
        return TensorSpec(x.dtype, [None if None in lengths else sum(lengths) for lengths in parts])

    def lower(self, x: ir.Value, paddings: np.ndarray) -> ir.Value:
        return ir.pad(x, paddings[:, 0], paddings[:, 1])


def block(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of `input_` that starts at `begin` and has the extents `size`, where -1 takes the rest of an axis."""
    return apply_op("Slice", [input_, index_list(begin), index_list(size)], name)


@RegisterGradient("Slice")
def _SliceGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    before = cast(op.inputs[1], dtypes.int64)
    after = shape_of(op.inputs[0]) - shape_of(grad) - before
    return [apply_op("Pad", [grad, stack([before, after], 1)]), None, None]


@RegisterGradient("Pad")
def _PadGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, paddings = op.inputs
    return [block(grad, paddings[:, 0], shape_of(x)), None]
