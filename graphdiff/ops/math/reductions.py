"""Reductions over axes, and the ops that spread a gradient back over them."""

import math
from collections.abc import Callable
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
    TensorSpec,
    apply_op,
    as_dtype,
    convert_to_tensor,
    dtypes,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import distinct_axes, extent_list, known_integer, positive_axis, renamed
from graphdiff.ops.arrays.broadcasting import shape_model
from graphdiff.ops.arrays.fills import arange
from graphdiff.ops.arrays.shapes import rank
from graphdiff.ops.math.casts import cast, conj
from graphdiff.ops.math.logic import equal
from graphdiff.ops.math.scans import cumprod


class OverAxes(Op):
    """An op whose last input lists the axes that are reduced. With `keep_dims` they stay, with extent 1."""

    static_inputs = (-1,)

    def reduced_shape(self, shape: Dims, axes: TensorSpec) -> Dims:
        self.require_kind(axes, "iu")
        if axes.rank not in (None, 0, 1):
            raise ValueError("the axes must be a scalar or a vector")
        values = axes.value
        if shape is None or values is None:
            return (None,) * len(shape) if shape is not None and self.keep_dims else None
        chosen = distinct_axes(values.flat, len(shape))
        return tuple(1 if axis in chosen else n for axis, n in enumerate(shape) if self.keep_dims or axis not in chosen)


@register_op("Sum", combiner="add", kinds="iufc", __doc__="The sum along some axes.")
@register_op("Prod", combiner="mul", kinds="iufc", __doc__="The product along some axes.")
@register_op("Max", combiner="max", kinds="iuf", __doc__="The largest element along some axes.")
@register_op("Min", combiner="min", kinds="iuf", __doc__="The smallest element along some axes.")
@register_op("Any", combiner="max", kinds="b", __doc__="Whether any element holds along some axes.")
@register_op("All", combiner="min", kinds="b", __doc__="Whether every element holds along some axes.")
class Reduction(OverAxes):
    """The elements along some axes, combined."""

    input_names = ("input", "axis")

    def infer(self, x: TensorSpec, axes: TensorSpec) -> TensorSpec:
        self.require_kind(x, self.kinds)
        return TensorSpec(x.dtype, self.reduced_shape(x.shape, axes))

    def lower(self, x: ir.Value, axes: np.ndarray) -> ir.Value:
        return ir.reduce(self.combiner, x, axes.ravel().tolist(), self.keep_dims)


def _averaged(total: ir.Value, shape: ir.Shape, axes: list[int]) -> ir.Value:
    count = math.prod(shape[axis] for axis in axes)
    return total / count if total.dtype.kind in "iu" else total * (1 / count if count else math.nan)


@register_op("Mean", kinds="iufc")
class Mean(Reduction):
    """The average along some axes. That of integers is rounded toward zero."""

    def lower(self, x: ir.Value, axes: np.ndarray) -> ir.Value:
        chosen = axes.ravel().tolist()
        wide = ir.cast(x, f"{x.dtype.kind}8") if x.dtype.kind in "iu" else x
        return _averaged(ir.reduce("add", wide, chosen, self.keep_dims), x.shape, chosen)


@register_op("SumGrad", forward_type="Sum")
@register_op("MeanGrad", forward_type="Mean")
class Spread(OverAxes):
    """The adjoint of a sum or a mean of the model: the input, repeated along the reduced axes."""

    input_names = ("input", "model", "axis")
    shape_inputs = (1,)

    def infer(self, x: TensorSpec, model: TensorSpec, axes: TensorSpec) -> TensorSpec:
        merge_dims(x.shape, self.reduced_shape(model.shape, axes))
        return TensorSpec(x.dtype, model.shape)

    def lower(self, x: ir.Value, model: ir.Value, axes: np.ndarray) -> ir.Value:
        chosen = distinct_axes(axes.flat, model.rank)
        x = _averaged(x, model.shape, chosen) if self.forward_type == "Mean" else x
        return ir.broadcast_to(ir.reshape(x, [1 if i in chosen else n for i, n in enumerate(model.shape)]), model.shape)


def _grouped_last(shape: ir.Shape, axes: np.ndarray) -> tuple[list[int], ir.Shape]:
    """The order that puts `axes` last, and the shape in which they are then one axis."""
    chosen = distinct_axes(axes.flat, len(shape))
    others = [axis for axis in range(len(shape)) if axis not in chosen]
    return others + chosen, (*(shape[axis] for axis in others), math.prod(shape[axis] for axis in chosen))


@register_op("GroupAxes")
class GroupAxes(Op):
    """The input with some axes moved to the end and merged into one."""

    input_names = ("input", "axis")
    static_inputs = (1,)

    def infer(self, x: TensorSpec, axes: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, None)

    def lower(self, x: ir.Value, axes: np.ndarray) -> ir.Value:
        order, shape = _grouped_last(x.shape, axes)
        return ir.reshape(ir.transpose(x, order), shape)


@register_op("UngroupAxes")
class UngroupAxes(Op):
    """Undoes a GroupAxes of the model."""

    input_names = ("input", "model", "axis")
    static_inputs = (2,)
    shape_inputs = (1,)

    def infer(self, x: TensorSpec, model: TensorSpec, axes: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, model.shape)

    def lower(self, x: ir.Value, model: ir.Value, axes: np.ndarray) -> ir.Value:
        order, _ = _grouped_last(model.shape, axes)
        return ir.transpose(ir.reshape(x, [model.shape[axis] for axis in order]), np.argsort(order))


