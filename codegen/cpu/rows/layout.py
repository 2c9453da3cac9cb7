"""Chooses how a region uses the cache: how many rows a tile has, and what kind of accumulator each sum gets."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.routines import CACHE_LINE
from codegen.cpu.rows.accumulators import Accumulator
from codegen.cpu.rows.steps import Call, Tiling
from codegen.kernels import Buffer, RowMap, RowRegion, RowSum, Span, Tile
from codegen.llvm.builder import F32, F64
from codegen.passes.memory import first_and_last_uses, plan_arena
from codegen.sizes import round_up

FEATURE_BYTES = 256
"""In one feature of the tallest tile. Beyond this, the fixed cost of a step no longer shows."""
HEAVY_TILE_CYCLES = 300_000
"""A lighter tile is not shortened for a small batch, since tiles of another height need code of their own."""
NEAR_VISIT_CYCLES, FAR_VISIT_CYCLES = 1.5, 6
"""To update one vector of an accumulator that stays in L2, and one that does not."""
ROWS_PER_VISIT = 256
"""Typical of all the terms of one tile. It is a constant so that like layers share their code."""
JOIN_CYCLES, TRANSPOSE_CYCLES = 2, 3
"""To rearrange one vector."""


def choose_accumulators(region: RowRegion, host: Host) -> tuple[dict[Buffer, Accumulator], int]:
    """Each target's accumulator, and the bytes that they take at the start of the scratch."""
    shapes: dict[Buffer, set[tuple[int, int]]] = defaultdict(set)
    for step in region.steps:
        if isinstance(step, RowSum):
            shapes[step.target].add((step.height, step.width))
    elements = sum(target.size for target in shapes)

    accumulators, offset = {}, 0
    for target, ((height, width), *others) in shapes.items():
        lanes = host.lanes(target.dtype)
        kinds = [
            Accumulator(target.dtype, height, width, lanes, n, offset) for n in (lanes, 16 // target.dtype.itemsize, 1)
        ]
        fitting = kinds[:1] if others else [kind for kind in kinds if kind.features <= width]
        accumulators[target] = min(fitting, key=lambda kind: _relative_cost(kind, elements, host))
        offset += round_up(accumulators[target].nbytes, CACHE_LINE)
    return accumulators, offset


def _relative_cost(kind: Accumulator, elements: int, host: Host) -> float:
    """Of adding into it, where the bare multiply-adds cost 1. All of the region's sums have this many `elements`."""
    crowded = elements * kind.copies * kind.dtype.itemsize > host.l2_bytes // 4
    visits = (FAR_VISIT_CYCLES if crowded else NEAR_VISIT_CYCLES) * kind.copies / ROWS_PER_VISIT
    rearranging = 0 if kind.features == 1 else JOIN_CYCLES if kind.copies > 1 else TRANSPOSE_CYCLES
    return kind.line_vectors * kind.features / kind.width * (1 + visits + rearranging / kind.height)


def choose_tiling(region: RowRegion, accumulator_bytes: int, vector_cycles: float, host: Host) -> Tiling:
    """The tallest tile, or half of it if that overflows L2. A batch of one heavy tile gets shorter ones."""
    lifetimes = first_and_last_uses([*step.reads, *step.writes] for step in region.steps)
    changes, weights = [0] * (len(region.steps) + 1), Counter[np.dtype]({F32: 0, F64: 0})
    for tile, (first, last) in lifetimes.items():
        changes[first] += tile.width * tile.dtype.itemsize
        changes[last + 1] -= tile.width * tile.dtype.itemsize
        if tile.dtype in weights:
            weights[tile.dtype] += tile.width
    row_bytes, lanes = max(accumulate(changes)), host.lanes(max(weights, key=weights.__getitem__))
    vectors = FEATURE_BYTES // host.vector_bytes
    # Weights that crowd the cache by themselves are best read for as many rows as possible.
    products = (step.width * step.product.depth for step in region.steps if isinstance(step, RowMap) and step.product)
    heaviest = max(products, default=0) * host.vector_bytes // lanes
    if vectors * lanes * row_bytes + accumulator_bytes > host.l2_bytes >= 2 * heaviest:
        vectors //= 2
    while vectors > 2 and region.rows <= vectors * lanes and vectors * vector_cycles > HEAVY_TILE_CYCLES:
        vectors //= 2
    return Tiling(host, vectors * lanes, vectors)


def place_tiles(calls: Sequence[Call], tiling: Tiling) -> tuple[dict[Tile, int], int]:
    """Each tile's offset in bytes, and the bytes that they take together."""
    lifetimes = first_and_last_uses([word.tile for word in call.arguments if isinstance(word, Span)] for call in calls)

    def nbytes(tile: Tile) -> int:
        # An odd number of lines keeps the tiles that one step walks in different sets of the cache.
        return round_up(tile.width * tile.dtype.itemsize * tiling.rows, CACHE_LINE) | CACHE_LINE

    return plan_arena({tile: (*times, nbytes(tile)) for tile, times in lifetimes.items()}, CACHE_LINE)
