"""Finding the ops that earlier `gradients` calls made twice.

`gradients(u, x)` and `gradients(u, t)` append almost the same ops. The compiler merges those, but not the two sweeps
that a later call would send back through them with different gradients. Adding these gradients first leaves one sweep.
"""

from collections.abc import Collection, Hashable, Iterable

from graphdiff.autodiff.paths import has_users_gradient
from graphdiff.graph import Operation, Tensor
from graphdiff.graph.comparable import comparable_attrs


class Twins(dict[Tensor, Tensor]):
    """For each output of an op that repeats an earlier one, the earlier op's output. `distinct` are never merged."""

    def __init__(self, distinct: Collection[Tensor]) -> None:
        self._distinct = distinct
        self._seen: dict[Hashable, Operation] = {}

    def add(self, ops: Iterable[Operation]) -> None:
        """Take in more ops, in order of creation."""
        for op in ops:
            if _may_merge(op) and not any(y in self._distinct for y in op.outputs):
                attrs = comparable_attrs(op)
                first = self._seen.setdefault((op.type, op.block, attrs, *(self.get(x, x) for x in op.inputs)), op)
                if first is not op:
                    self.update(zip(op.outputs, first.outputs, strict=True))


def _may_merge(op: Operation) -> bool:
    """The user's own ops may be fed apart, and a gradient of the user's need not be linear."""
    kind = op.definition
    is_pure = not (kind.stateful or kind.is_random or kind.updates or op.type == "ReadVariableOp")
    return op.derivative_order > 0 and is_pure and not has_users_gradient(op)
