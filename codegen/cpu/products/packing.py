"""Copies a block of an operand into scratch, in the order in which a microkernel reads it."""

from collections.abc import Iterator
from functools import cache, reduce
from operator import and_
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import load_transposed
from codegen.cpu.products.product import Operand
from codegen.cpu.products.walks import WALK_PARAMETERS, Cursor, Ranks, Rectangle, Walk, rectangles, walk_arguments
from codegen.cpu.routines import Arguments, begin, end, first_lanes, prefetch, within
from codegen.cpu.task import Routine
from codegen.ir import Shape
from codegen.kernels import Access
from codegen.llvm.builder import I64, U64, Pointer, PointerTo, Register
from codegen.sizes import round_up

LINES_AHEAD = 8
"""How far ahead a copy asks for lines. A processor does not foresee those that are far apart."""
COPY_VECTORS = 2
"""How many vectors a copy of long runs moves at a time."""


class Source(NamedTuple):
    """What the text of a copy depends on."""

    ranks: Ranks
    contiguous: bool
    transposes: bool
    moving_bounds: tuple[bool, ...]
    """For each bound, whether it changes along the last axis."""

    @staticmethod
    def of(access: Access, ranks: Ranks, width: int, lanes: int) -> "Source":
        moving_bounds = tuple(bound.position.strides[-1] != 0 for bound in access.bounds)
        transposes = width % lanes == 0 and is_transposed(access, ranks.elements)
        return Source(ranks, is_contiguous(access), transposes, moving_bounds)


def is_contiguous(access: Access) -> bool:
    """Whether vectors can be loaded along the last axis."""
    return access.position.strides[-1] == 1 and all(bound.position.strides[-1] in (0, 1) for bound in access.bounds)


def is_transposed(access: Access, element_rank: int) -> bool:
    """Whether vectors can be loaded across the lines instead."""
    line, bounds = -1 - element_rank, [bound.position.strides for bound in access.bounds]
    bounds_allow = all(strides[line] in (0, 1) and strides[-1] == 0 for strides in bounds)
    return access.position.strides[line] == 1 and bounds_allow and not is_contiguous(access)


def copy_along_depth(operand: Operand, host: Host) -> Walk:
    groups = operand.batch, operand.lines, operand.depth
    return _copy(groups, operand.access, run_width(operand, operand.depth[-1], host), False, host)


def copy_along_lines(operand: Operand, width: int, host: Host) -> Walk:
    """In panels of `width` lines, if those are one axis."""
    groups = operand.batch, operand.depth, operand.lines
    return _copy(groups, operand.depth_first, width, len(operand.lines) == 1, host)


def run_width(operand: Operand, run: int, host: Host) -> int:
    lanes = host.lanes(operand.dtype)
    return lanes if run <= lanes else COPY_VECTORS * lanes


def _copy(groups: tuple[Shape, ...], access: Access, width: int, in_panels: bool, host: Host) -> Walk:
    dtype = access.buffer.dtype
    source = Source.of(access, Ranks(*map(len, groups)), width, host.lanes(dtype))
    table = [*walk_arguments(groups, [access]), access.buffer.size]
    return Walk(_copy_block(host, dtype, source, width, in_panels), table)


@cache
def _copy_block(host: Host, dtype: np.dtype, source: Source, width: int, in_panels: bool) -> Routine:
    """Takes the walk's parameters, then the target and its line stride. It copies `width` elements at a time.

    If `in_panels`, a last parameter is the stride from each such piece of a line to the next. With several axes in a
    line, that must be `width`. Junk is written to the end of the last piece, rounded up to whole vectors.
    """
    function, lanes = begin(host, [*WALK_PARAMETERS, PointerTo(dtype), I64, *[I64] * in_panels]), host.lanes(dtype)
    target, line_stride = function.parameters[len(WALK_PARAMETERS) :][:2]
    panel_stride = function.parameters[-1] if in_panels else function.constant(width)
    arguments = Arguments(function.parameters[0])
    with rectangles(function, arguments, source.ranks) as rectangle:
        base, cursor, length = arguments.pointer(dtype), rectangle.read_cursor(arguments), rectangle.elements
        bounds = rectangle.read_bounds(arguments, len(source.moving_bounds))
        # A run is whole if it starts below each of these, and then the junk after it is in the buffer too.
        reach = (length - 1) // width * width + round_up(width, lanes)
        last_start = arguments.integer() - reach
        whole_limits = [
            function.maximum(limit - (length - 1) * position.stride, 0) if moves else limit
            for (position, limit), moves in zip(bounds, source.moving_bounds, strict=True)
        ]
        corner = target + (rectangle.first_line * line_stride + rectangle.first_element)
        lines = rectangle.lines
        if source.transposes:
            lines = _copy_transposed(
                rectangle, base, cursor, bounds, _Target(corner, line_stride, width, panel_stride), lanes
            )
        with function.loop(0, lines) as down:
            start, places = cursor.at(down.index), [position.at(down.index) for position, _ in bounds]
            run = _Run(base + start, corner + down.index * line_stride, length, width, panel_stride)
            for place, (position, limit), moves in zip(places, bounds, source.moving_bounds, strict=True):
                run.bounds.append((place, position.stride if moves else function.constant(0), limit))
            if source.contiguous:
                with function.if_(reduce(and_, map(within, places, whole_limits), start <= last_start)):
                    run.copy_whole(lanes, LINES_AHEAD * cursor.line_stride)
                with function.else_():
                    run.copy_masked(lanes)
            else:
                run.copy_elements(cursor.stride)
    return end(function, f"pack {dtype}")


