"""Finding the ops that earlier `gradients` calls made twice.

`gradients(u, x)` and `gradients(u, t)` append almost the same ops. The compiler merges those, but not the two sweeps
that a later call would send back through them with different gradients. Adding these gradients first leaves one sweep.
"""

from collections.abc import Collection, Hashable, Iterable

from graphdiff.autodiff.paths import has_users_gradient
from graphdiff.graph import Operation, Tensor
from graphdiff.graph.comparable import comparable_attrs


class Twins(dict[Tensor, Tensor]):
    """For each output of an op that repeats an earlier one, the earlier op's output. `distinct` are never merged.

    The user's own ops may be fed apart, so they are merged only `with_users_ops`.
    """

    def __init__(self, distinct: Collection[Tensor], with_users_ops: bool = False) -> None:
        self._distinct, self._with_users_ops = distinct, with_users_ops
        self._seen: dict[Hashable, Operation] = {}

    def add(self, ops: Iterable[Operation]) -> None:
        """Take in more ops, in order of creation."""
        for op in ops:
            if self._may_merge(op) and not any(y in self._distinct for y in op.outputs):
                attrs = comparable_attrs(op)
                first = self._seen.setdefault((op.type, op.block, attrs, *(self.get(x, x) for x in op.inputs)), op)
                if first is not op:
                    self.update(zip(op.outputs, first.outputs, strict=True))

    def _may_merge(self, op: Operation) -> bool:
        kind = op.definition
        # A gradient of the user's need not be linear.
        if kind.stateful or kind.is_random or kind.updates or has_users_gradient(op):
            return False
        return op.derivative_order > 0 or (self._with_users_ops and not op.control_inputs)
