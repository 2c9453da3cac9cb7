"""The two routines that multiply. Their text depends on no extent, so all products share a few of them.

Both take `(left, left's row, depth and panel strides, right, right's line and panel strides, totals, their row
stride, rows, columns, depth, whether to add to the totals)`. Past the last row they repeat one, and store it again.
If `listed`, the left operand is a patch, and its row and depth strides are the addresses of tables of offsets.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import FMA_LATENCY, Block, multiply_add, sum_lanes, zeros
from codegen.cpu.routines import CACHE_LINE, TABLE, begin, end, first_lanes, prefetch
from codegen.cpu.task import Routine
from codegen.llvm.builder import I64, Function, Pointer, PointerTo, Register

_BYTES_AHEAD = 1024


def _begin(host: Host, dtype: np.dtype, listed: bool) -> Function:
    data, stride = PointerTo(dtype), TABLE if listed else I64
    return begin(host, [data, stride, stride, I64, data, I64, I64, data, I64, I64, I64, I64, I64])


def _store(sums: Sequence[Register], targets: Sequence[Pointer], adds: Register) -> None:
    # Every load comes before the first store, since a repeated row has the same target.
    totals = adds.function.choose(
        adds != 0, lambda: [x + at.load(x.lanes) for x, at in zip(sums, targets, strict=True)], lambda: sums
    )
    for target, total in zip(targets, totals, strict=True):
        target.store(total)


@cache
def outer_products(host: Host, dtype: np.dtype, block: Block, listed: bool = False, ahead: bool = False) -> Routine:
    """Vectors run along columns. `right` is `[panel][depth][column]`, and both it and the totals have whole panels.

    With `ahead`, it asks early for the later columns of each line of `right`.
    """
    function, lanes = _begin(host, dtype, listed), host.lanes(dtype)
    left, left_row, left_depth, left_panel, right, right_depth, right_panel = function.parameters[:7]
    totals, totals_row, rows, columns, depth, adds = function.parameters[7:]
    panel_width, line_width = block.width * lanes, CACHE_LINE // dtype.itemsize

    def multiply_rows(row: Register, first_line: Pointer, height: int) -> None:
        below = [function.minimum(i, rows - 1 - row) if i else 0 for i in range(height)]
        lines = [left + (left_row + row + i).load() if listed else first_line + left_row * i for i in below]
        total_lines = [totals + (row + i) * totals_row for i in below]
        with function.loop(0, columns, panel_width, carried=[right]) as across:
            corners = [line + across.index for line in total_lines]
            for corner in corners:
                for offset in range(0, panel_width, line_width):
                    prefetch(corner + offset)
            # The next rows arrive a little with each panel.
            for line in [] if listed else lines:
                prefetch(line + (left_panel + across.index), nearest=False)
            start = zeros(function, height * block.width, dtype, lanes)
            with function.loop(0, depth, carried=[across.carried[0], function.constant(0), *start]) as inward:
                panel, position, *sums = inward.carried
                vectors = [(panel + offset).load(lanes) for offset in range(0, panel_width, lanes)]
                sums = multiply_add(sums, [line + position for line in lines], vectors)
                for offset in range(0, panel_width * ahead, line_width):
                    prefetch(panel + (offset + _BYTES_AHEAD // dtype.itemsize), nearest=False)
                # A table starts with 0. Read a step ahead, it does not tempt LLVM into an order that spills.
                following = (left_depth + 1 + inward.index).load() if listed else position + left_depth
                inward.next = [panel + right_depth, following, *sums]
            targets = [corner + offset for corner in corners for offset in range(0, panel_width, lanes)]
            _store(inward.results[2:], targets, adds)
            across.next = [across.carried[0] + right_panel]

    # The last few rows get a block of half the height.
    half = block.height // 2 if block.height * block.width > 2 * FMA_LATENCY else 0
    with function.loop(0, rows - half, block.height, carried=[function.constant(0), left]) as down:
        multiply_rows(down.index, down.carried[1], block.height)
        down.next = [down.index + block.height, down.carried[1] + left_panel]
    if half:
        with function.if_(down.results[0] < rows):
            multiply_rows(down.results[0], down.results[1], half)
    return end(function, f"outer products {block.height}x{block.width} {dtype}")


@contextmanager
def _spread(count: Register, size: int) -> Iterator[list[Register]]:
    """Loop over `count` lines, `size` at a time. They lie far apart, so that each moves through memory in order."""
    function, distance = count.function, (count + (size - 1)) // size
    with function.loop(0, distance) as loop:
        others = (loop.index + distance * i for i in range(1, size))
        yield [loop.index, *(function.select(line < count, line, loop.index) for line in others)]


@cache
def inner_products(host: Host, dtype: np.dtype, block: Block, listed: bool = False) -> Routine:
    """Vectors run along depth, where both operands are contiguous. `right` is `[column][depth]`.

    In a patch, each run of depth must be a number of whole vectors.
    """
    # A block with few accumulators makes each of several vectors, so as not to wait for one sum.
    function = _begin(host, dtype, listed)
    lanes = host.lanes(dtype) * (4 if block.height * block.width <= 2 and not listed else 1)
    left, left_row, left_depth, _, right, right_column, _ = function.parameters[:7]
    totals, totals_row, rows, columns, depth, adds = function.parameters[7:]
    whole = depth & -lanes
    with _spread(columns, block.width) as own_columns, _spread(rows, block.height) as own_rows:
        left_lines = [left + ((left_row + row).load() if listed else row * left_row) for row in own_rows]
        right_lines = [right + column * right_column for column in own_columns]

        def step(sums: list[Register], position: Register, mask: Register | None) -> list[Register]:
            vectors = [(line + position).load(lanes, mask=mask) for line in right_lines]
            position = (left_depth + position).load() if listed else position
            return multiply_add(sums, [line + position for line in left_lines], vectors, lanes, mask)

        with function.loop(0, whole, lanes, zeros(function, block.height * block.width, dtype, lanes)) as inward:
            inward.next = step(inward.carried, inward.index, None)
        sums = function.choose(
            whole < depth,
            lambda: step(inward.results, whole, first_lanes(function, depth - whole, lanes)),
            lambda: inward.results,
        )
        summed = [sum_lanes(sums[i : i + lanes]) for i in range(0, len(sums), lanes)]
        scalars = [summed[i // lanes].extract(i % lanes) for i in range(len(sums))]
        lines = [totals + row * totals_row for row in own_rows]
        targets = [line + column for line in lines for column in own_columns]
        _store(scalars, targets, adds)
    return end(function, f"inner products {block.height}x{block.width} {dtype}")
