"""What the elementwise families share: one shape rule, and short ways to declare an op and its gradient."""

from collections.abc import Callable
from typing import Any, Protocol

from graphdiff.graph import (
    DType,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    broadcast_dims,
    convert_matching,
    merge_dims,
    register_op,
)
from graphdiff.ops.arrays.broadcasting import may_stretch, sum_like
from graphdiff.ops.demand import needs_gradient

Partial = Callable[..., Tensor]
"""`(grad, *inputs, output)` to the gradient for one input, in the shape of the output."""


class UnaryFunction(Protocol):
    def __call__(self, x: Any, name: str | None = None) -> Tensor: ...


class BinaryFunction(Protocol):
    def __call__(self, x: Any, y: Any, name: str | None = None) -> Tensor: ...


class Elementwise(Op):
    """A function of each element of inputs that share one dtype, whose kind is among `kinds`, and broadcast."""

    def result_dtype(self, dtype: DType) -> DType:
        return dtype

    def infer(self, first: TensorSpec, *others: TensorSpec) -> TensorSpec:
        self.require_same_dtype(first, *others)
        self.require_kind(first, self.kinds)
        shape = first.shape
        for other in others:
            shape = broadcast_dims(shape, other.shape)
        return TensorSpec(self.result_dtype(first.dtype), shape)


class GradientOp(Op):
    """The gradient of a function of one input, as one op on two tensors of one shape."""

    def infer(self, first: TensorSpec, second: TensorSpec) -> TensorSpec:
        self.require_same_dtype(first, second)
        self.require_kind(first, self.kinds)
        return TensorSpec(first.dtype, merge_dims(first.shape, second.shape))


def define_elementwise(op_type: str, kinds: str, lower: Callable[..., Any], doc: str, **members: Any) -> None:
    """Register an elementwise op. `lower` takes and returns IR values."""
    register_op(op_type, kinds=kinds, lower=lower, __doc__=doc, **members)(Elementwise)


def unary_function(op_type: str, doc: str) -> UnaryFunction:
    """The function that builds an op of one input."""

    def function(x: Any, name: str | None = None) -> Tensor:
        return apply_op(op_type, [x], name)

    function.__doc__ = doc
    return function


def binary_function(op_type: str, doc: str, default_name: str | None = None) -> BinaryFunction:
    """The function that builds an op of two inputs. A number or an array takes the dtype of the other input."""

    def function(x: Any, y: Any, name: str | None = None) -> Tensor:
        inputs = (x, y) if type(x) is type(y) is Tensor else convert_matching(x, y)
        return apply_op(op_type, inputs, name or default_name)

    function.__doc__ = doc
    return function


def unary_op(op_type: str, kinds: str, lower: Callable[..., Any], doc: str, **members: Any) -> UnaryFunction:
    """Register an elementwise op of one input, and return its function."""
    define_elementwise(op_type, kinds, lower, doc, **members)
    return unary_function(op_type, doc)


def binary_op(op_type: str, kinds: str, lower: Callable[..., Any], doc: str, **members: Any) -> BinaryFunction:
    """Register an elementwise op of two inputs, and return its function."""
    define_elementwise(op_type, kinds, lower, doc, **{"input_names": ("x", "y"), **members})
    return binary_function(op_type, doc)


def gradient_op(
    forward_type: str, kinds: str, lower: Callable[..., Any], input_names: tuple[str, str] = ("y", "dy")
) -> BinaryFunction:
    """Register the op that is the gradient of `forward_type`, and return its function."""
    op_type, doc = f"{forward_type}Grad", f"The gradient of {forward_type}."
    register_op(op_type, kinds=kinds, lower=lower, input_names=input_names, __doc__=doc)(GradientOp)
    return binary_function(op_type, doc)


def register_partials(op_type: str, *partials: Partial | None) -> None:
    """Register a gradient as a formula for each input. Only those needed are built, and broadcasting is undone."""

    @RegisterGradient(op_type)
    def gradient(op: Operation, grad: Tensor) -> list[Tensor | None]:
        return [
            _unstretched(partial(grad, *op.inputs, op.outputs[0]), x, op) if partial and needs_gradient(x) else None
            for partial, x in zip(partials, op.inputs, strict=True)
        ]


def _unstretched(grad: Tensor, x: Tensor, op: Operation) -> Tensor:
    stretched = not issubclass(op.definition, GradientOp) and any(may_stretch(x, other) for other in op.inputs)
    return sum_like(grad, x) if stretched else grad
