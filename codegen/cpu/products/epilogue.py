"""Finishes a strip of totals while it is in the nearest cache: the elementwise work after a product, and its stores."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import store_first
from codegen.cpu.products.product import Product
from codegen.cpu.products.walks import WALK_PARAMETERS, Cursor, Ranks, Rectangle, Walk, rectangles, walk_arguments
from codegen.cpu.routines import Arguments, begin, end, first_lanes, within
from codegen.cpu.task import Routine
from codegen.kernels import Access, Body, Instruction
from codegen.llvm.bodies import emit_body
from codegen.llvm.builder import BOOL, I64, PointerTo, Register


class _Kind(NamedTuple):
    """What the text depends on, of one access."""

    dtype: np.dtype
    counting: bool
    stride: int | None
    """Along the last axis: 0, 1, or None for any other."""
    bounds: int

    @staticmethod
    def of(access: Access) -> "_Kind":
        buffer, stride = access.buffer, access.position.strides[-1]
        return _Kind(buffer.dtype, buffer.kind == "counting", stride if stride in (0, 1) else None, len(access.bounds))


def epilogue(product: Product, host: Host) -> Walk:
    """Takes the walk's parameters, then the totals and their row stride."""
    finish, groups = product.finish, (product.batch, product.rows, product.columns)
    accesses = finish.loads + finish.stores
    ragged = product.columns[-1] % host.lanes(product.dtype) != 0
    routine = _routine(
        host, product.dtype, finish.body, tuple(map(_Kind.of, accesses)), Ranks(*map(len, groups)), ragged
    )
    return Walk(routine, walk_arguments(groups, accesses))


@lru_cache(1024)
def _routine(host: Host, dtype: np.dtype, body: Body, kinds: tuple[_Kind, ...], ranks: Ranks, ragged: bool) -> Routine:
    function, lanes = begin(host, [*WALK_PARAMETERS, PointerTo(dtype), I64]), host.lanes(dtype)
    arguments, (totals, totals_row) = Arguments(function.parameters[0]), function.parameters[-2:]
    with rectangles(function, arguments, ranks) as rectangle:
        places = [_Place(kind, rectangle, arguments) for kind in kinds]
        corner = totals + (rectangle.first_line * totals_row + rectangle.first_element)
        with function.loop(0, rectangle.lines) as down, function.loop(0, rectangle.elements, lanes) as along:
            remaining = rectangle.elements - along.index if ragged else function.constant(lanes)
            point = _Point(down.index, along.index, remaining, lanes)

            def leaf(instruction: Instruction, operands: list[Register]) -> Register:
                if instruction.function == "total":
                    return (corner + down.index * totals_row + along.index).load(lanes)
                return places[instruction.attribute].load(point, *operands)

            results = emit_body(function, body, lanes, leaf)
            for place, result in zip(places[len(places) - len(results) :], results, strict=True):
                place.store(point, result, host)
    return end(function, "epilogue")


class _Point(NamedTuple):
    """One vector of a rectangle."""

    line: Register
    element: Register
    remaining: Register
    lanes: int

    @property
    def mask(self) -> Register:
        function = self.line.function
        if self.remaining.known is not None:
            return function.constant(True, BOOL, self.lanes)
        return first_lanes(function, function.minimum(self.remaining, self.lanes), self.lanes)

    def positions(self, cursor: Cursor) -> Register:
        return cursor.at(self.line) + (self.line.function.vector(range(self.lanes)) + self.element) * cursor.stride


class _Place:
    """Writes the loads or stores of one access."""

    def __init__(self, kind: _Kind, rectangle: Rectangle, arguments: Arguments) -> None:
        self.kind, self.base = kind, arguments.pointer(kind.dtype)
        self.cursor, self.bounds = rectangle.read_cursor(arguments), rectangle.read_bounds(arguments, kind.bounds)

    def load(self, point: _Point, displacement: Register | None = None) -> Register:
        function, kind, lanes = self.base.function, self.kind, point.lanes
        if not self.bounds and not kind.counting and displacement is None and kind.stride is not None:
            line = self.base + self.cursor.at(point.line)
            if kind.stride == 0:
                return line.load()
            at = line + point.element
            if point.remaining.known is not None:
                return at.load(lanes)
            whole = point.remaining >= lanes
            return function.choose(whole, lambda: [at.load(lanes)], lambda: [at.load(lanes, mask=point.mask)])[0]
        mask = point.mask
        for position, limit in self.bounds:
            mask &= within(point.positions(position), limit)
        positions = point.positions(self.cursor) + (0 if displacement is None else displacement)
        if kind.counting:
            return function.select(mask, positions, 0)
        if kind.stride == 1 and displacement is None:
            return (self.base + self.cursor.at(point.line) + point.element).load(lanes, mask=mask)
        return self.base.gather(positions, mask=mask)

    def store(self, point: _Point, vector: Register, host: Host) -> None:
        function, stride = self.base.function, 1 if self.kind.stride == 1 else self.cursor.stride
        at = self.base + self.cursor.at(point.line) + point.element * stride
        with function.if_(point.remaining >= point.lanes):
            if self.kind.stride == 1:
                at.store(vector)
            else:
                for lane in range(point.lanes):
                    (at + lane * stride).store(vector.extract(lane))
        if point.remaining.known is not None:
            return
        with function.else_():
            if self.kind.stride == 1:
                store_first(host, at, vector, point.remaining)
            else:
                with function.loop(0, point.remaining) as lane_loop:
                    (at + lane_loop.index * stride).store(vector.extract(lane_loop.index))
