"""A bias for each channel."""

from typing import Any

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_matching,
    convert_to_tensor,
    name_scope,
    register_op,
)
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.linalg.matmul import matmul
from graphdiff.ops.nn.window_arguments import as_text


class OverChannels(Op):
    """An op on a tensor whose channels are its last axis, or its second in the format NCHW."""

    def channel_axis(self, rank: int) -> int:
        axis = 1 if self.data_format == "NCHW" else rank - 1
        if not 0 <= axis < rank:
            raise ValueError(f"a value of rank {rank} has no axis of channels")
        return axis


@register_op("BiasAdd")
class BiasAdd(OverChannels):
    """The value plus one number for each channel."""

    input_names = ("value", "bias")

    def infer(self, x: TensorSpec, bias: TensorSpec) -> TensorSpec:
        self.require_kind(x, "iufc")
        self.require_same_dtype(x, bias)
        (length,) = self.require_rank(bias, 1)
        if x.shape is None or length is None:
            return TensorSpec(x.dtype, x.shape)
        axis = self.channel_axis(x.rank)
        if x.shape[axis] not in (None, length):
            raise ValueError(f"the value has {x.shape[axis]} channels, but the bias has {length}")
        return TensorSpec(x.dtype, (*x.shape[:axis], length, *x.shape[axis + 1 :]))

    def lower(self, x: ir.Value, bias: ir.Value) -> ir.Value:
        return x + ir.reshape(bias, bias.shape + (1,) * (x.rank - 1 - self.channel_axis(x.rank)))


@register_op("BiasAddGrad")
class BiasAddGrad(OverChannels):
    """The sum of each channel."""

    def infer(self, grad: TensorSpec) -> TensorSpec:
        return TensorSpec(grad.dtype, [grad.shape and grad.shape[self.channel_axis(grad.rank)]])

    def lower(self, grad: ir.Value) -> ir.Value:
        return ir.reduce("add", grad, set(range(grad.rank)) - {self.channel_axis(grad.rank)})


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Tensor:
    """Adds a vector along the last axis, or along the second if `data_format` starts with "NC"."""
    given = as_text(data_format) or "NHWC"
    if not (given.startswith("NC") or (given.startswith("N") and given.endswith("C"))):
        raise ValueError(f"data_format must have the form 'N...C' or 'NC...', not {given!r}")
    layout = "NCHW" if given.startswith("NC") else "NHWC"
    value, bias = convert_matching(value, bias)
    return apply_op("BiasAdd", [value, convert_to_tensor(bias, value.dtype)], name, data_format=layout)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: str | None = None) -> Tensor:
    """`matmul(x, weights) + biases`."""
    with name_scope(name, "xw_plus_b", [x, weights, biases]) as scope:
        return bias_add(matmul(x, weights), biases, name=scope)


@RegisterGradient("BiasAdd")
def _BiasAddGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [grad, apply_op("BiasAddGrad", [grad], **op.attrs) if needs_gradient(op.inputs[1]) else None]


@RegisterGradient("BiasAddGrad")
def _BiasAddGradGrad(op: Operation, grad: Tensor) -> Tensor:
    return apply_op("BiasAdd", [zeros_like(op.inputs[0]), grad], **op.attrs)
