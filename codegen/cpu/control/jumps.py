"""Lays out the tasks of a loop or a branch, and the jumps between them."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import groupby

from codegen.cpu.control.scalars import is_scalar, scalar_task
from codegen.cpu.host import Host
from codegen.cpu.routines import Arguments, new_entry
from codegen.cpu.task import ENTRY, Address, Argument, Jump, Routine, Slot, Task
from codegen.kernels import Branch, Buffer, Kernel, Loop, Window
from codegen.llvm.builder import I64

Emitter = Callable[[Sequence[Kernel]], list[Task]]


def emit_control(kernel: Branch | Loop, host: Host, emit: Emitter) -> list[Task]:
    """`emit` gives the tasks of a run of kernels."""
    test = scalar_task([kernel.test], kernel.flag, host)
    if isinstance(kernel, Branch):
        then, otherwise = (_block(arm, kernel.flag, host, emit) for arm in (kernel.then, kernel.otherwise))
        if otherwise and not (kernel.then and is_scalar(kernel.then[-1])):
            then.append(scalar_task([], kernel.flag, host))
        if otherwise:
            then[-1].jump = Jump(len(otherwise), if_zero=False)
        test.jump = Jump(len(then), if_zero=True)
        return [test, *then, *otherwise]

    kernels = [*kernel.body, kernel.advance]
    scalars = [x for x in kernels if is_scalar(x)]
    if len(scalars) == len(kernels) and not kernel.windows:
        body = [scalar_task(scalars, kernel.flag, host, repeats=True)]
    else:
        body = _block(kernels, kernel.flag, host, emit)
        body = [*_moving_windows(kernel, body, host), *body]
    test.jump, body[-1].jump = Jump(len(body), if_zero=True), Jump(-len(body), if_zero=False)
    return [test, *body]


def _block(kernels: Sequence[Kernel], flag: Buffer, host: Host, emit: Emitter) -> list[Task]:
    tasks: list[Task] = []
    for small, run in groupby(kernels, is_scalar):
        members = list(run)
        tasks += [scalar_task(list(filter(is_scalar, members)), flag, host)] if small else emit(members)
    return tasks


def _moving_windows(loop: Loop, body: Sequence[Task], host: Host) -> list[Task]:
    """The task that points the body's arguments at this trip's windows, if it has any."""
    words: list[Argument] = []
    windows = set(loop.windows)
    for task in body:
        for position, word in enumerate(task.arguments):
            if isinstance(word, Address) and isinstance(window := word.buffer, Window) and window in windows:
                first, mask = Address(window.table, window.start + word.offset), 1 if window.alternates else -1
                words += [Slot(task, position), first, window.step * window.dtype.itemsize, mask]
    return [Task(_mover(host), [Address(loop.trip), len(words) // 4, *words])] if words else []


@cache
def _mover(host: Host) -> Routine:
    function = new_entry(host)
    header = Arguments(function.parameters[0])
    trip = header.pointer(I64).load()
    with function.loop(0, header.integer()) as each:
        entry = Arguments(header.skip(0) + each.index * 4)
        slot, (first, step, mask) = entry.pointer(I64), entry.integers(3)
        slot.store(first + step * (trip & mask))
    function.export(ENTRY)
    return Routine("windows", str(function.module))
