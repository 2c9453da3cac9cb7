"""The routine that runs a product's units of work: it calls the copies, the microkernel and the epilogue."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.cuts import Cut
from codegen.cpu.products.methods import Packing
from codegen.cpu.products.routines import end
from codegen.cpu.products.stages import Stage
from codegen.cpu.products.walks import unravel
from codegen.cpu.routines import Arguments, dot
from codegen.cpu.task import Routine
from codegen.llvm.builder import I64, U8, Pointer, Register


class Course(NamedTuple):
    """What the driver's text depends on."""

    dtype: np.dtype
    batch_rank: int
    inner: bool
    panel: int
    left: Packing
    right: Packing
    direct: bool
    """Whether totals go straight to memory, with no epilogue."""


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

    def __init__(self, arguments: Arguments, course: Course) -> None:
        self.base, self.batch_strides = arguments.pointer(course.dtype), arguments.integers(course.batch_rank)
        self.line_stride, self.depth_stride = arguments.integers(2)

    def at(self, batch: list[Register], line: Register, depth: Register) -> Pointer:
        return self.base + dot(batch, self.batch_strides, line * self.line_stride + depth * self.depth_stride)


@cache
def driver(host: Host, course: Course) -> Routine:
    return _Driver(host, course).write()


class _Driver:
    def __init__(self, host: Host, course: Course) -> None:
        stage = Stage(host, course.dtype)
        self.course, self.function, self.chunk, self.scratch = course, stage.function, stage.chunk, stage.scratch
        self.cut, self.layout, arguments = stage.record(Cut), stage.record(Layout), stage.arguments
        self.batch_extents = arguments.integers(course.batch_rank - 1)
        self.left, self.right, self.result = (_Matrix(arguments, course) for _ in range(3))
        self.multiply = arguments.pointer(U8)
        self.copy_left, self.copy_right, self.finish = stage.walks(3)

    def write(self) -> Routine:
        function, cut = self.function, self.cut
        first = self.chunk * cut.units_in_chunk
        with function.loop(first, function.minimum(first + cut.units_in_chunk, cut.units)) as unit:
            self.batch, part, down, across = unravel(unit.index, [cut.parts, cut.row_blocks, cut.column_blocks])
            self.coordinates = unravel(self.batch, self.batch_extents)
            self.column = across * cut.column_block
            self.columns = function.minimum(cut.column_block, cut.columns - self.column)
            self._unit(part, down * cut.row_block)
        return end(function, f"product {self.course.dtype}")

    def _unit(self, part: Register, first_row: Register) -> None:
        function, cut, layout = self.function, self.cut, self.layout
        last_row = function.minimum(first_row + cut.row_block, cut.rows)
        start = part * cut.part
        stop = function.minimum(start + cut.part, cut.depth)
        with function.loop(start, stop, cut.depth_block) as inward:
            self.position, self.depth = inward.index, function.minimum(cut.depth_block, stop - inward.index)
            pieces = self._right_block()
            if self.course.left is Packing.PATCH:
                self.copy_left(self.batch, first_row, last_row - first_row, self.position, self.depth, *self._patch())
            with function.loop(first_row, last_row, cut.strip) as down:
                row, rows = down.index, function.minimum(cut.strip, last_row - down.index)
                left = self._left_strip(first_row, row, rows)
                if self.course.direct:
                    totals = self.result.at(self.coordinates, row, part) + self.column
                    stride = self.result.line_stride
                else:
                    totals = self.scratch + (layout.totals + (row - first_row) * layout.totals_advance)
                    stride = layout.totals_row
                adds = (inward.index != start).cast(I64)
                for right, skipped, columns in pieces:
                    with function.if_(columns > 0):
                        target = [totals + skipped, stride]
                        function.call(self.multiply, [*left, *right, *target, rows, columns, self.depth, adds])
                if not self.course.direct:
                    with function.if_(inward.index + self.depth == stop):
                        self.finish(self.batch, row, rows, self.column, self.columns, totals, stride)

    def _patch(self) -> list[Pointer]:
        """Its address, and those of its tables."""
        layout = self.layout
        return [
            self.scratch + layout.left,
            *((self.scratch + x).view(I64) for x in (layout.left_row, layout.left_depth)),
        ]

    def _left_strip(self, first_row: Register, row: Register, rows: Register) -> list[Any]:
        """Its address and strides."""
        if self.course.left is Packing.PATCH:
            patch, row_table, depth_table = self._patch()
            return [patch, row_table + (row - first_row), depth_table, self.function.constant(0)]
        layout = self.layout
        strides, packed = [layout.left_row, layout.left_depth, layout.left_panel], self.scratch + layout.left
        if self.course.left is Packing.NONE:
            return [self.left.at(self.coordinates, row, self.position), *strides]
        if self.course.left is Packing.ALONG_DEPTH:
            self.copy_left(self.batch, row, rows, self.position, self.depth, packed, layout.left_row)
        else:
            self.copy_left(self.batch, self.position, self.depth, row, rows, packed, *strides[1:])
        return [packed, *strides]

    def _right_block(self) -> list[tuple[list[Any], Register, Register]]:
        """For each piece of it: its address and strides, how many columns come before it, and how many it has."""
        function, course, layout = self.function, self.course, self.layout
        none, panel = function.constant(0), function.constant(course.panel)
        target, strides = self.scratch + layout.right, [layout.right_line, layout.right_panel]
        depths = self.position, self.depth
        if course.right is Packing.NONE:
            source = self.right.at(self.coordinates, self.column, self.position)
            if course.inner:
                return [([source, self.right.line_stride, none], none, self.columns)]
            # A last panel that is not whole is copied, since reading all of it could leave the buffer.
            spare = self.columns % panel
            whole = self.columns - spare
            with function.if_(spare > 0):
                self.copy_right(self.batch, *depths, self.column + whole, spare, target, *strides)
            return [([source, self.right.depth_stride, panel], none, whole), ([target, *strides], whole, spare)]
        if course.right is Packing.ALONG_LINES:
            self.copy_right(self.batch, *depths, self.column, self.columns, target, *strides)
        else:
            self.copy_right(self.batch, self.column, self.columns, *depths, target, layout.right_line)
        return [([target, *strides], none, self.columns)]
