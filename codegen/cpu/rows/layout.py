"""Chooses how a region uses the cache: how many rows a tile has, and what kind of accumulator each sum gets."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.routines import CACHE_LINE, round_up
from codegen.cpu.rows.steps import Call, Tiling
from codegen.cpu.rows.sums import Accumulator
from codegen.kernels import Buffer, RowRegion, RowSum, Span, Tile
from codegen.passes.memory import plan_arena

FEWEST_VECTORS, MOST_VECTORS = 2, 4
"""In one feature of a tile."""


def choose_accumulators(region: RowRegion, host: Host) -> tuple[dict[Buffer, Accumulator], int]:
    """Each target's accumulator, and the bytes that they take at the start of the scratch."""
    shapes: dict[Buffer, set[tuple[int, int]]] = defaultdict(set)
    for step in region.steps:
        if isinstance(step, RowSum):
            shapes[step.target].add((step.height, step.width))
    crowded = sum(target.size for target in shapes) * host.vector_bytes > host.l2_bytes // 2

    accumulators, offset = {}, 0
    for target, ((height, width), *others) in shapes.items():
        lanes = host.lanes(target.dtype)
        by_lane = not crowded or bool(others) or width < 2 * lanes or height < 8
        accumulators[target] = accumulator = Accumulator(target.dtype, height, width, by_lane, offset)
        offset += round_up(accumulator.size(lanes) * target.dtype.itemsize, CACHE_LINE)
    return accumulators, offset


def choose_tiling(region: RowRegion, accumulator_bytes: int, host: Host) -> Tiling:
    """The tallest tile that fits L2, since each step has a fixed cost. The number of rows has no say."""
    lifetimes = _lifetimes([*step.reads, *step.writes] for step in region.steps)
    changes, weights = [0] * (len(region.steps) + 1), {np.dtype("float32"): 0, np.dtype("float64"): 0}
    for tile, (first, last) in lifetimes.items():
        changes[first] += tile.width * tile.dtype.itemsize
        changes[last + 1] -= tile.width * tile.dtype.itemsize
        if tile.dtype in weights:
            weights[tile.dtype] += tile.width
    row_bytes, lanes = max(accumulate(changes)), host.lanes(max(weights, key=weights.__getitem__))
    vectors = MOST_VECTORS
    while vectors > FEWEST_VECTORS and vectors * lanes * row_bytes + accumulator_bytes > host.l2_bytes:
        vectors //= 2
    return Tiling(host, vectors * lanes)


def place_tiles(calls: Sequence[Call], tiling: Tiling) -> tuple[dict[Tile, int], int]:
    """Each tile's offset in bytes, and the bytes that they take together."""
    lifetimes = _lifetimes([word.tile for word in call.arguments if isinstance(word, Span)] for call in calls)

    def nbytes(tile: Tile) -> int:
        # An odd number of lines keeps the tiles that one step walks in different sets of the cache.
        return round_up(tile.width * tile.dtype.itemsize * tiling.rows, CACHE_LINE) | CACHE_LINE

    return plan_arena({tile: (*times, nbytes(tile)) for tile, times in lifetimes.items()}, CACHE_LINE)


def _lifetimes(uses: Iterable[list[Tile]]) -> dict[Tile, tuple[int, int]]:
    lifetimes: dict[Tile, tuple[int, int]] = {}
    for time, tiles in enumerate(uses):
        for tile in tiles:
            lifetimes[tile] = (lifetimes.get(tile, (time,))[0], time)
    return lifetimes
