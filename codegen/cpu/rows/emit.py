"""From a row region to tasks."""

import math
from collections.abc import Sequence
from itertools import accumulate

from codegen.cpu.host import Host
from codegen.cpu.nests.costs import PARALLEL_CYCLES, body_cycles
from codegen.cpu.rows.accumulators import Accumulator, close_call, open_call
from codegen.cpu.rows.chunks import cut_chunks, cut_passes
from codegen.cpu.rows.driver import SUM_VECTORS, add_partial_sums, run_tiles
from codegen.cpu.rows.layout import choose_accumulators, choose_tiling, place_tiles
from codegen.cpu.rows.maps import map_calls, reduce_call, worth_fusing
from codegen.cpu.rows.steps import Call, Tiling
from codegen.cpu.rows.sums import sum_calls
from codegen.cpu.task import Address, Argument, Task
from codegen.kernels import Buffer, RowMap, RowReduce, RowRegion, RowStep, Span, Tuning
from codegen.sizes import ceil_div, round_up

ACCUMULATOR_CYCLES = 6
"""To zero one vector of an accumulator, and to add its lanes up."""
PARTIAL_BYTES_PER_CYCLE = 4
"""At which a partial sum is written, and read by another core."""
PIECE = 1024
"""How many elements of a target one chunk adds up."""


def tuning(host: Host) -> Tuning:
    """What the passes should know about this back end."""
    return Tuning(
        # With weights packed ahead, a product of 32 rows is at full speed in a loop, and its result stays in the cache.
        most_rows_hoisted=31,
        # Every tile reads all the weights, which stays cheap while one matrix is about the size of L2.
        widest_row_product=max(512, math.isqrt(host.l2_bytes // 4)),
        # Every chunk has its own copy of the weights' gradients, which only a large batch repays.
        widest_product_of_few_rows=128,
    )


def emit_region(region: RowRegion, host: Host) -> list[Task]:
    accumulators, accumulator_bytes = choose_accumulators(region, host)
    vector_cycles = sum(map(_cycles, region.steps))
    tiling = choose_tiling(region, accumulator_bytes, vector_cycles, host)
    fused = worth_fusing(region.steps, host)
    calls = [call for step in region.steps for call in _calls(tiling, step, accumulators, step in fused)]
    offsets, tile_bytes = place_tiles(calls, tiling)
    passes = _chunk_bounds(region, tiling, accumulator_bytes, tiling.vectors * vector_cycles)
    counts = [len(bounds) - 1 for bounds in passes]
    closing, adding = _finish_sums(tiling, accumulators, counts)

    def resolve(word: Argument | Span) -> Argument:
        if isinstance(word, Span):
            return accumulator_bytes + offsets[word.tile] + word.start * tiling.rows * word.tile.dtype.itemsize
        return word

    steps: list[Argument] = []
    for part in ([open_call(host, accumulator_bytes)] if accumulators else [], calls, closing):
        words = [word for call in part for word in (call.routine, len(call.arguments) + 2, *call.arguments)]
        steps += [len(words) + 1, *map(resolve, words)]
    tasks, scratch_bytes = [], accumulator_bytes + tile_bytes
    for bounds, chunks, sums in zip(passes, counts, adding, strict=True):
        tasks += [
            Task(run_tiles(host), [tiling.rows, chunks, *bounds, *steps], chunks, chunks > 1, scratch_bytes),
            *sums,
        ]
    return tasks


def _calls(tiling: Tiling, step: RowStep, accumulators: dict[Buffer, Accumulator], fused: bool) -> Sequence[Call]:
    if isinstance(step, RowMap):
        return map_calls(tiling, step, fused)
    if isinstance(step, RowReduce):
        return [reduce_call(tiling, step)]
    return sum_calls(tiling, step, accumulators[step.target])


def _chunk_bounds(region: RowRegion, tiling: Tiling, accumulator_bytes: int, tile_cycles: float) -> list[list[int]]:
    """In rows, for each pass."""
    host, partial_bytes = tiling.host, sum(target.nbytes for target in region.sums)
    chunk_cycles = accumulator_bytes / host.vector_bytes * ACCUMULATOR_CYCLES + partial_bytes / PARTIAL_BYTES_PER_CYCLE
    passes = []
    for tiles in cut_passes(ceil_div(region.rows, tiling.rows), tile_cycles, partial_bytes):
        bounds = cut_chunks(len(tiles), tile_cycles, chunk_cycles, partial_bytes, host.cores)
        passes.append([min((tiles.start + bound) * tiling.rows, region.rows) for bound in bounds])
    return passes


def _cycles(step: RowStep) -> float:
    """Roughly, for one vector of rows."""
    if isinstance(step, RowMap):
        return step.width * (2 + body_cycles(step.body) + (step.product.depth if step.product else 0))
    return step.width if isinstance(step, RowReduce) else step.height * step.width * len(step.terms)


def _finish_sums(
    tiling: Tiling, accumulators: dict[Buffer, Accumulator], counts: list[int]
) -> tuple[list[Call], list[list[Task]]]:
    """The steps that write a chunk's partial sums, and for each pass the tasks that add its `counts` of those in order.

    With several passes, one more partial sum comes first, which carries the total from each to the next.
    """
    closing: list[Call] = []
    adding: list[list[Task]] = [[] for _ in counts]
    carries = int(len(counts) > 1)
    for dtype in dict.fromkeys(target.dtype for target in accumulators):
        targets = [target for target in accumulators if target.dtype == dtype]
        *starts, stride = accumulate((round_up(x.size, SUM_VECTORS * tiling.lanes(dtype)) for x in targets), initial=0)
        places = dict(zip(targets, starts, strict=True))
        partial = Buffer("temporary", dtype, (carries + max(counts)) * stride)
        for target, start in places.items():
            closing.append(
                close_call(tiling.host, accumulators[target], Address(partial, carries * stride + start), stride)
            )
        pieces = [(x, start, first) for x, start in places.items() for first in range(0, x.size, PIECE)]
        parallel = partial.nbytes / PARTIAL_BYTES_PER_CYCLE > PARALLEL_CYCLES
        for number, chunks in enumerate(counts):
            skipped = 0 if number else carries
            words: list[Argument] = [carries + chunks - skipped, stride]
            for target, start, first in pieces:
                total = Address(target, first) if number == len(counts) - 1 else Address(partial, start + first)
                words += [total, Address(partial, skipped * stride + start + first), min(PIECE, target.size - first)]
            adding[number].append(Task(add_partial_sums(tiling.host, dtype), words, len(pieces), parallel))
    return closing, adding
