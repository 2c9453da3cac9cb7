"""`tf.slice`: a block of a tensor. Its adjoint is padding with zeros."""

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
    convert_to_tensor,
    dtypes,
    graph_of,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import extent_list
from graphdiff.ops.arrays.joining import stack
from graphdiff.ops.arrays.offsets import slice_at
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.math.casts import cast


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


def block(input_: Any, begin: Any, size: Any, name: str | None = None) -> Tensor:
    """The block of `input_` that starts at `begin` and has the extents `size`, where -1 takes the rest of an axis."""
    with graph_of([input_, begin, size]).as_default():
        x, begin, size = (convert_to_tensor(value) for value in (input_, extent_list(begin), extent_list(size)))
        moving = _moving_axes(begin, size)
        for axis, length in moving.items():
            x = slice_at(x, begin[axis], axis, length)
        if moving:
            begin = np.array([start or 0 for start in begin.spec.partial], begin.dtype.numpy)
        return apply_op("Slice", [x, begin, size], name)


def _moving_axes(begin: Tensor, size: Tensor) -> dict[int, int]:
    """The sizes along the axes whose begin is not known, provided that no such begin decides a size."""
    if begin.spec.rank != 1 or begin.spec.shape != size.spec.shape or not size.dtype.is_integer:
        return {}
    pairs = enumerate(zip(begin.spec.partial or (), size.spec.partial or (), strict=True))
    sizes = {axis: length for axis, (start, length) in pairs if start is None}
    return sizes if all(length is not None and length >= 0 for length in sizes.values()) else {}


@RegisterGradient("Slice")
def _SliceGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    before = cast(op.inputs[1], dtypes.int64)
    after = shape_of(op.inputs[0]) - shape_of(grad) - before
    return [apply_op("Pad", [grad, stack([before, after], 1)]), None, None]
