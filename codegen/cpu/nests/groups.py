"""The loops over one group of a nest's axes, cut into tiles: first as numbers, then as the code that reads them.

All axes but the vector axis are flattened into rows. A tile is a range of rows by a range of the vector axis.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codegen.cpu.nests.patterns import GroupPattern, stride
from codegen.cpu.nests.vectors import Cursor, Lanes
from codegen.cpu.routines import Arguments, dot, unravel
from codegen.ir import Shape
from codegen.kernels import Affine
from codegen.llvm.builder import I64, Function, Register
from codegen.sizes import ceil_div, round_up

# So that threads do not write to the same cache line.
_COLUMN_MULTIPLE = 16
# The cache lines that a strided access reaches in one row of a tile are to be still there for the next row.
_STRIDED_COLUMNS = 32

Visit = Callable[[list[Cursor], Lanes, list[Any]], Sequence[Any]]
"""Writes a loop's body. It is given the values that the loop carries, and returns their next ones."""


@dataclass(frozen=True)
class Group:
    axes: Sequence[int]
    """Those of the rows, outermost first."""
    extents: Shape
    lanes: int
    columns: int
    tile_rows: int
    tile_columns: int
    overlaps: bool = False

    @staticmethod
    def cut(axes: Sequence[int], extents: Shape, lanes: int, columns: int, tiles: int, strided: bool) -> "Group":
        """Into about as many tiles as asked for."""
        rows = math.prod(extents)
        elements = ceil_div(rows * columns, tiles)
        widest = max(_STRIDED_COLUMNS, elements // rows) if strided else elements
        multiple = max(lanes, _COLUMN_MULTIPLE)
        tile_columns = min(columns, round_up(ceil_div(columns, ceil_div(columns, widest)), multiple))
        tile_rows = ceil_div(elements, tile_columns) if tile_columns == columns or strided else 1
        return Group(axes, extents, lanes, columns, tile_rows, tile_columns)

    @property
    def pattern(self) -> GroupPattern:
        return GroupPattern(len(self.axes), self.lanes, self.overlaps)

    @property
    def tiles(self) -> int:
        return ceil_div(math.prod(self.extents), self.tile_rows) * ceil_div(self.columns, self.tile_columns)

    def arguments(self, affines: Sequence[Affine]) -> list[int]:
        words = [ceil_div(self.columns, self.tile_columns), self.tile_columns, self.columns] if self.lanes > 1 else []
        if self.axes:
            words += [self.tile_rows, math.prod(self.extents), *self.extents[1:]]
            for affine in affines:
                strides = [stride(affine, axis) for axis in self.axes]
                words += strides + _carry_steps(strides, self.extents)
        return words


def _carry_steps(strides: Sequence[int], extents: Shape) -> list[int]:
    """How far a position moves to the next row, when none, one, two... of the innermost axes start again."""
    steps, rewind = [], 0
    for step, extent in zip(reversed(strides), reversed(extents), strict=True):
        steps.append(step - rewind)
        rewind += step * (extent - 1)
    return steps


class TileLoops:
    """Reads what `Group.arguments` wrote for `count` affines, and writes the loops over tile number `tile`."""

    def __init__(self, arguments: Arguments, pattern: GroupPattern, count: int, tile: Register) -> None:
        self._function: Function = tile.function
        self._rank, self._lanes, self._overlaps = pattern
        if self._lanes > 1:
            across, tile_columns, columns = arguments.integers(3)
            tile, first = (tile // across, tile % across * tile_columns) if self._rank else (tile, tile * tile_columns)
            self._columns = first, self._function.minimum(first + tile_columns, columns)
        if self._rank:
            tile_rows, rows = arguments.integers(2)
            first = tile * tile_rows
            self._rows = first, self._function.minimum(first + tile_rows, rows)
            self._inner_extents = arguments.integers(self._rank - 1)
            self._first_index = unravel(first, self._inner_extents)
            self._offsets, self._steps = [], []
            for _ in range(count):
                self._offsets.append(dot(self._first_index, arguments.integers(self._rank), first.like(0)))
                self._steps.append(arguments.skip(self._rank))

    def run(self, cursors: list[Cursor], lanes: Lanes, carried: Sequence[Any], visit: Visit) -> list[Any]:
        """A group with no vector axis passes on the `lanes` that it is inside."""
        if not self._rank:
            return self._run_row(cursors, lanes, list(carried), visit)
        positions = [position for cursor in cursors for position in cursor.positions]
        positions = [position + offset for position, offset in zip(positions, self._offsets, strict=True)]
        index_end, positions_end = self._rank - 1, self._rank - 1 + len(positions)
        with self._function.loop(*self._rows, carried=[*self._first_index[1:], *positions, *carried]) as loop:
            index, positions = loop.carried[:index_end], loop.carried[index_end:positions_end]
            results = self._run_row(_placed(cursors, positions), lanes, loop.carried[positions_end:], visit)
            index, carries = self._count_on(index)
            moved = [
                position + (steps + carries).load() for position, steps in zip(positions, self._steps, strict=True)
            ]
            loop.next = [*index, *moved, *results]
        return loop.results[positions_end:]

    def _run_row(self, cursors: list[Cursor], lanes: Lanes, carried: list[Any], visit: Visit) -> list[Any]:
        if self._lanes == 1:
            return list(visit(cursors, lanes, carried))
        first, end = self._columns
        last = end - self._lanes
        with self._function.loop(first, end, self._lanes, carried) as loop:
            if self._overlaps:
                column = self._function.minimum(loop.index, last)
                lanes = Lanes(self._function, self._lanes, self._lanes, repeated=loop.index - column)
            else:
                column, lanes = loop.index, Lanes(self._function, self._lanes, end - loop.index)
            loop.next = visit([cursor.at_lane(column) for cursor in cursors], lanes, loop.carried)
        return loop.results

    def _count_on(self, index: Sequence[Register]) -> tuple[list[Register], Register]:
        """The next row's index along the inner axes, and how many of them started again."""
        following: list[Register] = []
        carry, carries = self._function.constant(1), self._function.constant(0)
        for digit, extent in zip(reversed(index), reversed(self._inner_extents), strict=True):
            digit += carry
            wraps = digit == extent
            following.insert(0, self._function.select(wraps, 0, digit))
            carry = wraps.cast(I64)
            carries += carry
        return following, carries


def _placed(cursors: Sequence[Cursor], positions: Sequence[Any]) -> list[Cursor]:
    remaining = iter(positions)
    return [replace(cursor, positions=[next(remaining) for _ in cursor.positions]) for cursor in cursors]
