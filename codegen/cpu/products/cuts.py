"""Cuts a product into blocks that suit the caches, and into units of work that threads can share."""

import math
from itertools import product as combinations
from typing import NamedTuple

from codegen.cpu.host import Host
from codegen.cpu.products.methods import FEW_ROWS, MOST_STREAMS, STREAM_BYTES, Method, Packing, most_depth
from codegen.cpu.products.product import Operand
from codegen.cpu.task import MOST_CHUNK_CYCLES
from codegen.sizes import ceil_div, round_up

MOST_PARTS = 64
LEAST_PART = 512
"""A part of a split depth is at least this deep, so that its partial sums cost little beside its arithmetic."""
LEAST_STREAMED_PART = 128
CHUNK_CYCLES = 16_000
"""The least work that is worth a chunk of its own."""
CHUNKS_FOR_EACH_CORE = 16
MOST_TOTALS_BYTES = 1 << 20


class Cut(NamedTuple):
    """A unit of work is one batch, one part of the depth, one block of rows and one block of columns.

    It takes a block of depth at a time, for which it packs the right operand once and the left one strip by strip.
    One call of the microkernel takes at most `pass_depth` of that.
    """

    rows: int
    columns: int
    depth: int
    row_block: int
    column_block: int
    depth_block: int
    pass_depth: int
    strip: int
    part: int
    row_blocks: int
    column_blocks: int
    parts: int
    units: int
    units_in_chunk: int


def cut_product(method: Method, host: Host, cores: int) -> Cut:
    """Only the cuts of the depth change the order of a sum, and those do not depend on `cores`."""
    batches, rows, columns, depth = method.product.extents
    size, lanes, height = method.product.dtype.itemsize, host.lanes(method.product.dtype), method.block.height
    # Reading an element from memory takes about as long as four multiply-adds of it, and storing one sixteen.
    cycles = batches * (depth + 16) * max(rows, 4) * max(columns, 4) // (2 * lanes)
    worthwhile = max(1, cycles // CHUNK_CYCLES)

    depth_block = most_depth(method, host)
    column_block = _most_columns(method, depth_block, host)
    part = round_up(ceil_div(depth, _count_parts(method, worthwhile)), 16)
    depth_block = round_up(ceil_div(part, ceil_div(part, depth_block)), 8 if method.streams_along_columns else 16)
    pass_depth = MOST_STREAMS if method.streams_along_columns and rows == 1 else depth_block
    parts = ceil_div(depth, part)

    row_block = rows if depth <= depth_block else MOST_TOTALS_BYTES // (min(column_block, columns) * size)
    row_cycles = (part + 16) * max(min(column_block, columns), 4) // (2 * lanes)
    row_block = min(row_block, max(height, MOST_CHUNK_CYCLES // row_cycles))
    if method.patch:
        # The patch and its table stay in L2.
        while row_block > height and (method.patch.lines.spread(row_block) + 2 * row_block) * size > host.l2_bytes // 4:
            row_block //= 2
    most_chunks = min(worthwhile, CHUNKS_FOR_EACH_CORE * cores)
    column_step = math.lcm(method.panel(host), lanes)
    heights = _finer_sizes(rows, row_block, height, most_chunks)
    widths = _finer_sizes(columns, column_block, column_step, most_chunks)
    left_cost = _cost_of_reading(method.product.left, method.left, host)
    right_cost = _cost_of_reading(method.product.right, method.right, host)

    if method.streams_along_columns:
        # Short lines would break the stream.
        left_cost += 256
    if batches * rows * columns * size > host.l2_bytes:
        # Each row of a large result starts a new stream, which takes about 64 cycles.
        left_cost += 128 * lanes // depth

    def time(block: tuple[int, int]) -> float:
        units = batches * parts * ceil_div(rows, block[0]) * ceil_div(columns, block[1])
        # A core that starts late or is interrupted keeps the others waiting for a share of one unit.
        turns = ceil_div(units, min(cores, worthwhile)) + 0.1
        return turns * (block[0] * block[1] + left_cost * block[0] + right_cost * block[1] * (block[0] < rows))

    row_block, column_block = min(combinations(heights, widths), key=time)
    counts = ceil_div(rows, row_block), ceil_div(columns, column_block), parts
    units = batches * math.prod(counts)
    strip = min(row_block, height * _blocks_in_strip(method, host, column_block, depth_block))
    blocks = row_block, column_block, depth_block, pass_depth, strip, part
    chunks = max(most_chunks, cycles // MOST_CHUNK_CYCLES)
    return Cut(rows, columns, depth, *blocks, *counts, units, max(1, units // chunks))


def _count_parts(method: Method, worthwhile: int) -> int:
    """Depth is split where the result is small beside it, and so offers little else to share."""
    batches, rows, columns, depth = method.product.extents
    if method.streams:
        least = STREAM_BYTES // method.product.dtype.itemsize if method.inner else LEAST_STREAMED_PART
    else:
        least = max(LEAST_PART, 4 * math.isqrt(rows * columns), rows, columns)
    most = max(1, min(MOST_PARTS // batches, worthwhile, depth // least))
    return 1 << (most.bit_length() - 1)


def _finer_sizes(count: int, most: int, step: int, most_cuts: int) -> list[int]:
    """Sizes of block, in multiples of `step`, from about `most` down."""
    fewest = ceil_div(count, most)
    cuts = [cut for cut in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64) if cut <= most_cuts]
    numbers = sorted({fewest + 1, *(fewest * cut for cut in cuts)}) if most_cuts > 1 else [fewest]
    return list(dict.fromkeys(round_up(ceil_div(count, number), step) for number in numbers))


def _cost_of_reading(operand: Operand, packing: Packing, host: Host) -> int:
    """Of one element in one more unit, in multiply-adds."""
    nbytes = operand.access.buffer.nbytes
    distance = 1 + (nbytes > host.l2_bytes // 2) + (nbytes > host.l3_bytes // 4)
    return distance * (8 if packing in (Packing.ALONG_DEPTH, Packing.ALONG_LINES) else 1)


def _most_columns(method: Method, depth_block: int, host: Host) -> int:
    """In a block. Its right operand stays in L2."""
    size, panel = method.product.dtype.itemsize, method.panel(host)
    if method.streams_along_columns:
        # With several rows, longer runs would push their totals out of L1.
        return round_up(STREAM_BYTES // min(method.product.left.count, FEW_ROWS) // size, panel)
    line_bytes = min(method.product.extents[-1], depth_block) * size
    return max(1, min(host.l2_bytes * 5 // 8 // line_bytes, 2048) // panel + 1) * panel


def _blocks_in_strip(method: Method, host: Host, column_block: int, depth_block: int) -> int:
    """Few enough for their totals and their copy to stay in L1, but enough to repay the start of that copy."""
    row = column_block + depth_block * (method.left not in (Packing.NONE, Packing.PATCH))
    fitting = host.l1_bytes // 2 // (method.block.height * row * method.product.dtype.itemsize)
    return max(fitting, {Packing.ALONG_DEPTH: 4, Packing.ALONG_LINES: 16}.get(method.left, 1))
