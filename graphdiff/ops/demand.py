"""What a gradient function can ask of the `gradients` call that it serves."""

from collections.abc import Container, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from graphdiff.graph import Tensor

_wanted: ContextVar[Container[Tensor] | None] = ContextVar("wanted", default=None)


def needs_gradient(tensor: Tensor) -> bool:
    """Inside a gradient function: whether the gradient for this input of the op will be used."""
    wanted = _wanted.get()
    return wanted is None or tensor in wanted


@contextmanager
def wanting(tensors: Container[Tensor]) -> Iterator[None]:
    """Within the block, only `tensors` need gradients."""
    token = _wanted.set(tensors)
    try:
        yield
    finally:
        _wanted.reset(token)
