"""Matrix products and convolutions, tiled in shared memory and registers.

Operands are read through their accesses, so a convolution's windows are gathered tile by tile and never unfolded. While
one pair of tiles is multiplied, the next is on its way from global memory.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codegen.kernels import Contraction, as_reduction, pick_axes
from codegen.llvm.builder import Pointer, Register
from codegen.ptx.kernels.formulas import execute, load
from codegen.ptx.kernels.job import THREADS, WIDEST_RUN, Axes, Card, Code, Job, Recipe, Table, Walk
from codegen.ptx.kernels.reductions import reduction_jobs, split_finish
from codegen.ptx.kernels.thread import barrier, divide, load_run, shared_memory, store_run
from codegen.sizes import ceil_div

_RUN = WIDEST_RUN


class Tiling(NamedTuple):
    """A block's share of the product, and a thread's. Spare threads form slices that share out the tile's depth."""

    rows: int
    columns: int
    depth: int
    thread_rows: int
    thread_columns: int
    efficiency: float
    """The share of the card's multiply-add rate that its inner loop reaches, fitted to large products on an H200."""

    @property
    def team(self) -> int:
        return (self.rows // self.thread_rows) * (self.columns // self.thread_columns)

    @property
    def slices(self) -> int:
        return THREADS // self.team

    @property
    def stage_size(self) -> int:
        """Each line of a tile is padded by one run, to spread a transposing store over the banks."""
        return self.depth * (self.rows + self.columns + 2 * _RUN)

    def shared_bytes(self, dtype: np.dtype) -> int:
        return max(2 * self.stage_size, self.slices * self.rows * self.columns) * dtype.itemsize


TILINGS = (
    Tiling(128, 128, 8, 8, 8, 0.71),
    Tiling(128, 64, 16, 8, 4, 0.69),
    Tiling(64, 64, 16, 4, 4, 0.56),
    Tiling(128, 32, 16, 4, 4, 0.52),
    Tiling(64, 32, 32, 4, 4, 0.5),
    Tiling(32, 32, 64, 4, 4, 0.39),
    Tiling(64, 16, 32, 4, 4, 0.39),
    Tiling(16, 16, 64, 4, 4, 0.25),
)


class Operand(NamedTuple):
    walk: Walk
    """Over the batch, the operand's own axes (rows or columns), and the depth."""
    own: Axes
    along_depth: bool
    """Whether neighbouring threads load neighbouring depths."""
    run: int


class _Loader:
    """Moves a thread's part of an operand's tile from global memory, through registers, to `[depth][own]` lines."""

    def __init__(
        self, code: Code, operand: Operand, depth: Axes, batch: list[Register], first: Register, shape: tuple[int, int]
    ) -> None:
        self.code, self.operand, self.depth = code, operand, depth
        width, tile_depth = shape
        self.pitch = width + _RUN
        self.run = min(operand.run, width * tile_depth // THREADS)
        across = (tile_depth if operand.along_depth else width) // self.run
        slow, fast = divide(code.thread, across)
        lines = range(0, width if operand.along_depth else tile_depth, THREADS // across)
        own, self.deep = (slow, fast * self.run) if operand.along_depth else (fast * self.run, slow)
        self.home = self.deep * self.pitch + own
        self.steps = [(line, 0) if operand.along_depth else (0, line) for line in lines]
        # Places past the edge repeat the last one. Their results are never stored.
        last = code.number(operand.own.count_slot) - (1 if operand.along_depth else self.run)
        self.prefixes = {
            step: [*batch, *operand.own.split(code.function.minimum(first + own + step, last))]
            for step in dict.fromkeys(step for step, _ in self.steps)
        }

    def fetch(self, start: Register, stop: Register) -> list[Register]:
        values = []
        for own_step, depth_step in self.steps:
            deep, prefix = start + self.deep + depth_step, self.prefixes[own_step]
            axis = -1 if self.operand.along_depth else len(prefix) - 1
            values += load(self.code, self.operand.walk, prefix + self.depth.split(deep), self.run, axis, deep < stop)
        return values

    def deposit(self, tile: Pointer, values: list[Register]) -> None:
        home = tile + self.home
        for number, (own_step, depth_step) in enumerate(self.steps):
            pointer, run = home + (depth_step * self.pitch + own_step), values[number * self.run :][: self.run]
            if self.operand.along_depth:
                for lane, value in enumerate(run):
                    (pointer + lane * self.pitch).store(value)
            else:
                store_run(pointer, run)


@dataclass(frozen=True)
class ProductRoutine:
    tiling: Tiling
    batch: Axes
    depth: Axes
    left: Operand
    right: Operand
    splits_slot: int
    share_slot: int
    """The depth that each split takes."""
    finish: Recipe
    """Over the split, the batch, the rows and the columns."""
    finish_run: int

    def write(self, code: Code) -> None:
        tiling, function = self.tiling, code.function
        rows, columns = code.number(self.left.own.count_slot), code.number(self.right.own.count_slot)
        rest, column_tile = divide(code.block, divide(columns + (tiling.columns - 1), tiling.columns)[0])
        rest, row_tile = divide(rest, divide(rows + (tiling.rows - 1), tiling.rows)[0])
        flat_batch, split = divide(rest, code.number(self.splits_slot))
        batch, top, first = self.batch.split(flat_batch), row_tile * tiling.rows, column_tile * tiling.columns
        start = split * code.number(self.share_slot)
        stop = function.minimum(start + code.number(self.share_slot), code.number(self.depth.count_slot))

        left = _Loader(code, self.left, self.depth, batch, top, (tiling.rows, tiling.depth))
        right = _Loader(code, self.right, self.depth, batch, first, (tiling.columns, tiling.depth))
        self._multiply(code, left, right, start, stop)

        def finish(row: Register, column: Register, totals: list[Register]) -> None:
            with function.if_((top + row < rows) & (first + column < columns)):
                index = [split, *batch, *self.left.own.split(top + row), *self.right.own.split(first + column)]
                execute(code, self.finish, index, self.finish_run, [totals])

        self._for_each_total(code, finish)

    def _multiply(self, code: Code, left: _Loader, right: _Loader, start: Register, stop: Register) -> None:
        """Leave each slice's sums in shared memory, as `[slice][row][column]`."""
        tiling, function, dtype = self.tiling, code.function, self.left.walk.dtype
        shared, right_offset = shared_memory(function, dtype), tiling.depth * left.pitch
        part, member = divide(code.thread, tiling.team) if tiling.slices > 1 else (code.index(0), code.thread)
        row, column = (place * _RUN for place in divide(member, tiling.columns // tiling.thread_columns))
        # A thread's runs lie evenly apart, so that each load by a warp covers neighbouring banks.
        row_steps = range(0, tiling.rows, tiling.rows * _RUN // tiling.thread_rows)
        column_steps = range(0, tiling.columns, tiling.columns * _RUN // tiling.thread_columns)
        part_depth = tiling.depth // tiling.slices

        first_left, first_right = left.fetch(start, stop), right.fetch(start, stop)
        left.deposit(shared, first_left)
        right.deposit(shared + right_offset, first_right)
        barrier(function)
        zeros = [function.constant(0, dtype)] * (tiling.thread_rows * tiling.thread_columns)
        with function.loop(start, stop, tiling.depth, [code.index(0), *zeros]) as loop:
            stage, *sums = loop.carried
            next_left, next_right = (side.fetch(loop.index + tiling.depth, stop) for side in (left, right))
            left_lines = shared + (stage + part * (part_depth * left.pitch) + row)
            right_lines = shared + (stage + part * (part_depth * right.pitch) + column) + right_offset
            for line in range(part_depth):
                xs = [x for step in row_steps for x in load_run(left_lines + (line * left.pitch + step), _RUN)]
                ys = [y for step in column_steps for y in load_run(right_lines + (line * right.pitch + step), _RUN)]
                pairs = ((x, y) for x in xs for y in ys)
                sums = [function.fma(x, y, total) for (x, y), total in zip(pairs, sums, strict=True)]
            stage = tiling.stage_size - stage
            left.deposit(shared + stage, next_left)
            right.deposit(shared + stage + right_offset, next_right)
            barrier(function)
            loop.next = [stage, *sums]

        corner, sums = shared + ((part * tiling.rows + row) * tiling.columns + column), loop.results[1:]
        places = [
            (top + down) * tiling.columns + at for top in row_steps for down in range(_RUN) for at in column_steps
        ]
        for number, place in enumerate(places):
            store_run(corner + place, sums[number * _RUN :][:_RUN])
        barrier(function)

    def _for_each_total(self, code: Code, visit: Callable[[Register, Register, list[Register]], None]) -> None:
        """Going through shared memory lets the epilogue be written once, and its accesses coalesce."""
        tiling, run = self.tiling, self.finish_run
        shared, size = shared_memory(code.function, self.left.walk.dtype), tiling.rows * tiling.columns
        with code.function.loop(code.thread * run, size, THREADS * run) as loop:
            parts = [load_run(shared + loop.index + part * size, run) for part in range(tiling.slices)]
            totals = [sum(lane[1:], lane[0]) for lane in zip(*parts, strict=True)]
            visit(*divide(loop.index, tiling.columns), totals)


# In clock cycles.
_MEMORY_LATENCY, _LAUNCH = 600, 4000


def choose_tiling(batch: int, rows: int, columns: int, depth: int, dtype: np.dtype, card: Card) -> tuple[Tiling, int]:
    """The tiling and the number of splits of the depth that should finish first."""

    def cycles(choice: tuple[Tiling, int]) -> float:
        tiling, splits = choice
        blocks = batch * ceil_div(rows, tiling.rows) * ceil_div(columns, tiling.columns) * splits
        turns, area = ceil_div(blocks, card.multiprocessors), tiling.rows * tiling.columns
        busy = tiling.depth * (area / 128 / tiling.efficiency + (tiling.rows + tiling.columns) / 16)
        trip = max(turns * busy, ceil_div(turns, 2) * max(_MEMORY_LATENCY, 1.3 * busy))
        second_stage = _LAUNCH + splits * batch * rows * columns / (2 * card.multiprocessors) if splits > 1 else 0
        return (ceil_div(depth, splits * tiling.depth) + 1) * trip + turns * area / 8 + second_stage

    fitting = [
        tiling
        for tiling in TILINGS
        if tiling.shared_bytes(dtype) <= card.shared_bytes
        and tiling.thread_rows * tiling.thread_columns * dtype.itemsize <= 256
    ]
    counts = sorted({round(1.4**power) for power in range(20)})
    return min(((t, splits) for t in fitting for splits in counts if (splits - 1) * t.depth < depth), key=cycles)


def contraction_jobs(kernel: Contraction, card: Card) -> list[Job]:
    groups = kernel.batch, kernel.rows, kernel.columns, kernel.depth
    batch, rows, columns, depth = map(math.prod, groups)
    if min(rows, columns) == 1 or rows * columns <= 32:
        # With a vector for an operand, or tiny matrices, tiles would be mostly empty and nothing is reused.
        return reduction_jobs(as_reduction(kernel), card)

    dtype, table = kernel.left.buffer.dtype, Table()
    tiling, splits = choose_tiling(batch, rows, columns, depth, dtype, card)
    share = ceil_div(depth, splits * tiling.depth) * tiling.depth
    splits, kept = ceil_div(depth, share), kernel.batch + kernel.rows + kernel.columns
    finish, later = split_finish(kernel.finish, kept, splits, ("add",), [dtype], card)
    ahead, behind = len(kernel.batch), len(kernel.batch) + len(kernel.depth)
    depth_last = [*range(ahead), *range(behind, behind + len(kernel.columns)), *range(ahead, behind)]
    routine = ProductRoutine(
        tiling,
        table.axes(kernel.batch),
        table.axes(kernel.depth),
        _operand(table.walk(kernel.left), table, kernel.rows, kernel.depth),
        _operand(table.walk(pick_axes(kernel.right, depth_last)), table, kernel.columns, kernel.depth),
        table.number(splits),
        table.number(share),
        table.recipe(finish),
        math.gcd(kernel.columns[-1], _RUN, tiling.rows * tiling.columns // THREADS),
    )
    blocks = batch * splits * ceil_div(rows, tiling.rows) * ceil_div(columns, tiling.columns)
    label = f"product {batch} x [{rows}, {depth}] @ [{depth}, {columns}], tiles of {tiling.rows} x {tiling.columns}"
    resident = 2 if dtype.itemsize == 4 else 1
    return [Job(label, routine, table, blocks, tiling.shared_bytes(dtype), resident_blocks=resident), *later]


def _operand(walk: Walk, table: Table, own: tuple[int, ...], depth: tuple[int, ...]) -> Operand:
    own_axis, depth_axis = len(walk.strides) - len(depth) - 1, len(walk.strides) - 1
    along_depth = bool(depth) and 0 < abs(walk.strides[depth_axis]) < (abs(walk.strides[own_axis]) or math.inf)
    axis, extent = (depth_axis, depth[-1]) if along_depth else (own_axis, own[-1])
    run = next((count for count in (_RUN, 2) if extent % count == 0 and walk.is_run(axis, count)), 1)
    return Operand(walk, table.axes(own), along_depth, run)
