"""Tensors that were built again in a cheaper way. The graph keeps both forms, since it only grows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphdiff.graph.operation import Operation, Tensor


@dataclass
class Restatement:
    equals: dict[Tensor, Tensor] = field(default_factory=dict)
    """The new form of each tensor."""
    places: dict[Operation, int] = field(default_factory=dict)
    """For each op of a new form, the index of the first op that it stands in for."""

    def position(self, op: Operation) -> tuple[int, int]:
        """A key that sorts ops as they were created, but each new form before the users of the old one."""
        return self.places.get(op, op.index), op.index
