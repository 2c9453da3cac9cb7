"""Scatters. Updates must land in order, so threads take different columns of every row."""

from functools import lru_cache
from typing import Any

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.nests import costs
from codegen.cpu.nests.groups import Group, TileLoops
from codegen.cpu.nests.patterns import AccessPattern, GroupPattern
from codegen.cpu.nests.text import combine
from codegen.cpu.nests.vectors import Cursor, Lanes
from codegen.cpu.routines import MOST_REMEMBERED_TEXTS, Arguments, end, new_entry
from codegen.cpu.task import Address, Argument, Routine, Task
from codegen.ir import Combiner
from codegen.kernels import Scatter
from codegen.llvm.builder import I64
from codegen.sizes import ceil_div

_CYCLES_PER_VECTOR = 4
_FEWEST_COLUMNS_IN_A_CHUNK = 128


def emit_scatter(kernel: Scatter, host: Host) -> list[Task]:
    dtype, width, count = kernel.target.dtype, kernel.width, kernel.indices.size
    lanes = 1 if width == 1 else host.vector_bytes // max(4, dtype.itemsize)
    cycles = count * ceil_div(width, lanes) * _CYCLES_PER_VECTOR
    chunks = min(costs.chunk_count(cycles), ceil_div(width, _FEWEST_COLUMNS_IN_A_CHUNK))
    columns = Group.cut((), (), lanes, width, chunks, False)
    buffers = map(Address, (kernel.indices, kernel.updates, kernel.target))
    arguments: list[Argument] = [*buffers, count, width, kernel.target.size // width, *columns.arguments(())]
    routine = _routine(dtype, kernel.combiner, lanes, host)
    return [Task(routine, arguments, columns.tiles, cycles >= costs.PARALLEL_CYCLES)]


@lru_cache(MOST_REMEMBERED_TEXTS)
def _routine(dtype: np.dtype, combiner: Combiner | None, width: int, host: Host) -> Routine:
    function = new_entry(host)
    table, chunk, _ = function.parameters
    arguments = Arguments(table)
    indices = arguments.pointer(I64)
    pattern = AccessPattern(dtype, False, ("unit" if width > 1 else "fixed",))
    updates, target = Cursor.read(arguments, pattern), Cursor.read(arguments, pattern)
    count, row_size, rows = arguments.integers(3)
    columns = TileLoops(arguments, GroupPattern(0, width), 0, chunk)

    def visit(cursors: list[Cursor], lanes: Lanes, _: list[Any]) -> list[Any]:
        values = lanes.load(cursors if combiner else cursors[:1])
        lanes.store(cursors[1:], [combine(combiner, values[1], values[0])] if combiner else values)
        return []

    with function.loop(0, count) as loop:
        row = (indices + loop.index).load()
        with function.if_((row >= 0) & (row < rows)):
            cursors = [updates.displaced(loop.index * row_size), target.displaced(row * row_size)]
            columns.run(cursors, Lanes(function), [], visit)
    return end(function, "scatter")
