"""Copies a block of an operand into scratch, in the order in which a microkernel reads it."""

from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import first_lanes, load_transposed
from codegen.cpu.products.routines import begin, end, prefetch
from codegen.cpu.products.walks import WALK_PARAMETERS, Ranks, rectangles, within
from codegen.cpu.routines import Arguments
from codegen.cpu.task import Routine
from codegen.kernels import Access
from codegen.llvm.builder import BOOL, I64, U64, Function, Pointer, PointerTo, Register

LINES_AHEAD = 8
"""How far ahead a copy asks for memory: lines that are far apart are no stream that a processor foresees."""


class Source(NamedTuple):
    """What the text of a copy depends on."""

    ranks: Ranks
    contiguous: bool
    moving_bounds: tuple[bool, ...]
    """For each bound, whether it changes along the last axis."""

    @staticmethod
    def of(access: Access, ranks: Ranks) -> "Source":
        return Source(ranks, is_contiguous(access), tuple(bound.position.strides[-1] != 0 for bound in access.bounds))


def is_contiguous(access: Access) -> bool:
    """Whether vectors can be loaded along the last axis."""
    return access.position.strides[-1] == 1 and all(bound.position.strides[-1] in (0, 1) for bound in access.bounds)


@cache
def copy_block(host: Host, dtype: np.dtype, source: Source, width: int, in_panels: bool) -> Routine:
    """Takes the walk's parameters, then the target and its line stride. It copies `width` elements at a time.

    If `in_panels`, a last parameter is the stride from each such piece of a line to the next. With several axes in a
    line, that must be `width`. Junk is written to the end of the last piece, rounded up to whole vectors.
    """
    function = begin(host, [*WALK_PARAMETERS, PointerTo(dtype), I64, *[I64] * in_panels])
    target, line_stride = function.parameters[len(WALK_PARAMETERS) :][:2]
    panel_stride = function.parameters[-1] if in_panels else function.constant(width)
    arguments = Arguments(function.parameters[0])
    with rectangles(function, arguments, source.ranks) as rectangle:
        base, cursor = arguments.pointer(dtype), rectangle.read_cursor(arguments)
        bounds = rectangle.read_bounds(arguments, len(source.moving_bounds))
        corner = target + (rectangle.first_line * line_stride + rectangle.first_element)
        with function.loop(0, rectangle.lines) as down:
            line = _Line(function, base + cursor.at(down.index), corner + down.index * line_stride, rectangle.elements)
            for (position, limit), moves in zip(bounds, source.moving_bounds, strict=True):
                line.add_bound(position.at(down.index), position.stride if moves else None, limit)
            if source.contiguous:
                line.copy_vectors(host.lanes(dtype), width, panel_stride, LINES_AHEAD * cursor.line_stride)
            else:
                line.copy_elements(cursor.stride, width, panel_stride)
    return end(function, f"pack {dtype}")


class _Line:
    """Writes the copy of one run."""

    def __init__(self, function: Function, source: Pointer, target: Pointer, length: Register) -> None:
        self.function, self.source, self.target, self.length = function, source, target, length
        self.inside = function.constant(True, BOOL)
        self.moving: list[tuple[Register, Register, Register]] = []

    def add_bound(self, position: Register, stride: Register | None, limit: Register) -> None:
        if stride is None:
            self.inside &= within(position, limit)
        else:
            self.moving.append((position, stride, limit))

    def copy_elements(self, stride: Register, width: int, panel_stride: Register) -> None:
        function = self.function
        with function.loop(0, self.length) as along:
            inside = self.inside
            for position, step, limit in self.moving:
                inside &= within(position + along.index * step, limit)
            panel = (along.index.bitcast(U64) // width).bitcast(I64)
            element = (self.source + along.index * stride).load(mask=inside)
            (self.target + (along.index + panel * (panel_stride - width))).store(element)

    def copy_vectors(self, lanes: int, width: int, panel_stride: Register, ahead: Register) -> None:
        function, offsets = self.function, range(0, width, lanes)
        start = function.constant(0)
        stop = function.select(self.inside, self.length, 0)
        for position, _, limit in self.moving:
            start, stop = function.maximum(start, -position), function.minimum(stop, limit - position)

        def clamp(count: Register) -> Register:
            return function.maximum(function.minimum(count, 2 * width), 0)

        with function.loop(0, self.length, width, [self.target]) as along:
            source, target = self.source + along.index, along.carried[0]
            prefetch(source + ahead, nearest=False)
            before, after = start - along.index, stop - along.index
            whole = after >= offsets[-1] + lanes
            with function.if_(whole & (before <= 0) if self.moving else whole):
                for offset in offsets:
                    (target + offset).store((source + offset).load(lanes))
            with function.else_():
                # A masked load with no lanes is slow where it points at no memory.
                with function.if_(after <= 0):
                    for offset in offsets:
                        (target + offset).store(function.constant(0, target.dtype, lanes))
                with function.else_():
                    for offset in offsets:
                        mask = first_lanes(function, (clamp(after) if self.moving else after) - offset, lanes)
                        if self.moving:
                            mask &= ~first_lanes(function, clamp(before) - offset, lanes)
                        (target + offset).store((source + offset).load(lanes, mask=mask))
            along.next = [target + panel_stride]


@cache
def transpose(host: Host, dtype: np.dtype) -> Routine:
    """Takes `(source, its line stride, target, its line stride, lines, elements in each)`.

    It rounds the lines up to a whole vector, and their elements up to 16 bytes.
    """
    function, lanes = begin(host, [PointerTo(dtype), I64, PointerTo(dtype), I64, I64, I64]), host.lanes(dtype)
    source, source_stride, target, target_stride, lines, elements = function.parameters
    with function.loop(0, lines, lanes) as down:
        starts = [source + (down.index + i) * source_stride for i in range(lanes)]
        with function.loop(0, elements, 16 // dtype.itemsize) as along:
            corner = target + (along.index * target_stride + down.index)
            for i, vector in enumerate(load_transposed([start + along.index for start in starts])):
                (corner + i * target_stride).store(vector)
    return end(function, f"transpose {dtype}")
