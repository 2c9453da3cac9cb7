"""Runs of kernels with very few elements, such as counters and conditions, as one routine with no loop nests."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.routines import MOST_REMEMBERED_TEXTS, Arguments, end, new_entry
from codegen.cpu.task import Address, Argument, Routine, Task
from codegen.ir import Combiner
from codegen.kernels import Access, Affine, Body, Buffer, Instruction, Kernel, Map, Scatter
from codegen.llvm.bodies import apply, emit_body
from codegen.llvm.builder import Function, Register

MOST_ELEMENTS = 8
MOST_UNROLLED_INSTRUCTIONS = 64
TRIPS_IN_A_BURST = 256
"""A loop that is one such routine makes this many trips in a call, and the runtime then looks for signals."""


class _Place(NamedTuple):
    """An access without its address."""

    dtype: np.dtype
    cell: int | None
    """A buffer of one element is a cell, which stays in a register from the start of the routine to its end."""
    counting: bool
    offsets: tuple[int | None, ...]
    """For each point, and None where a bound does not hold."""


class _Points(NamedTuple):
    body: Body
    loads: tuple[_Place, ...]
    stores: tuple[_Place, ...]


class _OneRow(NamedTuple):
    combiner: Combiner | None
    row: _Place
    updates: _Place


def is_scalar(kernel: Kernel) -> TypeGuard[Map | Scatter]:
    if isinstance(kernel, Scatter):
        return kernel.indices.size == 1 and kernel.width <= MOST_ELEMENTS
    if not isinstance(kernel, Map):
        return False
    points, length = math.prod(kernel.extents), len(kernel.formula.body.instructions)
    return points == 1 or (points <= MOST_ELEMENTS and points * length <= MOST_UNROLLED_INSTRUCTIONS)


def scalar_task(kernels: Sequence[Map | Scatter], flag: Buffer, host: Host, repeats: bool = False) -> Task:
    """Its first argument is the flag. If it `repeats`, it runs the kernels again while that is not 0, for a while."""
    named = [flag, *(buffer for kernel in kernels for buffer in kernel.reads + kernel.writes)]
    targets = {kernel.target for kernel in kernels if isinstance(kernel, Scatter)}
    cells = {x: number for number, x in enumerate(dict.fromkeys(x for x in named if x.size == 1 and x not in targets))}
    arguments: list[Argument] = [*map(Address, cells)]

    def place(access: Access, points: Sequence[tuple[int, ...]]) -> _Place:
        buffer, (offset, _), _ = access
        if buffer not in cells:
            arguments.append(offset if buffer.kind == "counting" else Address(buffer, offset))
        return _Place(buffer.dtype, cells.get(buffer), buffer.kind == "counting", _offsets(access, points))

    steps: list[_Points | _OneRow] = []
    for kernel in kernels:
        if isinstance(kernel, Scatter):
            row = list(np.ndindex(kernel.width))
            index = place(Access(kernel.indices, Affine(0, ())), [()])
            steps.append(_OneRow(kernel.combiner, index, place(Access(kernel.updates, Affine(0, (1,))), row)))
            arguments += [Address(kernel.target), kernel.target.size // kernel.width]
        else:
            (body, *accesses), points = kernel.formula, list(np.ndindex(kernel.extents))
            steps.append(_Points(body, *(tuple(place(x, points) for x in group) for group in accesses)))
    return Task(_routine(tuple(x.dtype for x in cells), tuple(steps), repeats, host), arguments)


def _offsets(access: Access, points: Sequence[tuple[int, ...]]) -> tuple[int | None, ...]:
    def travel(affine: Affine, point: tuple[int, ...]) -> int:
        return sum(stride * index for stride, index in zip(affine.strides, point, strict=True))

    def exists(point: tuple[int, ...]) -> bool:
        return all(0 <= position.offset + travel(position, point) < limit for position, limit in access.bounds)

    return tuple(travel(access.position, point) if exists(point) else None for point in points)


@lru_cache(MOST_REMEMBERED_TEXTS)
def _routine(cells: tuple[np.dtype, ...], steps: tuple[_Points | _OneRow, ...], repeats: bool, host: Host) -> Routine:
    function = new_entry(host)
    arguments = Arguments(function.parameters[0])
    homes = [arguments.pointer(dtype) for dtype in cells]
    written = sorted({x.cell for step in steps if isinstance(step, _Points) for x in step.stores if x.cell is not None})
    writer = _Writer(function, arguments, [home.load() for home in homes])
    if repeats:
        with function.while_([function.constant(TRIPS_IN_A_BURST), *(writer.cells[x] for x in written)]) as burst:
            left, *carried = burst.carried
            for cell, value in zip(written, carried, strict=True):
                writer.cells[cell] = value
            writer.write(steps)
            burst.exit_unless((writer.cells[0] != 0) & (left > 1))
            burst.next = [left - 1, *(writer.cells[x] for x in written)]
    else:
        writer.write(steps)
    for cell in written:
        homes[cell].store(writer.cells[cell])
    return end(function, "scalars")


class _Writer:
    def __init__(self, function: Function, arguments: Arguments, cells: list[Register]) -> None:
        self._function, self._arguments, self.cells = function, arguments, cells

    def write(self, steps: Sequence[_Points | _OneRow]) -> None:
        for step in steps:
            if isinstance(step, _Points):
                self._points(step)
            else:
                self._row(step)

    def _loader(self, place: _Place) -> Callable[[int, Sequence[Register]], Register]:
        """Takes a point, and a gather's displacement if there is one."""
        base: Any = None
        if place.cell is None:
            base = self._arguments.integer() if place.counting else self._arguments.pointer(place.dtype)

        def load(point: int, displacement: Sequence[Register]) -> Register:
            if (offset := place.offsets[point]) is None:
                return self._function.constant(0, place.dtype)
            if place.cell is not None:
                return self.cells[place.cell]
            element: Any = sum(displacement, base + offset)
            return element if place.counting else element.load()

        return load

    def _points(self, step: _Points) -> None:
        loaders = list(map(self._loader, step.loads))
        targets = [self._arguments.pointer(x.dtype) if x.cell is None else x.cell for x in step.stores]
        for point in range(len(step.stores[0].offsets)):

            def leaf(instruction: Instruction, operands: list[Register], point: int = point) -> Register:
                return loaders[instruction.attribute](point, operands)

            values = emit_body(self._function, step.body, 1, leaf)
            for target, place, value in zip(targets, step.stores, values, strict=True):
                if isinstance(target, int):
                    self.cells[target] = value
                else:
                    (target + (place.offsets[point] or 0)).store(value)

    def _row(self, step: _OneRow) -> None:
        function, dtype, width = self._function, step.updates.dtype, len(step.updates.offsets)
        row, updates = self._loader(step.row)(0, ()), self._loader(step.updates)
        target, rows = self._arguments.pointer(dtype), self._arguments.integer()
        with function.if_((row >= 0) & (row < rows)):
            for column in range(width):
                element, update = target + (row * width + column), updates(column, ())
                element.store(
                    apply(function, step.combiner, dtype, element.load(), update) if step.combiner else update
                )
