"""Finding the ops that earlier `gradients` calls made twice.

`gradients(u, x)` and `gradients(u, t)` append almost the same ops. The compiler merges those, but not the two sweeps
that a later call would send back through them with different gradients. Adding these gradients first leaves one sweep.
"""

from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np

from graphdiff.autodiff.paths import has_users_gradient
from graphdiff.graph import Operation, Tensor

_LARGEST_COMPARED = 64
"""The most elements of a constant that are compared."""


class Twins(dict[Tensor, Tensor]):
    """For each output of an op that repeats an earlier one, the earlier op's output. `distinct` are never merged."""

    def __init__(self, distinct: Collection[Tensor]) -> None:
        self._distinct = distinct
        self._seen: dict[Hashable, Operation] = {}

    def add(self, ops: Iterable[Operation]) -> None:
        """Take in more ops, in order of creation."""
        for op in ops:
            if _may_merge(op) and not any(y in self._distinct for y in op.outputs):
                attrs = tuple((name, _comparable(value)) for name, value in op.attrs.items())
                first = self._seen.setdefault((op.type, op.block, attrs, *(self.get(x, x) for x in op.inputs)), op)
                if first is not op:
                    self.update(zip(op.outputs, first.outputs, strict=True))


def _may_merge(op: Operation) -> bool:
    """The user's own ops may be fed apart, and a gradient of the user's need not be linear."""
    kind = op.definition
    is_pure = not (kind.stateful or kind.is_random or kind.updates or op.type == "ReadVariableOp")
    return op.derivative_order > 0 and is_pure and not has_users_gradient(op)


def _comparable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        elements = value if any(value.strides) else value.flat[:1]
        return (value.shape, elements.tobytes()) if elements.size <= _LARGEST_COMPARED else id(value)
    if isinstance(value, list | tuple):
        return tuple(map(_comparable, value))
    return value if isinstance(value, Hashable) else id(value)
