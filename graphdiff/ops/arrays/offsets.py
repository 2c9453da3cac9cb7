"""A slice of fixed length at an offset that is a run-time value, so that one compilation serves every offset."""

import numpy as np

from codegen import ir
from graphdiff.graph import Op, Operation, RegisterGradient, Tensor, TensorSpec, apply_op, register_op
from graphdiff.ops.arguments import positive_axis
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.lookups import put, take


class Offset(Op):
    """`length` places along `axis` from an offset, which counts from the end if it is negative and `wraps`."""

    widens_float16 = False

    def places(self, offset: ir.Value, extent: int) -> ir.Value:
        offset = ir.cast(offset, np.int64)
        offset = ir.select(offset < 0, offset + extent, offset) if self.wraps else offset
        what = "the index is out of range for" if self.wraps else f"a slice of size {self.length} does not fit in"
        self.check((offset >= 0) & (offset <= extent - self.length), f"{what} an extent of {extent}")
        return offset + ir.iota([self.length])


@register_op("SliceAt")
class SliceAt(Offset):
    """The slice of the input at an offset."""

    input_names = ("input", "offset")

    def infer(self, x: TensorSpec, offset: TensorSpec) -> TensorSpec:
        self.require_kind(offset, "iu")
        self.require_rank(offset, 0)
        if x.shape is None:
            return x
        axis = positive_axis(self.axis, x.rank)
        return TensorSpec(x.dtype, (*x.shape[:axis], self.length, *x.shape[axis + 1 :]))

    def lower(self, x: ir.Value, offset: ir.Value) -> ir.Value:
        return take(x, self.places(offset, x.shape[self.axis]), self.axis % x.rank)


@register_op("SliceAtGrad")
class SliceAtGrad(Offset):
    """Zeros of a given shape, with `dy` at an offset."""

    input_names = ("dy", "offset", "shape")
    static_inputs = (2,)

    def infer(self, dy: TensorSpec, offset: TensorSpec, shape: TensorSpec) -> TensorSpec:
        return TensorSpec(dy.dtype, self.shape_from(shape))

    def lower(self, dy: ir.Value, offset: ir.Value, shape: np.ndarray) -> ir.Value:
        return put(dy, self.result_shape, self.places(offset, self.result_shape[self.axis]), self.axis % dy.rank)


def slice_at(x: Tensor, offset: Tensor, axis: int, length: int = 1, wraps: bool = False) -> Tensor:
    """`length` slices of `x` along `axis`, from `offset` on."""
    return apply_op("SliceAt", [x, offset], axis=axis, length=length, wraps=wraps)


@RegisterGradient("SliceAt")
def _SliceAtGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, offset = op.inputs
    return [apply_op("SliceAtGrad", [grad, offset, shape_of(x)], **op.attrs), None]


@RegisterGradient("SliceAtGrad")
def _SliceAtGradGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op("SliceAt", [grad, op.inputs[1]], **op.attrs), None, None]
