"""The gradient function of each type of op."""

from collections.abc import Callable
from typing import Any, TypeVar

from graphdiff.graph.operation import Operation

GradientFunction = Callable[..., Any]
Function = TypeVar("Function", bound=GradientFunction | None)

GRADIENTS: dict[str, GradientFunction | None] = {}
"""`None` marks a type that is not differentiable."""


class RegisterGradient:
    """Decorates `function(op, *output_gradients)`, which returns a gradient or `None` for each of the op's inputs."""

    def __init__(self, op_type: str) -> None:
        if not isinstance(op_type, str):
            raise TypeError(f"op_type must be a string, not {op_type!r}")
        self._op_type = op_type

    def __call__(self, function: Function) -> Function:
        if self._op_type in GRADIENTS:
            raise KeyError(f"a gradient is already registered for {self._op_type!r}")
        GRADIENTS[self._op_type] = function
        return function


def NotDifferentiable(op_type: str) -> None:
    """Declare that no gradient flows through ops of this type."""
    RegisterGradient(op_type)(None)


def get_gradient_function(op: Operation) -> GradientFunction | None:
    """The op's gradient function, or `None` if it is not differentiable. Raises `LookupError` if none is declared."""
    if not op.inputs:
        return None
    if op.gradient_type not in GRADIENTS:
        raise LookupError(f"no gradient is registered as {op.gradient_type!r}, for {op}\n  created at {op.source}")
    return GRADIENTS[op.gradient_type]


NotDifferentiable("Const")
