"""Walks a block of a matrix whose lines, and whose elements in a line, each stand for several axes.

The block falls into rectangles, in each of which only the last axis of either group moves. Every position is then
affine, and an index is divided into coordinates only once for each rectangle.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from codegen.cpu.routines import TABLE, Arguments, dot, unravel
from codegen.cpu.task import Address, Argument, Routine
from codegen.ir import Shape
from codegen.kernels import Access
from codegen.llvm.builder import I64, U8, Function, Pointer, Register

WALK_PARAMETERS = (TABLE, I64, I64, I64, I64, I64)
"""A walking routine starts with its table, the batch, the first line and their count, and the same for elements."""


class Walk(NamedTuple):
    """A routine that another one calls, and the table that it takes first."""

    routine: Routine
    table: list[Argument]


def with_walks(arguments: Sequence[Argument], walks: Sequence[Walk | None]) -> list[Argument]:
    """A table that goes on with what a `WalkCall` reads for each walk, and then with their own tables."""
    table, start = list(arguments), len(arguments) + 2 * len(walks)
    for walk in walks:
        table += [walk.routine if walk else 0, start]
        start += len(walk.table) if walk else 0
    return table + [word for walk in walks if walk for word in walk.table]


class WalkCall:
    def __init__(self, arguments: Arguments, table: Pointer) -> None:
        self.routine, self.table = arguments.pointer(U8), table + arguments.integer()

    def __call__(self, *arguments: Register | Pointer | int) -> None:
        function = self.table.function
        words = [function.constant(x) if isinstance(x, int) else x for x in arguments]
        function.call(self.routine, [self.table, *words])


class Ranks(NamedTuple):
    """How many axes each group has: one or more."""

    batch: int
    lines: int
    elements: int


class Cursor(NamedTuple):
    """A position over a rectangle."""

    start: Register
    line_stride: Register
    stride: Register

    def at(self, line: Register) -> Register:
        return self.start + line * self.line_stride


class Rectangle(NamedTuple):
    first_line: Register
    """Counted from the block's corner, as is `first_element`."""
    lines: Register
    first_element: Register
    elements: Register
    coordinates: list[Register]
    ranks: Ranks

    def read_cursor(self, arguments: Arguments) -> Cursor:
        offset, strides = arguments.integer(), arguments.integers(len(self.coordinates))
        return Cursor(dot(self.coordinates, strides, offset), strides[-1 - self.ranks.elements], strides[-1])

    def read_bounds(self, arguments: Arguments, count: int) -> list[tuple[Cursor, Register]]:
        return [(self.read_cursor(arguments), arguments.integer()) for _ in range(count)]


def walk_arguments(groups: Sequence[Shape], accesses: Sequence[Access]) -> list[Argument]:
    """The extents that `rectangles` reads. Then each access's address, cursor and bounds."""
    arguments: list[Argument] = [extent for group in groups for extent in group[1:]]
    for buffer, position, bounds in accesses:
        arguments += [0 if buffer.kind == "counting" else Address(buffer), position.offset, *position.strides]
        for bound in bounds:
            arguments += [bound.position.offset, *bound.position.strides, bound.limit]
    return arguments


@contextmanager
def rectangles(function: Function, arguments: Arguments, ranks: Ranks) -> Iterator[Rectangle]:
    batch, first_line, lines, first_element, elements = function.parameters[1 : len(WALK_PARAMETERS)]
    batch_extents, line_extents, element_extents = (arguments.integers(rank - 1) for rank in ranks)
    outer = unravel(batch, batch_extents)
    with (
        runs(function, line_extents, first_line, lines) as (line, height, middle),
        runs(function, element_extents, first_element, elements) as (element, length, inner),
    ):
        yield Rectangle(line, height, element, length, outer + middle + inner, ranks)


@contextmanager
def runs(
    function: Function, later_extents: Sequence[Register], first: Register, count: Register
) -> Iterator[tuple[Register, Register, list[Register]]]:
    """Cut `count` indices where the last axis wraps. Gives how many came before, the run's length, and its start."""
    if not later_extents:
        yield function.constant(0), count, [first]
        return
    with function.while_([function.constant(0), *unravel(first, later_extents)]) as loop:
        done, *coordinates = loop.carried
        loop.exit_unless(done < count)
        length = function.minimum(count - done, later_extents[-1] - coordinates[-1])
        yield done, length, coordinates
        following, carry = [function.constant(0)], function.constant(1)
        for coordinate, extent in zip(coordinates[-2:0:-1], later_extents[-2::-1], strict=True):
            wraps = coordinate + carry == extent
            following.append(function.select(wraps, 0, coordinate + carry))
            carry = wraps.cast(I64)
        loop.next = [done + length, coordinates[0] + carry, *reversed(following)]
