"""The op with which TensorFlow's gradients undo broadcasting. Only imported graphs have it."""

import numpy as np

from codegen import ir
from graphdiff.graph import NotDifferentiable, Op, TensorSpec, broadcast_dims, register_op


@register_op("BroadcastGradientArgs")
class BroadcastGradientArgs(Op):
    """For each of two shapes that broadcast together, the axes of the result along which it has an extent of 1."""

    input_names = ("s0", "s1")
    static_inputs = (0, 1)

    def infer(self, *shapes: TensorSpec) -> list[TensorSpec]:
        self.require_same_dtype(*shapes)
        broadcast_dims(*map(self.shape_from, shapes))
        first, second = (shape.value for shape in shapes)
        lengths = [None, None] if first is None or second is None else [len(x) for x in _stretched_axes(first, second)]
        return [TensorSpec(shapes[0].dtype, [length]) for length in lengths]

    def lower(self, first: np.ndarray, second: np.ndarray) -> list[ir.Value]:
        return [ir.constant(axes, first.dtype) for axes in _stretched_axes(first, second)]


def _stretched_axes(first: np.ndarray, second: np.ndarray) -> list[np.ndarray]:
    if np.array_equal(first, second):
        return [np.arange(0)] * 2
    rank = max(len(first), len(second))
    return [np.flatnonzero(np.r_[np.ones(rank - len(shape)), shape] == 1) for shape in (first, second)]


NotDifferentiable("BroadcastGradientArgs")
