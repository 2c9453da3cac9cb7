"""From a row region to tasks."""

from collections.abc import Sequence

from codegen.cpu.host import Host
from codegen.cpu.products.routines import round_up
from codegen.cpu.routines import ceil_div
from codegen.cpu.rows.driver import SUM_VECTORS, add_partial_sums, run_tiles
from codegen.cpu.rows.layout import choose_accumulators, choose_tiling, place_tiles
from codegen.cpu.rows.maps import map_calls, reduce_call
from codegen.cpu.rows.steps import Call, Tiling
from codegen.cpu.rows.sums import Accumulator, close_call, open_call, sum_calls
from codegen.cpu.task import Address, Argument, Task
from codegen.kernels import Buffer, RowMap, RowReduce, RowRegion, RowStep, Span, Tuning

MOST_CHUNKS = 64
"""Each has its own partial sums, so this bounds a region's memory."""
ENOUGH_CHUNKS = 8
"""Beyond this many, each chunk has at least `CHUNK_ROWS`, which repay opening and closing its sums."""
CHUNK_ROWS = 128
CHUNK_OPERATIONS = 200_000
"""The least work, in operations on one element, that is worth a chunk of its own."""
PIECE = 1024
"""How many elements of a target one chunk adds up."""


def tuning(host: Host) -> Tuning:
    """What the passes should know about this back end."""
    return Tuning()


def emit_region(region: RowRegion, host: Host) -> list[Task]:
    accumulators, accumulator_bytes = choose_accumulators(region, host)
    tiling = choose_tiling(region, accumulator_bytes, host)
    calls = [call for step in region.steps for call in _calls(tiling, step, accumulators)]
    offsets, tile_bytes = place_tiles(calls, tiling)
    chunks = _count_chunks(region, tiling)
    closing, adding = _finish_sums(tiling, accumulators, chunks)

    def resolve(word: Argument | Span) -> Argument:
        if isinstance(word, Span):
            return accumulator_bytes + offsets[word.tile] + word.start * tiling.rows * word.tile.dtype.itemsize
        return word

    arguments: list[Argument] = [region.rows, tiling.rows, chunks]
    for part in ([open_call(tiling, accumulator_bytes)] if accumulators else [], calls, closing):
        words = [word for call in part for word in (call.routine, len(call.arguments) + 2, *call.arguments)]
        arguments += [len(words) + 1, *map(resolve, words)]
    return [Task(run_tiles(host), arguments, chunks, chunks > 1, accumulator_bytes + tile_bytes), *adding]


def _calls(tiling: Tiling, step: RowStep, accumulators: dict[Buffer, Accumulator]) -> Sequence[Call]:
    if isinstance(step, RowMap):
        return map_calls(tiling, step)
    if isinstance(step, RowReduce):
        return [reduce_call(tiling, step)]
    return sum_calls(tiling, step, accumulators[step.target])


def _count_chunks(region: RowRegion, tiling: Tiling) -> int:
    """A power of two, which shares out evenly between the usual numbers of threads."""
    worthwhile = region.rows * sum(map(_operations, region.steps)) // CHUNK_OPERATIONS
    amortised = max(ENOUGH_CHUNKS, region.rows // CHUNK_ROWS)
    most = max(1, min(MOST_CHUNKS, ceil_div(region.rows, tiling.rows), worthwhile, amortised))
    return 1 << (most.bit_length() - 1)


def _operations(step: RowStep) -> int:
    """Roughly, for one row."""
    if isinstance(step, RowMap):
        return step.width * (4 * len(step.body.instructions) + (step.product.depth if step.product else 0))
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
            closing.append(close_call(tiling, accumulators[target], Address(partial, start), stride))
            for first in range(0, target.size, PIECE):
                pieces += [Address(target, first), Address(partial, start + first), min(PIECE, target.size - first)]
            start += size
        routine = add_partial_sums(tiling.host, dtype)
        adding.append(Task(routine, [chunks, stride, *pieces], len(pieces) // 3, partial.size > CHUNK_OPERATIONS // 4))
    return closing, adding
