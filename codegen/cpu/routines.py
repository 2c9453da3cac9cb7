"""What all routines share: how one begins and ends, its table of arguments, and arithmetic on positions."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import DTypeLike

from codegen.cpu.host import Host
from codegen.cpu.task import ENTRY, Routine
from codegen.llvm.builder import I32, I64, U8, U64, Function, Index, Module, Pointer, PointerTo, Register, Target
from codegen.sizes import ceil_div

MOST_REMEMBERED_TEXTS = 2048
CACHE_LINE = 64
TABLE = PointerTo(I64)


def new_module(host: Host) -> Module:
    target = Target(fma=host.fma, rounding=not host.is_x86 or host.has("sse4.1"))
    # LLVM does not align the stack just for spills, and then each spilled vector straddles two cache lines.
    return Module(target, f"nounwind alignstack({host.vector_bytes})")


def begin(host: Host, parameters: Sequence[np.dtype | PointerTo]) -> Function:
    return Function(new_module(host), parameters)


def new_entry(host: Host) -> Function:
    """A function with a task's parameters: its arguments, the chunk and the scratch."""
    return begin(host, [TABLE, I64, PointerTo(U8)])


def end(function: Function, label: str) -> Routine:
    function.export(ENTRY)
    return Routine(label, str(function.module))


def prefetch(pointer: Pointer, *, nearest: bool = True) -> None:
    """Ask for a line to be brought into L1, or else L2. The address may be anywhere."""
    function = pointer.function
    read, locality, data = (function.constant(number, I32) for number in (0, 3 if nearest else 2, 1))
    function.call("llvm.prefetch.p0", [pointer, read, locality, data])


class Arguments:
    """Reads a table from its start, in order."""

    def __init__(self, table: Pointer) -> None:
        self._table, self._read = table, 0

    def skip(self, count: int) -> Pointer:
        """The address of the next `count` entries."""
        self._read += count
        return self._table + (self._read - count)

    def integer(self) -> Register:
        return self.skip(1).load()

    def integers(self, count: int) -> list[Register]:
        return [self.integer() for _ in range(count)]

    def pointer(self, dtype: DTypeLike) -> Pointer:
        return self.skip(1).load_pointer(0, dtype)


def odd_lines(count: int, dtype: np.dtype) -> int:
    """A stride for `count` elements. An odd number of cache lines spreads a block over all the cache's sets."""
    line = CACHE_LINE // dtype.itemsize
    return (ceil_div(count, line) | 1) * line


def unravel(index: Register, later_extents: Sequence[Register]) -> list[Register]:
    """The coordinates of a flat index, given every extent but the first."""
    coordinates = []
    for extent in reversed(later_extents):
        quotient = index // extent
        coordinates.append(index - quotient * extent)
        index = quotient
    return [index, *reversed(coordinates)]


def dot(left: Iterable[Register], right: Iterable[Register], start: Register) -> Register:
    return sum((x * y for x, y in zip(left, right, strict=True)), start)


def within(position: Register, limit: Register) -> Register:
    """Whether `0 <= position < limit`."""
    return position.bitcast(U64) < limit.bitcast(U64)


def first_lanes(function: Function, count: Index, lanes: int) -> Register:
    """A mask of the lanes below `count`, which fits an int32 and may be negative."""
    return function.vector(range(lanes), I32) < function.index(count).cast(I32)
