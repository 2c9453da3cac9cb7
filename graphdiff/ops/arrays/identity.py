"""Ops that return their input."""

from collections.abc import Sequence
from typing import Any

from codegen import ir
from graphdiff.graph import (
    IndexedSlices,
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    create_op,
    register_op,
)


@register_op("Identity")
@register_op("IdentityN")
@register_op("StopGradient")
class Identity(Op):
    """The inputs, unchanged."""

    widens_float16 = False

    def infer(self, *inputs: TensorSpec) -> Sequence[TensorSpec]:
        return inputs

    def lower(self, *inputs: ir.Value) -> Sequence[ir.Value]:
        return inputs

    compute = lower


def identity(input: Any, name: str | None = None) -> Tensor:
    """A new tensor with the value of `input`."""
    return apply_op("Identity", [input], name)


def identity_n(input: Sequence[Any], name: str | None = None) -> list[Tensor]:
    """New tensors with the values of those in `input`, all made by one op."""
    return list(create_op("IdentityN", input, name).outputs)


def stop_gradient(input: Any, name: str | None = None) -> Tensor:
    """`input`, which `gradients` treats as a constant."""
    return apply_op("StopGradient", [input], name)


@RegisterGradient("Identity")
@RegisterGradient("IdentityN")
def _IdentityGrad(op: Operation, *grads: Tensor | IndexedSlices) -> Sequence[Tensor | IndexedSlices]:
    return grads


NotDifferentiable("StopGradient")
