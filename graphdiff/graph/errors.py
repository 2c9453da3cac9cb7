"""The exceptions of a run, and the wording that all errors about an op share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphdiff.graph.shapes import format_dims

if TYPE_CHECKING:
    from graphdiff.graph.definition import TensorSpec
    from graphdiff.graph.operation import Operation

_LISTED_INPUTS = 8


def describe_failure(op: Operation, reason: str, specs: Sequence[TensorSpec] | None = None) -> str:
    """The op, the reason, its inputs and the user's line. Later lines of `reason` are hints, and go last."""
    first, *hints = reason.split("\n")
    lines = [f"{op.type} '{op.name}': {first.removesuffix('.')}."]
    names = op.definition.input_names
    for index, tensor in enumerate(op.inputs[:_LISTED_INPUTS]):
        spec = tensor.spec if specs is None else specs[index]
        label = names[index] if len(names) == len(op.inputs) else f"input {index}"
        lines.append(f"{label}: '{tensor.name}'  {spec.dtype.name} {format_dims(spec.shape)}")
    if len(op.inputs) > _LISTED_INPUTS:
        lines.append(f"and {len(op.inputs) - _LISTED_INPUTS} more inputs")
    if op.forward_op is not None:
        lines.append(f"part of the gradient of {op.forward_op.type} '{op.forward_op.name}'")
    return "\n  ".join([*lines, f"created at {op.source}", *hints])


class OpError(Exception):
    """A run failed, and changed no variable. `op` is the op at fault, if there is one."""

    error_code = 2

    def __init__(self, node_def: Any, op: Operation | None, message: str) -> None:
        super().__init__(node_def, op, message)
        self.node_def, self.op, self.message = node_def, op, message

    @classmethod
    def at(cls, op: Operation, reason: str, specs: Sequence[TensorSpec] | None = None) -> OpError:
        """The error for `op`, with its inputs and the line that built it."""
        return cls(None, op, describe_failure(op, reason, specs))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None, None, self.message)  # A graph cannot cross to another process.

    def __str__(self) -> str:
        return self.message


class UnknownError(OpError):
    """A Python function that a run called raised an exception that no other error stands for."""


class InvalidArgumentError(OpError):
    """An op was given a value or a shape that it cannot take, or a placeholder was not fed."""

    error_code = 3


class NotFoundError(OpError):
    """Something that was asked for by name does not exist."""

    error_code = 5


class AlreadyExistsError(OpError):
    """A file is in the way."""

    error_code = 6


class PermissionDeniedError(OpError):
    """A file may not be read or written."""

    error_code = 7


class ResourceExhaustedError(OpError):
    """The device has too little memory, or the disk too little room. The session is still usable."""

    error_code = 8


class FailedPreconditionError(OpError):
    """A variable was read before it was initialised."""

    error_code = 9


class OutOfRangeError(OpError):
    """Input was read past its end."""

    error_code = 11


class UnimplementedError(OpError):
    """A file holds something that graphdiff cannot represent."""

    error_code = 12


class DataLossError(OpError):
    """A file is damaged."""

    error_code = 15
