"""Broadcasting and its adjoint, which sums over the axes that were stretched."""

from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Dims,
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorShape,
    TensorSpec,
    apply_op,
    as_dims,
    broadcast_dims,
    convert_matching,
    format_dims,
    is_known,
    register_op,
)
from graphdiff.ops.arguments import extent_list
from graphdiff.ops.arrays.fills import zeros_like


def _stretched(source: Dims, target: Dims) -> Dims:
    """`target`, with what `source` adds to it. Raises `ValueError` unless `source` broadcasts to it."""
    if source is None or target is None or source == target:
        return target
    pairs = list(zip((1,) * (len(target) - len(source)) + source, target, strict=False))
    if len(source) > len(target) or any(n is not None and m not in (None, 1, n) for m, n in pairs):
        raise ValueError(f"shape {format_dims(source)} cannot be broadcast to {format_dims(target)}")
    return tuple(m if n is None and m != 1 else n for m, n in pairs)


@register_op("BroadcastTo")
class BroadcastTo(Op):
    """The input, stretched to a shape."""

    input_names = ("input", "shape")
    static_inputs = (1,)

    def infer(self, x: TensorSpec, shape: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, _stretched(x.shape, self.shape_from(shape)))

    def lower(self, x: ir.Value, shape: np.ndarray) -> ir.Value:
        return ir.broadcast_to(x, self.result_shape)


@register_op("BroadcastLike")
class BroadcastLike(Op):
    """The input, stretched to the shape of a model."""

    input_names = ("input", "model")
    shape_inputs = (1,)

    def infer(self, x: TensorSpec, model: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, _stretched(x.shape, model.shape))

    def lower(self, x: ir.Value, model: ir.Value) -> ir.Value:
        return ir.broadcast_to(x, model.shape)


@register_op("SumLike")
class SumLike(Op):
    """The input, summed down to the shape of a model that broadcasts to it."""

    input_names = ("input", "model")
    shape_inputs = (1,)

    def infer(self, x: TensorSpec, model: TensorSpec) -> TensorSpec:
        _stretched(model.shape, x.shape)
        return TensorSpec(x.dtype, model.shape)

    def lower(self, x: ir.Value, model: ir.Value) -> ir.Value:
        if x.shape == model.shape:
            return x
        aligned = (1,) * (x.rank - model.rank) + model.shape
        axes = [axis for axis, extent in enumerate(aligned) if extent != x.shape[axis]]
        return ir.reshape(ir.reduce("add", x, axes), model.shape)


@register_op("BroadcastArgs")
class BroadcastArgs(Op):
    """The shape that two shapes broadcast to."""

    input_names = ("s0", "s1")
    static_inputs = (0, 1)

    def infer(self, first: TensorSpec, second: TensorSpec) -> TensorSpec:
        self.require_same_dtype(first, second)
        dims = broadcast_dims(self.shape_from(first), self.shape_from(second))
        return TensorSpec(first.dtype, [None if dims is None else len(dims)])

    def lower(self, first: np.ndarray, second: np.ndarray) -> ir.Value:
        return ir.constant(ir.broadcast_shapes(tuple(first), tuple(second)), first.dtype)


@register_op("BroadcastGradientArgs")
class BroadcastGradientArgs(Op):
    """For each of two shapes that broadcast together, the axes of the result along which it has an extent of 1.

    TensorFlow's gradients undo broadcasting with it, so only imported graphs have it.
    """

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


def broadcast_dynamic_shape(shape_x: Any, shape_y: Any) -> Tensor:
    """The shape that two shapes, given as integer vectors, broadcast to."""
    return apply_op("BroadcastArgs", convert_matching(extent_list(shape_x), extent_list(shape_y)))


def broadcast_static_shape(shape_x: Any, shape_y: Any) -> TensorShape:
    """What is known of the shape that two static shapes broadcast to."""
    return TensorShape(broadcast_dims(as_dims(shape_x), as_dims(shape_y)))


def broadcast_to(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """`input`, repeated along new axes and axes of extent 1 until it has `shape`."""
    return apply_op("BroadcastTo", [input, extent_list(shape)], name)


def shape_model(x: Tensor) -> Tensor:
    """A tensor with the shape of `x`, for an op's `shape_inputs`. If that is known, `x` need not be computed."""
    return zeros_like(x) if is_known(x.spec.shape) else x


def _same_known_shape(x: Tensor, y: Tensor) -> bool:
    return x.spec.shape == y.spec.shape and is_known(x.spec.shape)


def broadcast_like(x: Tensor, model: Tensor) -> Tensor:
    """`x`, stretched to the shape of `model`."""
    return x if _same_known_shape(x, model) else apply_op("BroadcastLike", [x, shape_model(model)])


def sum_like(grad: Tensor, model: Tensor) -> Tensor:
    """The gradient for `model`, given the gradient for what it was broadcast to."""
    return grad if _same_known_shape(grad, model) else apply_op("SumLike", [grad, shape_model(model)])


def may_stretch(x: Tensor, other: Tensor) -> bool:
    """Whether broadcasting against `other` could change the shape of `x`."""
    own, others = x.spec.shape, other.spec.shape
    if x is other or others == ():
        return False
    if own is None or others is None or len(others) > len(own):
        return True
    return any(m in (None, 1) and n != 1 for m, n in zip(reversed(own), reversed(others), strict=False))


@RegisterGradient("BroadcastTo")
@RegisterGradient("BroadcastLike")
def _BroadcastGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [sum_like(grad, op.inputs[0]), None]


@RegisterGradient("SumLike")
def _SumLikeGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [broadcast_like(grad, op.inputs[0]), None]


NotDifferentiable("BroadcastArgs")
NotDifferentiable("BroadcastGradientArgs")
