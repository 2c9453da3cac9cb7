"""Tensors made from a shape or a few numbers: `fill`, `zeros`, `ones` and `range`."""

import math
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    DType,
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
    graph_of,
    is_known,
    is_tensor,
    register_op,
)
from graphdiff.ops.arguments import extent_list
from graphdiff.ops.arrays.shapes import reshape, shape_of


@register_op("Fill")
class Fill(Op):
    """One value in every place."""

    input_names = ("dims", "value")
    static_inputs = (0,)

    def infer(self, dims: TensorSpec, value: TensorSpec) -> TensorSpec:
        self.require_rank(value, 0)
        return TensorSpec(value.dtype, self.shape_from(dims))

    def lower(self, dims: np.ndarray, value: ir.Value) -> ir.Value:
        return ir.broadcast_to(value, self.result_shape)


@register_op("ZerosLike", number=0)
@register_op("OnesLike", number=1)
class FillLike(Op):
    """One number, in the input's shape and dtype."""

    reads_only_shapes = True

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_kind(x, "biufc")
        return x

    def lower(self, x: ir.Value) -> ir.Value:
        return ir.full(x.shape, self.number, x.dtype)


@register_op("Range")
class Range(Op):
    """`start`, `start + delta` and so on, short of `limit`."""

    input_names = ("start", "limit", "delta")
    static_inputs = (0, 1, 2)

    def infer(self, *bounds: TensorSpec) -> TensorSpec:
        self.require_same_dtype(*bounds)
        for bound in bounds:
            self.require_kind(bound, "iuf")
            self.require_rank(bound, 0)
        values: list[Any] = [bound.value for bound in bounds]
        return TensorSpec(bounds[0].dtype, [None if any(v is None for v in values) else _range_length(*values)])

    def lower(self, start: np.ndarray, limit: np.ndarray, delta: np.ndarray) -> ir.Value:
        return ir.cast(ir.iota(self.result_shape), start.dtype) * delta + start


def _range_length(start: Any, limit: Any, delta: Any) -> int:
    if not np.isfinite([start, limit, delta]).all() or delta == 0 or (start > limit if delta > 0 else start < limit):
        raise ValueError(f"steps of {delta} do not lead from {start} to {limit}")
    if start.dtype.kind == "f":
        return math.ceil((limit - start) / delta)
    return -((int(start) - int(limit)) // int(delta))


def fill(dims: Any, value: Any, name: str | None = None) -> Tensor:
    """A tensor of shape `dims` with the scalar `value` in every place."""
    return apply_op("Fill", [extent_list(dims), value], name)


def _filled(shape: Any, number: int, dtype: DType, name: str) -> Tensor:
    value = np.array(b"", object) if dtype is dtypes.string and not number else np.array(number, dtype.numpy)
    if is_tensor(shape):
        return fill(reshape(shape, [1]) if shape.shape.rank == 0 else shape, value, name)
    if isinstance(shape, list | tuple) and any(map(is_tensor, shape)):
        return fill(shape, value, name)
    if isinstance(shape, list | tuple | np.ndarray) and np.ndim(shape):  # Old programs have extents such as n / 2.
        shape = [int(extent) if isinstance(extent, float | np.floating) else extent for extent in shape]
    if shape is None or not is_known(as_dims(shape)):
        error = TypeError if isinstance(shape, list) else ValueError
        raise error(f"the shape {shape} is not fully known; use tf.shape for the extents that vary")
    return constant(value, dtype, shape, name)


def zeros(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of zeros."""
    return _filled(shape, 0, as_dtype(dtype), name or "zeros")


def ones(shape: Any, dtype: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """A tensor of ones."""
    return _filled(shape, 1, as_dtype(dtype), name or "ones")


def _filled_like(tensor: Any, number: int, dtype: Any, name: str, optimize: bool) -> Tensor:
    x = convert_to_tensor(tensor)
    dtype = x.dtype if dtype is None else as_dtype(dtype)
    fixed = optimize and is_known(x.spec.shape)
    if not fixed and dtype is x.dtype and dtype is not dtypes.string:
        return apply_op("OnesLike" if number else "ZerosLike", [x], name)
    with x.graph.as_default():
        return _filled(x.spec.shape if fixed else shape_of(x), number, dtype, name)


def zeros_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    """Zeros in the shape of `tensor`. With `optimize`, they are a constant if that shape is known."""
    return _filled_like(tensor, 0, dtype, name or "zeros_like", optimize)


def ones_like(tensor: Any, dtype: Any = None, name: str | None = None, optimize: bool = True) -> Tensor:
    """Ones in the shape of `tensor`. With `optimize`, they are a constant if that shape is known."""
    return _filled_like(tensor, 1, dtype, name or "ones_like", optimize)


def arange(start: Any, limit: Any = None, delta: Any = 1, dtype: Any = None, name: str | None = "range") -> Tensor:
    """The numbers from `start` up to but not including `limit`, `delta` apart. One argument alone is the limit."""
    given = [0, start, delta] if limit is None else [start, limit, delta]
    with graph_of(given).as_default():
        bounds = [convert_to_tensor(bound, preferred_dtype=dtype) for bound in given]
        widest = max((bound.dtype for bound in bounds), key=lambda dtype: (dtype.is_floating, dtype.size))
        dtype = widest if dtype is None else as_dtype(dtype)
        inputs = [
            bound if bound.dtype is dtype else apply_op("Cast", [bound], SrcT=bound.dtype, DstT=dtype)
            for bound in bounds
        ]
        return apply_op("Range", inputs, name)


@RegisterGradient("Fill")
def _FillGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [None, apply_op("SumLike", [grad, zeros([], grad.dtype)])]


NotDifferentiable("ZerosLike")
NotDifferentiable("OnesLike")
NotDifferentiable("Range")
