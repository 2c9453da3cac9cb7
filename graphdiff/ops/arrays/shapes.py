"""Asking for a tensor's shape, and giving it another one."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    as_dims,
    as_dtype,
    constant,
    convert_to_tensor,
    dtypes,
    format_dims,
    is_known,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import extent_list, known_integer, positive_axis, renamed


def _count(dims: Any) -> int | None:
    return math.prod(dims) if is_known(dims) else None


@register_op("Shape", measure=lambda dims: dims, extents=lambda x: (x.rank,))
@register_op("Size", measure=_count, extents=lambda x: ())
@register_op("Rank", measure=len, extents=lambda x: ())
class Measure(Op):
    """A function of the input's shape."""

    reads_only_shapes = True

    def infer(self, x: TensorSpec) -> TensorSpec:
        result = TensorSpec(self.out_type, self.extents(x))
        self.require_kind(result, "i")
        return result

    def known_elements(self, *inputs: TensorSpec) -> Any:
        dims = inputs[0].shape
        return None if dims is None else self.measure(dims)

    def lower(self, x: ir.Value) -> ir.Value:
        measured = self.measure(x.shape)
        if np.max(measured, initial=0) > self.out_type.max:
            raise ValueError(f"{measured} does not fit {self.out_type.name}\nPass out_type=tf.int64.")
        return ir.constant(measured, self.out_type.numpy)


def _measured(op_type: str, value: Any, name: str | None, out_type: Any) -> Tensor:
    """A constant when the static shape says enough, so that the input need not be computed."""
    x, dtype = convert_to_tensor(value), as_dtype(dtypes.int32 if out_type is None else out_type)
    dims = x.spec.shape
    if dims is None or (op_type != "Rank" and None in dims):
        return apply_op(op_type, [x], name, out_type=dtype)
    with x.graph.as_default():
        return constant({"Shape": dims, "Size": _count(dims), "Rank": len(dims)}[op_type], dtype, name=name or op_type)


def shape(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """The extents of `input`, as a vector of `out_type` (int32 by default)."""
    return _measured("Shape", input, name, out_type)


def shape_n(input: Sequence[Any], out_type: Any = None, name: str | None = None) -> list[Tensor]:
    """The shape of each tensor in `input`."""
    return [shape(x, name, out_type) for x in input]


def size(input: Any, name: str | None = None, out_type: Any = None) -> Tensor:
    """The number of elements of `input`."""
    return _measured("Size", input, name, out_type)


def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of axes of `input`."""
    return _measured("Rank", input, name, None)


def shape_of(x: Tensor) -> Tensor:
    """The shape of `x` for a gradient's own use: in int64, which no tensor outgrows."""
    return shape(x, out_type=dtypes.int64)


class Rearrange(Op):
    """The input's elements in their order, in the shape that `infer` gives."""

    widens_float16 = False

    def lower(self, x: ir.Value, *_: np.ndarray) -> ir.Value:
        return ir.reshape(x, self.result_shape)


@register_op("Reshape")
class Reshape(Rearrange):
    """The same elements in another shape, of which one extent may be -1."""

    input_names = ("tensor", "shape")
    static_inputs = (1,)

    def infer(self, x: TensorSpec, target: TensorSpec) -> TensorSpec:
        self.require_kind(target, "iu")
        if target.rank not in (None, 0, 1):
            raise ValueError("the shape must be a vector")
        dims = target.partial
        if dims is None:
            return TensorSpec(x.dtype, None)
        given = [n for n in dims if n is not None and n != -1]
        if dims.count(-1) > 1 or min(given, default=0) < 0:
            raise ValueError(f"shape {format_dims(dims)} may have one -1 and no other negative extent")
        missing, total, product = len(dims) - len(given), _count(x.shape), math.prod(given)
        if total == product == 0:
            # An empty tensor's -1 is worked out from the extents that are not zero.
            rest = math.prod(filter(None, x.shape)) // math.prod(filter(None, given))
            return TensorSpec(x.dtype, [rest if n == -1 and missing == 1 else None if n == -1 else n for n in dims])
        if total is not None:
            fits = product and total % product == 0 if missing else total == product
            if not fits:
                raise ValueError(f"{total} elements do not fill shape {format_dims(dims)}")
        open_extent = total // product if total is not None and missing == 1 else None
        return TensorSpec(x.dtype, [open_extent if n in (None, -1) else n for n in dims])


@register_op("ExpandDims")
class ExpandDims(Rearrange):
    """One more axis, of extent 1."""

    input_names = ("input", "axis")
    static_inputs = (1,)

    def infer(self, x: TensorSpec, axis: TensorSpec) -> TensorSpec:
        place = known_integer(axis, "the axis")
        if x.shape is None or place is None:
            return TensorSpec(x.dtype, None if x.shape is None else (None,) * (x.rank + 1))
        place = positive_axis(place, x.rank + 1)
        return TensorSpec(x.dtype, (*x.shape[:place], 1, *x.shape[place:]))


@register_op("Squeeze")
class Squeeze(Rearrange):
    """Without the axes `squeeze_dims`, or without every axis of extent 1 if there are none."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        if x.shape is None or not self.squeeze_dims:
            return TensorSpec(x.dtype, [n for n in x.shape if n != 1] if is_known(x.shape) else None)
        axes = {positive_axis(axis, x.rank) for axis in self.squeeze_dims}
        for axis in axes:
            if x.shape[axis] not in (1, None):
                raise ValueError(f"axis {axis} has extent {x.shape[axis]}, not 1")
        return TensorSpec(x.dtype, [n for axis, n in enumerate(x.shape) if axis not in axes])


@register_op("EnsureShape")
class EnsureShape(Rearrange):
    """The input, whose shape must fit `shape`."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, merge_dims(x.shape, self.shape))


def reshape(tensor: Any, shape: Any, name: str | None = None) -> Tensor:
    """The elements of `tensor` in another shape. One extent may be -1, which stands for what is left."""
    return apply_op("Reshape", [tensor, extent_list(shape)], name)


def expand_dims(input: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """`input` with a new axis of extent 1 at `axis`."""
    axis = renamed("axis", axis, "dim", dim)
    if axis is None:
        raise ValueError("expand_dims needs an axis")
    return apply_op("ExpandDims", [input, axis], name)


def squeeze(input: Any, axis: Any = None, name: str | None = None, squeeze_dims: Any = None) -> Tensor:
    """`input` without the given axes of extent 1, or without all such axes."""
    axis = renamed("axis", axis, "squeeze_dims", squeeze_dims)
    return apply_op("Squeeze", [input], name, squeeze_dims=() if axis is None else tuple(np.ravel(axis).tolist()))


def ensure_shape(x: Any, shape: Any, name: str | None = None) -> Tensor:
    """`x` with `shape` added to its static shape. A run fails if the two disagree."""
    return apply_op("EnsureShape", [x], name, shape=as_dims(shape))


@RegisterGradient("Reshape")
@RegisterGradient("ExpandDims")
@RegisterGradient("Squeeze")
def _ReshapeGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [reshape(grad, shape_of(op.inputs[0])), *(None for _ in op.inputs[1:])]


@RegisterGradient("EnsureShape")
def _EnsureShapeGrad(op: Operation, grad: Tensor) -> Tensor:
    return grad


NotDifferentiable("Shape")
NotDifferentiable("Size")
NotDifferentiable("Rank")