def reduce(op_type: str, tensor: Any, axis: Any, keepdims: Any, name: str | None) -> Tensor:
    """A reduction op over `axis`, or over every axis if that is `None`."""
    x = convert_to_tensor(tensor, preferred_dtype=dtypes.bool if op_type in ("Any", "All") else None)
    axes = axis
    if axis is None:
        axes = arange(rank(x)) if x.spec.shape is None else range(x.spec.rank)
    result = apply_op(op_type, [x, extent_list(axes)], name, keep_dims=bool(keepdims))
    if axis is None and not keepdims:
        result.set_shape(())
    return result


def _reduction(op_type: str, doc: str) -> Callable[..., Tensor]:
    def function(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = renamed("axis", axis, "reduction_indices", reduction_indices)
        return reduce(op_type, input_tensor, axis, renamed("keepdims", keepdims, "keep_dims", keep_dims), name)

    function.__doc__ = f"{doc} along `axis`, or along every axis. With `keepdims` those axes stay, with extent 1."
    return function


reduce_sum = _reduction("Sum", "The sum")
reduce_mean = _reduction("Mean", "The mean")
reduce_prod = _reduction("Prod", "The product")
reduce_max = _reduction("Max", "The largest element")
reduce_min = _reduction("Min", "The smallest element")
reduce_any = _reduction("Any", "Whether any element holds")
reduce_all = _reduction("All", "Whether every element holds")


def spread(reduced: Tensor, op: Operation, op_type: str = "SumGrad") -> Tensor:
    """A tensor in the shape of the reduction `op`'s output, repeated to the shape of its input."""
    x, axes = op.inputs
    return apply_op(op_type, [reduced, shape_model(x), axes], keep_dims=op.attrs["keep_dims"])


@RegisterGradient("Sum")
@RegisterGradient("Mean")
def _SumGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [spread(grad, op, f"{op.type}Grad"), None]


@RegisterGradient("SumGrad")
@RegisterGradient("MeanGrad")
def _SumGradGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op(op.type.removesuffix("Grad"), [grad, op.inputs[2]], **op.attrs), None, None]


@RegisterGradient("Max")
@RegisterGradient("Min")
def _ExtremeGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, axes = op.inputs
    winners = cast(equal(x, spread(op.outputs[0], op)), grad.dtype)
    return [winners * spread(grad / reduce_sum(winners, axes, op.attrs["keep_dims"]), op), None]


@RegisterGradient("Prod")
def _ProdGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    # The factors before an element times those after it: unlike a quotient, this holds where the element is zero.
    x, axes = op.inputs
    factors = apply_op("GroupAxes", [conj(x), axes])
    others = cumprod(factors, -1, exclusive=True) * cumprod(factors, -1, exclusive=True, reverse=True)
    return [spread(grad, op) * apply_op("UngroupAxes", [others, shape_model(x), axes]), None]


@RegisterGradient("GroupAxes")
def _GroupAxesGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op("UngroupAxes", [grad, shape_model(op.inputs[0]), op.inputs[1]]), None]


@RegisterGradient("UngroupAxes")
def _UngroupAxesGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op("GroupAxes", [grad, op.inputs[2]]), None, None]


@register_op("ArgMax", combiner="max", worst=-math.inf)
@register_op("ArgMin", combiner="min", worst=math.inf)
class ArgExtreme(Op):
    """The first place of the largest or smallest element along an axis. NaN never beats a number."""

    input_names = ("input", "axis")
    static_inputs = (1,)

    def infer(self, x: TensorSpec, axis_input: TensorSpec) -> TensorSpec:
        self.require_kind(x, "biuf")
        self.require_kind(TensorSpec(self.output_type, ()), "iu")
        axis = known_integer(axis_input, "the axis")
        if x.shape is None or axis is None:
            return TensorSpec(self.output_type, x.shape and (None,) * (x.rank - 1))
        axis = positive_axis(axis, x.rank)
        if x.shape[axis] == 0:
            raise ValueError(f"axis {axis} is empty")
        if (x.shape[axis] or 0) - 1 > self.output_type.max:
            raise ValueError(f"a place among {x.shape[axis]} may not fit {self.output_type.name}")
        return TensorSpec(self.output_type, x.shape[:axis] + x.shape[axis + 1 :])

    def lower(self, x: ir.Value, axis_input: np.ndarray) -> ir.Value:
        axis = axis_input.item()
        if x.dtype.kind == "f":
            x = ir.select(ir.equal(x, x), x, self.worst)
        wins = ir.equal(x, ir.reduce(self.combiner, x, [axis], keepdims=True))
        return ir.reduce("min", ir.select(wins, ir.iota(x.shape, axis), x.shape[axis] - 1), [axis])


def _place(op_type: str, x: Any, axis: Any, output_type: Any, name: str | None) -> Tensor:
    return apply_op(op_type, [x, 0 if axis is None else axis], name, output_type=as_dtype(output_type))


def argmax(
    input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
) -> Tensor:
    """The first index of the largest element along `axis`, which is 0 by default."""
    return _place("ArgMax", input, renamed("axis", axis, "dimension", dimension), output_type, name)


def argmin(
    input: Any, axis: Any = None, name: str | None = None, dimension: Any = None, output_type: Any = dtypes.int64
) -> Tensor:
    """The first index of the smallest element along `axis`, which is 0 by default."""
    return _place("ArgMin", input, renamed("axis", axis, "dimension", dimension), output_type, name)


def arg_max(input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    """The old spelling of `argmax`."""
    return _place("ArgMax", input, dimension, output_type, name)


def arg_min(input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Tensor:
    """The old spelling of `argmin`."""
    return _place("ArgMin", input, dimension, output_type, name)


for _discrete in ("Any", "All", "ArgMax", "ArgMin"):
    NotDifferentiable(_discrete)
