"""How a region's rows and features are dealt to blocks and threads."""

from collections import Counter
from typing import NamedTuple

from codegen.kernels import RowMap, RowRegion, Tile
from codegen.ptx.kernels.job import Card
from codegen.ptx.kernels.thread import WARP
from codegen.sizes import ceil_div, power_of_two_above, round_up

_HEIGHTS = (4, 8, 12, 20, 32, 40, 52, 64)
"""Few, so that a new batch size seldom needs new code."""
_MOST_THREADS = 256
_RESERVED_SHARED_BYTES = 1024
"""What the driver keeps for each block."""
_SPARE_SHARED_BYTES = 8192
"""Left free, so that a small region, such as a boundary's, runs beside a large one."""


class Dealing(NamedTuple):
    """Group `g` of threads has features `g + j * groups`, so that a warp's accesses to a tile are contiguous."""

    groups: int
    each: int

    @property
    def slots(self) -> int:
        """The room for a group's weights in a packed line: enough to load them as aligned runs."""
        return power_of_two_above(self.each)


class Geometry(NamedTuple):
    height: int
    """The rows of a tile: a multiple of 4."""
    thread_rows: int
    thread_features: int
    """The most features that a thread computes at once."""
    threads: int
    resident_blocks: int

    @property
    def pitch(self) -> int:
        """The distance between features. An odd number of runs puts neighbouring features in different banks."""
        return self.height | 4

    @property
    def group_size(self) -> int:
        return self.height // self.thread_rows

    @property
    def groups(self) -> int:
        return self.threads // self.group_size

    def deal(self, width: int) -> Dealing:
        groups = ceil_div(width, min(self.thread_features, ceil_div(width, self.groups)))
        return Dealing(groups, ceil_div(width, groups))

    def tile_bytes(self, tile: Tile) -> int:
        return round_up(tile.width * self.pitch * tile.dtype.itemsize, 16)

    def shared_capacity(self, card: Card) -> int:
        return (card.shared_bytes - _SPARE_SHARED_BYTES) // self.resident_blocks - _RESERVED_SHARED_BYTES


def choose_geometry(region: RowRegion, card: Card) -> Geometry:
    work: Counter[int] = Counter({1: 0})
    for step in region.steps:
        if isinstance(step, RowMap):
            work[step.width] += step.width * (step.product.depth if step.product else 1)
    ((width, _),) = work.most_common(1)
    doubles = any(tile.dtype.itemsize == 8 for step in region.steps for tile in step.writes)
    thread_rows, thread_features, resident_blocks = 2, 4, 1 if doubles else 2
    groups = ceil_div(width, thread_features)
    heights = [height for height in _HEIGHTS if height // thread_rows * groups <= _MOST_THREADS] or [_HEIGHTS[0]]
    slots = card.multiprocessors * resident_blocks
    turns = ceil_div(region.rows, slots * heights[-1])
    height = next(height for height in heights if height * slots * turns >= region.rows)
    threads = min(max(ceil_div(height // thread_rows * groups, WARP), 4) * WARP, _MOST_THREADS)
    return Geometry(height, thread_rows, thread_features, threads, resident_blocks)
