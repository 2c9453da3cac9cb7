"""Where a region's tiles and weights live, and when its threads must meet.

A region needs several times the shared memory that a block has. Its steps are cut into phases, with a barrier between
each two. What threads exchange in a phase is in shared memory then; the room left over keeps the values that are
wanted again soonest; the rest wait in global memory and are copied back one phase ahead of their use.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from codegen.kernels import Access, RowMap, RowReduce, RowStep, Span, Tile
from codegen.passes.memory import plan_arena


class Weights(NamedTuple):
    access: Access
    depth: int
    width: int

    @staticmethod
    def of(step: RowMap) -> "Weights":
        assert step.product
        return Weights(step.product.weights, step.product.depth, step.width)


Item = Tile | Weights
Ownership = tuple[int, int] | None
"""Two steps with equal ownership of a tile give each element to the same thread. None: threads read each other's."""


def _ownership(step: RowMap, span: Span) -> Ownership:
    return (step.width, span.start) if span.stride == 1 or step.width == 1 else None


def _reads(step: RowStep) -> Iterator[tuple[Item, Ownership]]:
    if not isinstance(step, RowMap):
        yield from ((tile, None) for tile in step.reads)
        return
    if step.product:
        yield step.product.source.tile, None
        yield Weights.of(step), None
    yield from ((span.tile, _ownership(step, span)) for span in step.loads if isinstance(span, Span))


def _writes(step: RowStep) -> Iterator[tuple[Tile, Ownership]]:
    if isinstance(step, RowReduce):
        yield step.target.tile, (1, step.target.start)
    elif isinstance(step, RowMap):
        yield from ((span.tile, _ownership(step, span)) for span in step.stores if isinstance(span, Span))


def split_phases(steps: Sequence[RowStep]) -> list[list[RowStep]]:
    """In a phase, no thread reads what another wrote. The first is empty: it only fetches weights."""
    phases: list[list[RowStep]] = [[], []]
    written: dict[Item, set[Ownership]] = defaultdict(set)
    for step in steps:
        if any(item in written and (owner is None or written[item] != {owner}) for item, owner in _reads(step)):
            phases.append([])
            written.clear()
        phases[-1].append(step)
        for tile, owner in _writes(step):
            written[tile].add(owner)
    return phases


@dataclass(eq=False)
class Stay:
    """A run of phases that an item spends in shared memory."""

    item: Item
    first: int
    last: int
    fetched: bool
    """Whether it is copied in during the first phase, and so is not there until the second."""
    offset: int = 0

    def serves(self, phase: int) -> bool:
        return self.first + self.fetched <= phase <= self.last


@dataclass
class Residency:
    stays: dict[Item, list[Stay]]
    homes: dict[Item, int]
    """The offset in a block's global scratch of each tile that is ever read from there."""
    shared_bytes: int
    scratch_bytes: int

    def shared_offset(self, item: Item, phase: int) -> int | None:
        return next((stay.offset for stay in self.stays[item] if stay.serves(phase)), None)


@dataclass
class _Life:
    written: list[int] = field(default_factory=list)
    used: list[int] = field(default_factory=list)
    exchanged: list[int] = field(default_factory=list)

    def cover(self, first: int, last: int) -> tuple[int, int]:
        """Widen a stay that touches the phases in which the item is written, to hold them all."""
        if self.written and first <= self.written[-1]:
            return self.written[0], max(last, self.written[-1])
        return first, last


def plan_residency(phases: Sequence[Sequence[RowStep]], nbytes: Mapping[Item, int], capacity: int) -> Residency:
    lives: dict[Item, _Life] = defaultdict(_Life)
    for phase, steps in enumerate(phases):
        for step in steps:
            for item, owner in _reads(step):
                lives[item].used.append(phase)
                if owner is None:
                    lives[item].exchanged.append(phase)
            for tile, _ in _writes(step):
                lives[tile].used.append(phase)
                lives[tile].written.append(phase)

    budget = capacity
    while True:
        stays = _choose_stays(lives, nbytes, budget, len(phases))
        spans = {stay: (stay.first, stay.last, nbytes[item]) for item in stays for stay in stays[item]}
        offsets, shared_bytes = plan_arena(spans, 16)
        if shared_bytes <= capacity:
            break
        budget -= max((shared_bytes - capacity) // 2, capacity // 50)  # The layout left holes.
    for stay, offset in offsets.items():
        stay.offset = offset

    def needs_home(item: Item, life: _Life) -> bool:
        return not any(stay.serves(life.used[0]) and stay.serves(life.used[-1]) for stay in stays[item])

    spilled = {
        item: (life.used[0], life.used[-1], nbytes[item])
        for item, life in lives.items()
        if life.written and needs_home(item, life)
    }
    homes, scratch_bytes = plan_arena(spilled, 32)
    return Residency(stays, homes, shared_bytes, scratch_bytes)


def _choose_stays(
    lives: Mapping[Item, _Life], nbytes: Mapping[Item, int], budget: int, phase_count: int
) -> dict[Item, list[Stay]]:
    exchanges = [(item, *life.cover(p - 1, p)) for item, life in lives.items() for p in dict.fromkeys(life.exchanged)]
    waits = [(item, *life.cover(*pair)) for item, life in lives.items() for pair in dict.fromkeys(pairwise(life.used))]
    waits.sort(key=lambda wait: wait[2] - wait[1])

    occupied = np.zeros(phase_count, np.int64)
    granted: dict[Item, list[tuple[int, int]]] = {item: [] for item in lives}
    for item, first, last in exchanges + waits:
        extra = np.full(last + 1 - first, nbytes[item])
        for start, end in granted[item]:
            extra[max(start - first, 0) : max(end + 1 - first, 0)] = 0
        if (occupied[first : last + 1] + extra).max() <= budget:
            occupied[first : last + 1] += extra
            granted[item].append((first, last))

    stays: dict[Item, list[Stay]] = {item: [] for item in lives}
    for item, ranges in granted.items():
        for first, last in sorted(ranges):
            if stays[item] and first <= stays[item][-1].last + 1:
                stays[item][-1].last = max(stays[item][-1].last, last)
            else:
                stays[item].append(Stay(item, first, last, fetched=lives[item].written[:1] != [first]))
    return stays
