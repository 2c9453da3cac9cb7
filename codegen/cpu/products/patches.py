"""Reads overlapping windows from one padded copy of the image under them, through tables of offsets.

Packing copies an element once for each window that holds it. A patch has it once.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.axes import simplify_groups, steps_along
from codegen.cpu.products.packing import COPY_VECTORS, copy_along_depth
from codegen.cpu.products.product import Operand
from codegen.cpu.products.walks import WALK_PARAMETERS, Walk, WalkCall, runs, with_walks
from codegen.cpu.routines import CACHE_LINE, Arguments, begin, dot, end, unravel
from codegen.cpu.task import Routine
from codegen.ir import Shape
from codegen.kernels import pick_axes
from codegen.llvm.builder import I64, Pointer, PointerTo, Register
from codegen.sizes import ceil_div, round_up, row_major_strides


class Steps(NamedTuple):
    """How a group of axes moves through the padded image."""

    extents: Shape
    strides: tuple[int, ...]

    @property
    def ascends(self) -> bool:
        reaches = [(extent - 1) * stride for extent, stride in zip(*self, strict=True)]
        return all(self.strides[axis] > sum(reaches[axis + 1 :]) for axis, reach in enumerate(reaches) if reach)

    def spread(self, count: int) -> int:
        """The most that this many neighbouring indices can lie apart."""
        total, inner, covered = 0, 1, 0
        for extent, stride in reversed(list(zip(*self, strict=True))):
            if extent > 1:
                total += ceil_div(count - 1, inner) * max(stride - covered, 0)
                inner, covered = inner * extent, extent * stride
        return min(total, sum((extent - 1) * stride for extent, stride in zip(*self, strict=True)))


class Patch(NamedTuple):
    image: Operand
    """The padded image, which has channels last whatever the source has. Its depth is one axis."""
    lines: Steps
    depth: Steps

    def room(self, lines: int, depth: int, host: Host) -> int:
        """How many elements of scratch a block of this size takes, in whole cache lines."""
        size = self.lines.spread(lines) + self.depth.spread(depth) + 1 + COPY_VECTORS * host.lanes(self.image.dtype)
        return round_up(size, CACHE_LINE // self.image.dtype.itemsize)


@dataclass
class _Direction:
    """An axis of the image, and how many of its elements each of the operand's axes steps over."""

    extent: int
    multiples: dict[int, int]


def find_patch(operand: Operand) -> Patch | None:
    """None unless neighbouring lines and depths lie close together in the image."""
    first, middle = len(operand.batch), len(operand.batch) + len(operand.lines)
    extents = operand.batch + operand.lines + operand.depth
    groups = range(first, middle), range(middle, len(extents))
    directions = _directions(operand, extents)
    shared = [x for x in directions if min(x.multiples) < middle <= max(x.multiples)]

    def place(direction: _Direction) -> tuple[int, bool, int]:
        """Keeps the order of both groups, if they agree on that of the shared directions."""
        axis = min(direction.multiples)
        group = groups[axis >= middle]
        return sum(any(a in group and a < axis for a in x.multiples) for x in shared), direction in shared, axis

    directions.sort(key=place)
    shape = tuple(direction.extent for direction in directions)
    units = row_major_strides(shape)
    strides = {axis: k * unit for x, unit in zip(directions, units, strict=True) for axis, k in x.multiples.items()}
    lines, depth = (Steps(extents[x.start : x.stop], tuple(strides.get(axis, 0) for axis in x)) for x in groups)
    if not directions or not lines.ascends or not depth.ascends:
        return None
    access = pick_axes(operand.access, [*range(first), *(next(iter(x.multiples)) for x in directions)])
    (_, shape), [access] = simplify_groups((operand.batch, shape), [access])
    if len(shape) == 1:
        shape, access = (1, *shape), pick_axes(access, [*range(first), None, first])
    return Patch(Operand(operand.batch, shape[:-1], shape[-1:], access), lines, depth)


def _directions(operand: Operand, extents: Shape) -> list[_Direction]:
    """Axes share a direction where one steps by a multiple of the other, and stays within its reach."""
    steps = {axis: steps_along(operand.access, axis) for axis in range(len(operand.batch), len(extents))}
    directions: list[_Direction] = []
    # A band of one image keeps its axis, so that it shares its routines with the other bands.
    moving = [axis for axis in steps if extents[axis] > 1 or (axis == len(operand.batch) and steps[axis][0])]
    for axis in sorted(moving, key=lambda axis: abs(steps[axis][0])):
        for direction in directions:
            unit = steps[next(iter(direction.multiples))]
            multiple = unit[0] and steps[axis][0] // unit[0]
            if 0 < multiple < direction.extent and steps[axis] == tuple(multiple * step for step in unit):
                direction.extent += multiple * (extents[axis] - 1)
                direction.multiples[axis] = multiple
                break
        else:
            directions.append(_Direction(extents[axis], {axis: 1}))
    return directions


def table_room(count: int, dtype: np.dtype) -> int:
    """How many elements of scratch a table of offsets takes."""
    return round_up(I64.itemsize * count + CACHE_LINE, CACHE_LINE) // dtype.itemsize


def copy_patch(patch: Patch, host: Host) -> Walk:
    """Takes the walk's parameters, the target, and tables for the offsets in it of lines and of depths, or 0."""
    groups = patch.lines, patch.depth
    arguments = [patch.image.depth[0], *(word for steps in groups for word in (*steps.extents[1:], *steps.strides))]
    routine = _routine(host, patch.image.dtype, len(patch.lines.extents), len(patch.depth.extents))
    return Walk(routine, with_walks(arguments, [copy_along_depth(patch.image, host)]))


@cache
def _routine(host: Host, dtype: np.dtype, line_rank: int, depth_rank: int) -> Routine:
    function = begin(host, [*WALK_PARAMETERS, PointerTo(dtype), PointerTo(I64), PointerTo(I64)])
    table, batch, first_line, lines, first_depth, depth, target, *tables = function.parameters
    arguments = Arguments(table)
    length, start, stop = arguments.integer(), function.constant(0), function.constant(1)
    for number, (rank, first, count) in enumerate([(line_rank, first_line, lines), (depth_rank, first_depth, depth)]):
        extents, strides = arguments.integers(rank - 1), arguments.integers(rank)
        lowest, highest = (dot(unravel(index, extents), strides, first.like(0)) for index in (first, first + count - 1))
        start, stop = start + lowest, stop + highest
        with function.if_(tables[number].address() != 0):
            _list_offsets(tables[number], extents, strides, first, count, lowest)
    copy = WalkCall(arguments, table)
    # The end of one line of the image, then whole lines, then the start of one more.
    with function.while_([start]) as loop:
        (position,) = loop.carried
        loop.exit_unless(position < stop)
        line, element = unravel(position, [length])
        elements = function.minimum(length - element, stop - position)
        count = function.select(elements == length, (stop - position) // length, 1)
        copy(batch, line, count, element, elements, target + (position - start), length)
        loop.next = [position + count * elements]
    return end(function, f"patch {dtype}")


def _list_offsets(
    table: Pointer,
    extents: Sequence[Register],
    strides: Sequence[Register],
    first: Register,
    count: Register,
    lowest: Register,
) -> None:
    function, lanes = table.function, 4
    with runs(function, extents, first, count) as (done, length, coordinates):
        offsets = dot(coordinates, strides, -lowest) + function.vector(range(lanes)) * strides[-1]
        with function.loop(done, done + length, lanes, [offsets]) as along:
            (table + along.index).store(along.carried[0])
            along.next = [along.carried[0] + strides[-1] * lanes]
