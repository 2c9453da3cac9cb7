"""The routine that runs a product's units of work: it calls the copies, the microkernel and the epilogue.

It reads the method from its table, so that one routine serves them all.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.cuts import Cut
from codegen.cpu.products.methods import Packing
from codegen.cpu.products.stages import Stage
from codegen.cpu.routines import Arguments, dot, end, unravel
from codegen.cpu.task import Routine
from codegen.llvm.builder import I64, U8, Pointer, Register


class Course(NamedTuple):
    """A method, as numbers."""

    left: Packing
    right: Packing
    panel: int
    """In a right operand that is read in place, how many columns must be there for the microkernel to read any."""
    has_epilogue: int
    """If not, totals go straight to memory."""


class Layout(NamedTuple):
    """Where blocks lie in scratch, and their strides, in elements. A patch has places of tables for its strides."""

    left: int
    left_row: int
    left_depth: int
    left_panel: int
    right: int
    right_line: int
    right_panel: int
    totals: int
    totals_row: int
    totals_advance: int
    """The row stride from strip to strip: 0 if each is finished before the next starts."""


class _Matrix:
    """An operand or a result in memory. Its arguments are an address, and strides for the batch and two more axes."""

    def __init__(self, arguments: Arguments, dtype: np.dtype, batch_rank: int) -> None:
        self.base, self.batch_strides = arguments.pointer(dtype), arguments.integers(batch_rank)
        self.line_stride, self.depth_stride = arguments.integers(2)

    def at(self, batch: list[Register], line: Register, depth: Register) -> Pointer:
        return self.base + dot(batch, self.batch_strides, line * self.line_stride + depth * self.depth_stride)


@cache
def driver(host: Host, dtype: np.dtype, batch_rank: int) -> Routine:
    return _Driver(host, dtype, batch_rank).write()


class _Driver:
    def __init__(self, host: Host, dtype: np.dtype, batch_rank: int) -> None:
        stage = Stage(host, dtype)
        self.function, self.chunk, self.scratch, arguments = stage.function, stage.chunk, stage.scratch, stage.arguments
        self.course, self.cut, self.layout = map(stage.record, (Course, Cut, Layout))
        self.batch_extents = arguments.integers(batch_rank - 1)
        self.left, self.right, self.result = (_Matrix(arguments, dtype, batch_rank) for _ in range(3))
        self.multiply, (self.copy_left, self.copy_right, self.finish) = arguments.pointer(U8), stage.walks(3)

    def write(self) -> Routine:
        function, cut = self.function, self.cut
        first = self.chunk * cut.units_in_chunk
        with function.loop(first, function.minimum(first + cut.units_in_chunk, cut.units)) as unit:
            self.batch, part, down, across = unravel(unit.index, [cut.parts, cut.row_blocks, cut.column_blocks])
            self.coordinates = unravel(self.batch, self.batch_extents)
            self.column = across * cut.column_block
            self.columns = function.minimum(cut.column_block, cut.columns - self.column)
            self._unit(part, down * cut.row_block)
        return end(function, f"product {self.scratch.dtype}")

    def _unit(self, part: Register, first_row: Register) -> None:
        function, course, cut, layout = self.function, self.course, self.cut, self.layout
        last_row = function.minimum(first_row + cut.row_block, cut.rows)
        start = part * cut.part
        stop = function.minimum(start + cut.part, cut.depth)
        with function.loop(start, stop, cut.depth_block) as inward:
            self.position, self.depth = inward.index, function.minimum(cut.depth_block, stop - inward.index)
            pieces = self._right_block()
            with function.if_(course.left == Packing.PATCH):
                tables = self.scratch + layout.left_row, self.scratch + layout.left_depth
                ranges = first_row, last_row - first_row, self.position, self.depth
                self.copy_left(self.batch, *ranges, self.scratch + layout.left, *tables)
            with function.loop(first_row, last_row, cut.strip) as down:
                row, rows = down.index, function.minimum(cut.strip, last_row - down.index)
                left, kept = self._left_strip(first_row, row, rows), (row - first_row) * layout.totals_advance
                totals, stride = function.choose(
                    course.has_epilogue != 0,
                    lambda: [self.scratch + (layout.totals + kept), layout.totals_row],
                    lambda: [self.result.at(self.coordinates, row, part) + self.column, self.result.line_stride],
                )
                for right, skipped, columns in pieces:
                    with function.if_(columns > 0):
                        self._multiply(left, right, [totals + skipped, stride, rows, columns], inward.index != start)
                with function.if_((course.has_epilogue != 0) & (inward.index + self.depth == stop)):
                    self.finish(self.batch, row, rows, self.column, self.columns, totals, stride)

    def _multiply(self, left: list[Any], right: list[Any], totals: list[Any], adds: Register) -> None:
        """Of `n` passes over the block's depth, each takes every `n`th line. So each line follows one in memory."""
        (left_start, left_row, left_depth, left_panel), (right_start, right_depth, right_panel) = left, right
        # An even number would crowd a pass's lines into fewer sets of the cache.
        passes = ((self.depth - 1) // self.cut.pass_depth + 1) | 1
        with self.function.loop(0, passes) as each:
            left = [left_start + each.index * left_depth, left_row, left_depth * passes, left_panel]
            right = [right_start + each.index * right_depth, right_depth * passes, right_panel]
            depth, adds = (self.depth - 1 - each.index) // passes + 1, adds | (each.index != 0)
            self.function.call(self.multiply, [*left, *right, *totals, depth, adds.cast(I64)])

    def _left_strip(self, first_row: Register, row: Register, rows: Register) -> list[Any]:
        """Its address and strides."""
        function, packing, layout = self.function, self.course.left, self.layout
        strides, packed = [layout.left_row, layout.left_depth], self.scratch + layout.left
        with function.if_(packing == Packing.ALONG_DEPTH):
            self.copy_left(self.batch, row, rows, self.position, self.depth, packed, layout.left_row)
        with function.if_(packing == Packing.ALONG_LINES):
            self.copy_left(
                self.batch, self.position, self.depth, row, rows, packed, layout.left_depth, layout.left_panel
            )
        in_place = self.left.at(self.coordinates, row, self.position)
        (start,) = function.choose(packing == Packing.NONE, lambda: [in_place], lambda: [packed])
        tables = (self.scratch + layout.left_row).view(I64) + (row - first_row), self.scratch + layout.left_depth
        strides = function.choose(packing == Packing.PATCH, lambda: [x.address() for x in tables], lambda: strides)
        return [start, *strides, layout.left_panel]

    def _right_block(self) -> list[tuple[list[Any], Register, Register]]:
        """For what is read in place and what is copied: its address and strides, and its first column and count."""
        function, course, layout = self.function, self.course, self.layout
        target, strides = self.scratch + layout.right, [layout.right_line, layout.right_panel]
        # A last panel that is not whole is copied, since reading all of it could leave the buffer.
        copied = function.select(course.right == Packing.NONE, self.columns % course.panel, self.columns)
        is_packed = course.right == Packing.AHEAD
        copied = function.select(is_packed, 0, copied)
        in_place = self.columns - copied
        depths, columns = (self.position, self.depth), (self.column + in_place, copied)
        with function.if_(course.right == Packing.ALONG_DEPTH):
            self.copy_right(self.batch, *columns, *depths, target, layout.right_line)
        with function.else_(), function.if_(copied > 0):
            self.copy_right(self.batch, *depths, *columns, target, *strides)
        # In place, one of these strides is 1, and the microkernel needs the other. Packed ahead, they span a panel.
        other = self.right.line_stride * self.right.depth_stride
        line, panel = function.select(is_packed, course.panel, other), function.select(is_packed, other, course.panel)
        source = self.right.at(self.coordinates, self.column, self.position)
        return [([source, line, panel], function.constant(0), in_place), ([target, *strides], in_place, copied)]