class _Target(NamedTuple):
    corner: Pointer
    line_stride: Register
    width: int
    panel_stride: Register

    def at(self, element: Register) -> Pointer:
        panel = (element.bitcast(U64) // self.width).bitcast(I64)
        return self.corner + (element + panel * (self.panel_stride - self.width))


def _copy_transposed(
    rectangle: Rectangle,
    base: Pointer,
    cursor: Cursor,
    bounds: list[tuple[Cursor, Register]],
    target: _Target,
    lanes: int,
) -> Register:
    """Copies all the lines or, if too few are in bounds, none. Returns how many are left to do."""
    function, group, last_element = base.function, 16 // base.dtype.itemsize, rectangle.elements - 1
    start, stop = function.constant(0), rectangle.lines
    for position, limit in bounds:
        moves, place = position.line_stride != 0, position.start
        start = function.select(moves, function.maximum(start, -place), start)
        stop = function.select(
            moves, function.minimum(stop, limit - place), function.select(within(place, limit), stop, 0)
        )
    enough = stop - start >= group
    # Backwards, because the junk after a line may fall on the start of the next.
    with function.if_(enough), function.loop(last_element & -lanes, -1, -lanes) as along:
        corner = target.at(along.index)
        elements = (function.minimum(along.index + lane, last_element) for lane in range(lanes))
        sources = [base + (cursor.start + element * cursor.stride) for element in elements]

        def clear(first: Register | int, last: Register) -> None:
            if bounds:
                with function.loop(first, last) as down:
                    (corner + down.index * target.line_stride).store(function.constant(0, base.dtype, lanes))

        clear(0, start)
        with function.loop(start, stop, group) as down:
            line = function.minimum(down.index, stop - group)
            for i, vector in enumerate(load_transposed([source + line for source in sources])):
                (corner + (line + i) * target.line_stride).store(vector)
        clear(stop, rectangle.lines)
    return function.select(enough, 0, rectangle.lines)


class _Run:
    """Writes the copy of one line of a rectangle."""

    def __init__(self, source: Pointer, target: Pointer, length: Register, width: int, panel_stride: Register) -> None:
        self.function, self.source, self.target, self.length = source.function, source, target, length
        self.width, self.panel_stride = width, panel_stride
        self.bounds: list[tuple[Register, Register, Register]] = []
        """Each one's position at the start of the run, its stride and its limit."""

    def copy_whole(self, lanes: int, ahead: Register) -> None:
        for position, offsets in self._pieces(lanes):
            prefetch(self.source + position + ahead, nearest=False)
            for offset, target in offsets:
                target.store((self.source + position + offset).load(lanes))

    def copy_masked(self, lanes: int) -> None:
        function, start, stop = self.function, self.function.constant(0), self.length
        for place, stride, limit in self.bounds:
            if stride.known == 0:
                stop = function.select(within(place, limit), stop, 0)
            else:
                start, stop = function.maximum(start, -place), function.minimum(stop, limit - place)
        # A masked load with no lanes is slow where it points at no memory.
        with function.if_(stop <= start):
            for _, offsets in self._pieces(lanes):
                for _, target in offsets:
                    target.store(function.constant(0, target.dtype, lanes))
        with function.else_():
            for position, offsets in self._pieces(lanes):
                for offset, target in offsets:
                    before, until = (first_lanes(function, x - position - offset, lanes) for x in (start, stop))
                    target.store((self.source + position + offset).load(lanes, mask=until & ~before))

    def copy_elements(self, stride: Register) -> None:
        function = self.function
        with function.loop(0, self.length) as along:
            holds = [within(place + along.index * step, limit) for place, step, limit in self.bounds]
            element = (self.source + along.index * stride).load(mask=reduce(and_, holds) if holds else None)
            piece = (along.index.bitcast(U64) // self.width).bitcast(I64)
            (self.target + (along.index + piece * (self.panel_stride - self.width))).store(element)

    def _pieces(self, lanes: int) -> Iterator[tuple[Register, list[tuple[int, Pointer]]]]:
        """Write a loop. Gives where a piece starts in the run, and each vector's offset from there and its target."""
        with self.function.loop(0, self.length, self.width, [self.target]) as along:
            yield along.index, [(offset, along.carried[0] + offset) for offset in range(0, self.width, lanes)]
            along.next = [along.carried[0] + self.panel_stride]
