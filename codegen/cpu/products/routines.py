"""Starting and ending the routines that products and row regions are made of."""

import math
from collections.abc import Sequence

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.routines import ceil_div, new_module
from codegen.cpu.task import ENTRY, Routine
from codegen.llvm.builder import I32, I64, Function, Pointer, PointerTo

CACHE_LINE = 64
TABLE = PointerTo(I64)


def begin(host: Host, parameters: Sequence[np.dtype | PointerTo]) -> Function:
    return Function(new_module(host), parameters)


def end(function: Function, label: str) -> Routine:
    function.export(ENTRY)
    return Routine(label, str(function.module))


def prefetch(pointer: Pointer, *, nearest: bool = True) -> None:
    """Ask for a line to be brought into L1, or else L2. The address may be anywhere."""
    function = pointer.function
    read, locality, data = (function.constant(number, I32) for number in (0, 3 if nearest else 2, 1))
    function.call("llvm.prefetch.p0", [pointer, read, locality, data])


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def odd_lines(count: int, dtype: np.dtype) -> int:
    """A stride for `count` elements. An odd number of cache lines spreads a block over all the cache's sets."""
    line = CACHE_LINE // dtype.itemsize
    return (ceil_div(count, line) | 1) * line


def row_major_strides(extents: Sequence[int], last: int) -> tuple[int, ...]:
    return tuple(last * math.prod(extents[axis + 1 :]) for axis in range(len(extents)))
