"""Cuts a product into blocks that suit the caches, and into units of work that threads can share."""

import math
from typing import NamedTuple

from codegen.cpu.host import Host
from codegen.cpu.products.methods import MOST_ROWS_UNPACKED, MOST_UNPACKED_STRIDE, Method, Packing
from codegen.cpu.products.routines import round_up
from codegen.cpu.routines import ceil_div

MOST_CHUNKS = 64
ENOUGH_CHUNKS = 8
"""Up to this many, a product is cut even where that repeats some packing."""
CHUNK_CYCLES = 16_000
"""The least work that is worth a chunk of its own."""
LEAST_PART = 512
"""A part of a split depth is at least this deep, so that its partial sums cost little beside its arithmetic."""
MOST_TOTALS_BYTES = 512 << 10


class Cut(NamedTuple):
    """A unit of work is one batch, one part of the depth, one block of rows and one block of columns.

    It takes a block of depth at a time, for which it packs the right operand once and the left one strip by strip.
    """

    rows: int
    columns: int
    depth: int
    row_block: int
    column_block: int
    depth_block: int
    strip: int
    part: int
    row_blocks: int
    column_blocks: int
    parts: int
    units: int
    units_in_chunk: int


def cut_product(method: Method, host: Host) -> Cut:
    batches, rows, columns, depth = method.product.extents
    size, height, panel = method.product.dtype.itemsize, method.block.height, method.panel(host)
    depth_block, column_block = _cache_blocks(method, host)
    row_block = rows if depth <= depth_block else MOST_TOTALS_BYTES // (min(column_block, columns) * size)
    row_blocks, column_blocks, parts = ceil_div(rows, row_block), ceil_div(columns, column_block), 1

    # Reading an element from memory takes about as long as four multiply-adds of it.
    cycles = batches * depth * (max(rows, 4) * max(columns, 4)) // (2 * host.lanes(method.product.dtype))
    wanted = max(1, min(MOST_CHUNKS, cycles // CHUNK_CYCLES))
    while (units := batches * parts * row_blocks * column_blocks) < wanted:
        # How many times over each could be halved before its overhead shows.
        room = (
            rows / row_blocks / (4 * height if method.right is Packing.NONE else 128),
            columns / column_blocks / max(panel, 32 if method.left is Packing.NONE else 128),
            depth / parts / LEAST_PART,
        )
        if max(room) < (2 if units >= ENOUGH_CHUNKS else 1.5 if units > 1 else 1):
            break
        axis = room.index(max(room))
        row_blocks, column_blocks, parts = row_blocks << (axis == 0), column_blocks << (axis == 1), parts << (axis == 2)

    row_block = round_up(ceil_div(rows, row_blocks), height)
    column_block = round_up(ceil_div(columns, column_blocks), math.lcm(panel, host.lanes(method.product.dtype)))
    part = round_up(ceil_div(depth, parts), 16)
    depth_block = round_up(ceil_div(part, ceil_div(part, depth_block)), 8)
    counts = ceil_div(rows, row_block), ceil_div(columns, column_block), ceil_div(depth, part)
    units = batches * counts[0] * counts[1] * counts[2]
    strip = min(row_block, height * _blocks_in_strip(method, host, column_block))
    blocks = row_block, column_block, depth_block, strip, part
    return Cut(rows, columns, depth, *blocks, *counts, units, max(1, units // wanted))


def _cache_blocks(method: Method, host: Host) -> tuple[int, int]:
    """The most depth and columns in a block. Its right operand stays in L2, and a few rows of the left one in L1."""
    right, size, panel = method.product.right, method.product.dtype.itemsize, method.panel(host)
    _, rows, _, depth = method.product.extents
    if method.inner:
        depth_block = host.l1_bytes // 4 // size
    elif method.right is Packing.NONE and abs(right.depth_stride) * size > MOST_UNPACKED_STRIDE:
        # A few long lines at a time are a stream that the processor can foresee.
        return 8 if rows <= method.block.height else MOST_ROWS_UNPACKED, round_up(4096 // size, panel)
    else:
        depth_block = host.l1_bytes // 96
    line_bytes = min(depth, depth_block) * size
    return depth_block, max(1, min(host.l2_bytes * 5 // 8 // line_bytes, 2048) // panel) * panel


def _blocks_in_strip(method: Method, host: Host, column_block: int) -> int:
    """Few enough for their totals to stay in L1, but enough to repay the start of a copy."""
    fitting = host.l1_bytes // 4 // (method.block.height * column_block * method.product.dtype.itemsize)
    return {Packing.NONE: max(1, fitting), Packing.ALONG_DEPTH: 4, Packing.ALONG_LINES: 16}[method.left]
