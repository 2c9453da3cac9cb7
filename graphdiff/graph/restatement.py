"""A cheaper way to compute some gradients. The graph keeps both ways, and a session chooses between them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from graphdiff.graph.operation import Operation, Tensor


@dataclass
class Restatement:
    gradients: set[Operation] = field(default_factory=set)
    """It pays in a run that needs any of these."""
    equals: dict[Tensor, Tensor] = field(default_factory=dict)
    """The new form of each gradient, and of each derivative that they were taken through."""
    repeats: dict[Tensor, Tensor] = field(default_factory=dict)
    """For a tensor that the user built again, the first. The new forms take the two as one."""
    inside: set[Tensor] = field(default_factory=set)
    """The tensors that the derivatives pass through."""
    places: dict[Operation, int] = field(default_factory=dict)
    """For each op of a derivative's new form, the index of the op that it stands in for."""

    def holds_with(self, fed: Collection[Tensor]) -> bool:
        """A feed could set repeats apart, or cut the network or a gradient where the two forms differ."""
        assumed = {*self.inside, *self.repeats, *self.repeats.values()}
        return not any(x in assumed or x.op.derivative_order for x in fed)

    def position(self, op: Operation) -> tuple[int, int]:
        """A key that sorts ops as they were created, but each new form before the users of the old one."""
        return self.places.get(op, op.index), op.index
