"""From a row region to tasks."""

import math
from collections.abc import Sequence

from codegen.cpu.host import Host
from codegen.cpu.nests.costs import PARALLEL_CYCLES, body_cycles
from codegen.cpu.products.routines import round_up
from codegen.cpu.routines import ceil_div
from codegen.cpu.rows.accumulators import Accumulator, close_call, open_call
from codegen.cpu.rows.chunks import cut_chunks
from codegen.cpu.rows.driver import SUM_VECTORS, add_partial_sums, run_tiles
from codegen.cpu.rows.layout import choose_accumulators, choose_tiling, place_tiles
from codegen.cpu.rows.maps import map_calls, reduce_call, worth_fusing
from codegen.cpu.rows.steps import Call, Tiling
from codegen.cpu.rows.sums import sum_calls
from codegen.cpu.task import Address, Argument, Task
from codegen.kernels import Buffer, RowMap, RowReduce, RowRegion, RowStep, Span, Tuning

ACCUMULATOR_CYCLES = 6
"""To zero one vector of an accumulator, and to add its lanes up."""
PARTIAL_BYTES_PER_CYCLE = 4
"""At which a partial sum is written, and read by another core."""
PIECE = 1024
"""How many elements of a target one chunk adds up."""


def tuning(host: Host) -> Tuning:
    """What the passes should know about this back end."""
    # Every tile reads all the weights, which stays cheap while one matrix is about the size of L2. Every chunk has its
    # own copy of their gradients, which only a large batch repays.
    return Tuning(widest_row_product=max(512, math.isqrt(host.l2_bytes // 4)), widest_product_of_few_rows=128)


def emit_region(region: RowRegion, host: Host) -> list[Task]:
    accumulators, accumulator_bytes = choose_accumulators(region, host)
    vector_cycles = sum(map(_cycles, region.steps))
    tiling = choose_tiling(region, accumulator_bytes, vector_cycles, host)
    fused = worth_fusing(region.steps, host)
    calls = [call for step in region.steps for call in _calls(tiling, step, accumulators, step in fused)]
    offsets, tile_bytes = place_tiles(calls, tiling)
    bounds = _chunk_bounds(region, tiling, accumulator_bytes, tiling.vectors * vector_cycles)
    chunks = len(bounds) - 1
    closing, adding = _finish_sums(tiling, accumulators, chunks)

    def resolve(word: Argument | Span) -> Argument:
        if isinstance(word, Span):
            return accumulator_bytes + offsets[word.tile] + word.start * tiling.rows * word.tile.dtype.itemsize
        return word

    arguments: list[Argument] = [tiling.rows, chunks, *bounds]
    for part in ([open_call(host, accumulator_bytes)] if accumulators else [], calls, closing):
        words = [word for call in part for word in (call.routine, len(call.arguments) + 2, *call.arguments)]
        arguments += [len(words) + 1, *map(resolve, words)]
    return [Task(run_tiles(host), arguments, chunks, chunks > 1, accumulator_bytes + tile_bytes), *adding]


def _calls(tiling: Tiling, step: RowStep, accumulators: dict[Buffer, Accumulator], fused: bool) -> Sequence[Call]:
    if isinstance(step, RowMap):
        return map_calls(tiling, step, fused)
    if isinstance(step, RowReduce):
        return [reduce_call(tiling, step)]
    return sum_calls(tiling, step, accumulators[step.target])


def _chunk_bounds(region: RowRegion, tiling: Tiling, accumulator_bytes: int, tile_cycles: float) -> list[int]:
    """In rows."""
    host, partial_bytes = tiling.host, sum(target.nbytes for target in region.sums)
    chunk_cycles = accumulator_bytes / host.vector_bytes * ACCUMULATOR_CYCLES + partial_bytes / PARTIAL_BYTES_PER_CYCLE
    bounds = cut_chunks(ceil_div(region.rows, tiling.rows), tile_cycles, chunk_cycles, partial_bytes, host.cores)
    return [min(bound * tiling.rows, region.rows) for bound in bounds]


def _cycles(step: RowStep) -> float:
    """Roughly, for one vector of rows."""
    if isinstance(step, RowMap):
        return step.width * (2 + body_cycles(step.body) + (step.product.depth if step.product else 0))
    return step.width if isinstance(step, RowReduce) else step.height * step.width * len(step.terms)


def _finish_sums(tiling: Tiling, accumulators: dict[Buffer, Accumulator], chunks: int) -> tuple[list[Call], list[Task]]:
    """The steps that write a chunk's partial sums, and the tasks that add those in order."""
    closing, adding = [], []
    for dtype in dict.fromkeys(target.dtype for target in accumulators):
        targets = [target for target in accumulators if target.dtype == dtype]
        sizes = [round_up(target.size, SUM_VECTORS * tiling.lanes(dtype)) for target in targets]
        stride, start = sum(sizes), 0
        partial = Buffer("temporary", dtype, chunks * stride)
        pieces: list[Argument] = []
        for target, size in zip(targets, sizes, strict=True):
            closing.append(close_call(tiling.host, accumulators[target], Address(partial, start), stride))
            for first in range(0, target.size, PIECE):
                pieces += [Address(target, first), Address(partial, start + first), min(PIECE, target.size - first)]
            start += size
        routine = add_partial_sums(tiling.host, dtype)
        parallel = partial.nbytes / PARTIAL_BYTES_PER_CYCLE > PARALLEL_CYCLES
        adding.append(Task(routine, [chunks, stride, *pieces], len(pieces) // 3, parallel))
    return closing, adding
