"""Lays out blocks of memory in one arena, so that blocks alive at the same time do not overlap."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from heapq import heappop, heappush
from typing import TypeVar

from codegen.sizes import round_up

Key = TypeVar("Key", bound=Hashable)
Lifetime = tuple[int, int, int]

MOST_BLOCKS_BY_SIZE = 400
"""Placing the largest blocks first is usually tighter than placing them in time order, but it is quadratic."""


def plan_arena(lifetimes: Mapping[Key, Lifetime], alignment: int) -> tuple[dict[Key, int], int]:
    """Each block's offset, and the arena's size. A lifetime is `(first, last, nbytes)`, and includes both times."""
    blocks = [(first, last, round_up(nbytes, alignment)) for first, last, nbytes in lifetimes.values()]
    layouts = [_in_time_order(blocks)]
    if len(blocks) <= MOST_BLOCKS_BY_SIZE:
        layouts.append(_largest_first(blocks))

    def size(offsets: list[int]) -> int:
        return max((offset + block[2] for offset, block in zip(offsets, blocks, strict=True)), default=0)

    best = min(layouts, key=size)
    return dict(zip(lifetimes, best, strict=True)), size(best)


def first_and_last_uses(uses: Iterable[Iterable[Key]]) -> dict[Key, tuple[int, int]]:
    """`uses` has the keys that are used at each time."""
    times: dict[Key, tuple[int, int]] = {}
    for time, keys in enumerate(uses):
        for key in keys:
            times[key] = (times[key][0] if key in times else time, time)
    return times


def across_loops(lifetimes: Mapping[Key, Lifetime], loops: Iterable[range]) -> dict[Key, Lifetime]:
    """A block that is used both inside a loop and outside it lives through all of that loop."""
    around: dict[int, list[range]] = defaultdict(list)
    for loop in loops:
        for time in loop:
            around[time].append(loop)
    return {
        key: (
            min([first, *(loop.start for loop in around.get(first, ()) if last not in loop)]),
            max([last, *(loop[-1] for loop in around.get(last, ()) if first not in loop)]),
            nbytes,
        )
        for key, (first, last, nbytes) in lifetimes.items()
    }


def _largest_first(blocks: list[Lifetime]) -> list[int]:
    offsets = [0] * len(blocks)
    placed: list[tuple[int, int, int, int]] = []
    for index in sorted(range(len(blocks)), key=lambda i: (-blocks[i][2], blocks[i][0])):
        first, last, size = blocks[index]
        offset = 0
        for start, end, other_first, other_last in placed:
            if start >= offset + size:
                break
            if end > offset and other_first <= last and first <= other_last:
                offset = end
        offsets[index] = offset
        insort(placed, (offset, offset + size, first, last))
    return offsets


def _in_time_order(blocks: list[Lifetime]) -> list[int]:
    offsets = [0] * len(blocks)
    heap = _Heap()
    alive: list[tuple[int, int, int]] = []
    for index in sorted(range(len(blocks)), key=lambda i: (blocks[i][0], -blocks[i][1])):
        first, last, size = blocks[index]
        while alive and alive[0][0] < first:
            heap.release(*heappop(alive)[1:])
        if size:
            offsets[index] = heap.take(size)
            heappush(alive, (last, offsets[index], offsets[index] + size))
    return offsets


class _Heap:
    """A best-fit allocator that joins neighbouring gaps. All memory from `top` on is free."""

    def __init__(self) -> None:
        self.top = 0
        self.gaps: list[tuple[int, int]] = []
        """Sorted `(size, start)` pairs."""
        self.end_of: dict[int, int] = {}
        self.start_of: dict[int, int] = {}

    def take(self, size: int) -> int:
        place = bisect_left(self.gaps, (size, 0))
        if place == len(self.gaps):
            self.top += size
            return self.top - size
        start = self.gaps[place][1]
        end = self._close(start)
        if start + size < end:
            self._open(start + size, end)
        return start

    def release(self, start: int, end: int) -> None:
        if end in self.end_of:
            end = self._close(end)
        if start in self.start_of:
            start = self.start_of[start]
            self._close(start)
        if end == self.top:
            self.top = start
        else:
            self._open(start, end)

    def _open(self, start: int, end: int) -> None:
        self.end_of[start], self.start_of[end] = end, start
        insort(self.gaps, (end - start, start))

    def _close(self, start: int) -> int:
        end = self.end_of.pop(start)
        del self.start_of[end], self.gaps[bisect_left(self.gaps, (end - start, start))]
        return end
