"""Runs of kernels with very few elements, such as counters and conditions, as one routine with no loop nests."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeGuard

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.routines import MOST_REMEMBERED_TEXTS, Arguments, new_entry
from codegen.cpu.task import ENTRY, Address, Argument, Routine, Task
from codegen.ir import Combiner
from codegen.kernels import Access, Affine, Body, Buffer, Instruction, Kernel, Map, Scatter
from codegen.llvm.bodies import apply, emit_body
from codegen.llvm.builder import I64, Function, Pointer, Register

MOST_ELEMENTS = 8
MOST_UNROLLED_INSTRUCTIONS = 64
TRIPS_IN_A_BURST = 256
"""A loop that is one such routine makes this many trips in a call, and the runtime then looks for signals."""


class _Place(NamedTuple):
    """An access without its address."""

    dtype: np.dtype
    counting: bool
    offsets: tuple[int | None, ...]
    """For each point, and None where a bound does not hold."""


class _Points(NamedTuple):
    body: Body
    loads: tuple[_Place, ...]
    stores: tuple[_Place, ...]


class _OneRow(NamedTuple):
    dtype: np.dtype
    combiner: Combiner | None
    width: int


def is_scalar(kernel: Kernel) -> TypeGuard[Map | Scatter]:
    if isinstance(kernel, Scatter):
        return kernel.indices.size == 1 and kernel.width <= MOST_ELEMENTS
    if not isinstance(kernel, Map):
        return False
    points, length = math.prod(kernel.extents), len(kernel.formula.body.instructions)
    return points == 1 or (points <= MOST_ELEMENTS and points * length <= MOST_UNROLLED_INSTRUCTIONS)


def scalar_task(kernels: Sequence[Map | Scatter], flag: Buffer, host: Host, repeats: bool = False) -> Task:
    """Its first argument is the flag. If it `repeats`, it runs the kernels again while that is not 0, for a while."""
    steps: list[_Points | _OneRow] = []
    arguments: list[Argument] = [Address(flag)]
    for kernel in kernels:
        if isinstance(kernel, Scatter):
            steps.append(_OneRow(kernel.target.dtype, kernel.combiner, kernel.width))
            arguments += [*map(Address, kernel.reads), kernel.target.size // kernel.width]
            continue
        body, loads, stores = kernel.formula
        points = list(np.ndindex(kernel.extents))
        steps.append(_Points(body, *(tuple(_place(x, points) for x in accesses) for accesses in (loads, stores))))
        for buffer, (offset, _), _ in loads + stores:
            arguments.append(offset if buffer.kind == "counting" else Address(buffer, offset))
    return Task(_routine(tuple(steps), repeats, host), arguments)


def _place(access: Access, points: Sequence[tuple[int, ...]]) -> _Place:
    def travel(affine: Affine, point: tuple[int, ...]) -> int:
        return sum(stride * index for stride, index in zip(affine.strides, point, strict=True))

    def exists(point: tuple[int, ...]) -> bool:
        return all(0 <= position.offset + travel(position, point) < limit for position, limit in access.bounds)

    offsets = tuple(travel(access.position, point) if exists(point) else None for point in points)
    return _Place(access.buffer.dtype, access.buffer.kind == "counting", offsets)


@lru_cache(MOST_REMEMBERED_TEXTS)
def _routine(steps: tuple[_Points | _OneRow, ...], repeats: bool, host: Host) -> Routine:
    function = new_entry(host)

    def run_steps() -> Pointer:
        arguments = Arguments(function.parameters[0])
        flag = arguments.pointer(I64)
        for step in steps:
            if isinstance(step, _Points):
                _write_points(function, step, arguments)
            else:
                _write_row(function, step, arguments)
        return flag

    if repeats:
        with function.while_([function.constant(TRIPS_IN_A_BURST)]) as burst:
            burst.exit_unless((run_steps().load() != 0) & (burst.carried[0] > 1))
            burst.next = [burst.carried[0] - 1]
    else:
        run_steps()
    function.export(ENTRY)
    return Routine("scalars", str(function.module))


def _write_points(function: Function, step: _Points, arguments: Arguments) -> None:
    sources = [arguments.integer() if x.counting else arguments.pointer(x.dtype) for x in step.loads]
    targets = [arguments.pointer(x.dtype) for x in step.stores]
    for point in range(len(step.stores[0].offsets)):

        def leaf(instruction: Instruction, operands: list[Register], point: int = point) -> Register:
            offset = step.loads[instruction.attribute].offsets[point]
            if offset is None:
                return function.constant(0, instruction.dtype)
            element = sum(operands, sources[instruction.attribute] + offset)
            return element.load() if isinstance(element, Pointer) else element

        for target, place, value in zip(targets, step.stores, emit_body(function, step.body, 1, leaf), strict=True):
            (target + (place.offsets[point] or 0)).store(value)


def _write_row(function: Function, step: _OneRow, arguments: Arguments) -> None:
    row, updates, target = arguments.pointer(I64).load(), arguments.pointer(step.dtype), arguments.pointer(step.dtype)
    with function.if_((row >= 0) & (row < arguments.integer())):
        for column in range(step.width):
            element, update = target + (row * step.width + column), (updates + column).load()
            element.store(
                apply(function, step.combiner, step.dtype, element.load(), update) if step.combiner else update
            )
