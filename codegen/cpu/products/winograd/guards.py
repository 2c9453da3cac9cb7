"""Keeps infinities as a plain sum has them. A transform can turn one into NaN, so then the plain product runs too."""

from dataclasses import replace
from functools import cache

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.walks import Walk
from codegen.cpu.routines import TABLE, Arguments, begin, end, first_lanes, new_entry
from codegen.cpu.task import Address, Routine, Task
from codegen.kernels import Buffer
from codegen.llvm.builder import BOOL, I64, U8, PointerTo


def new_flag(host: Host) -> tuple[Buffer, Task]:
    """A flag, and the task that lowers it."""
    flag = Buffer("temporary", BOOL, 1)
    return flag, Task(_lower(host), [Address(flag)])


def flag_non_finite(flag: Buffer, dtype: np.dtype, host: Host) -> Walk:
    """Takes a matrix, its row stride, and how many rows and columns it has."""
    return Walk(_inspect(host, dtype), [Address(flag)])


def only_if(flag: Buffer, task: Task, host: Host) -> Task:
    return replace(task, routine=_guard(host), arguments=[Address(flag), task.routine, *task.arguments])


@cache
def _lower(host: Host) -> Routine:
    function = new_entry(host)
    Arguments(function.parameters[0]).pointer(BOOL).store(function.constant(False, BOOL))
    return end(function, "lower a flag")


@cache
def _inspect(host: Host, dtype: np.dtype) -> Routine:
    function, lanes = begin(host, [TABLE, PointerTo(dtype), I64, I64, I64]), host.lanes(dtype)
    table, matrix, stride, rows, columns = function.parameters
    bits = np.dtype(f"i{dtype.itemsize}")
    with function.loop(0, columns, lanes, [function.constant(0, bits, lanes)]) as across:
        with function.loop(0, rows, carried=across.carried) as down:
            vector = (matrix + (down.index * stride + across.index)).load(lanes)
            # The difference has no bit set, unless it is NaN.
            down.next = [down.carried[0] | (vector - vector).bitcast(bits)]
        inside = first_lanes(function, function.minimum(columns - across.index, lanes), lanes)
        across.next = [function.select(inside, down.results[0], across.carried[0])]
    (seen,) = across.results
    while half := seen.lanes // 2:
        seen = seen.shuffle(range(half)) | seen.shuffle(range(half, 2 * half))
    with function.if_(seen != 0, rare=True):
        Arguments(table).pointer(BOOL).store(function.constant(True, BOOL))
    return end(function, f"inspect {dtype}")


@cache
def _guard(host: Host) -> Routine:
    function = new_entry(host)
    table, chunk, scratch = function.parameters
    arguments = Arguments(table)
    with function.if_(arguments.pointer(BOOL).load()):
        function.call(arguments.pointer(U8), [arguments.skip(0), chunk, scratch])
    return end(function, "guard")
