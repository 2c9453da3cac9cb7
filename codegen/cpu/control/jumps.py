"""Lays out the tasks of a loop or a branch, and the jumps between them."""

from collections.abc import Callable, Sequence
from itertools import groupby

from codegen.cpu.control.packing import with_packed_weights
from codegen.cpu.control.scalars import is_scalar, scalar_task
from codegen.cpu.control.strands import emit_strands
from codegen.cpu.control.windows import moving_windows
from codegen.cpu.host import Host
from codegen.cpu.nests import emit_map
from codegen.cpu.task import Jump, Task
from codegen.kernels import Branch, Buffer, Kernel, Loop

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

    if strands := emit_strands(kernel, host):
        return strands
    packings, kernel = with_packed_weights(kernel, host)
    kernels = [*kernel.body, kernel.advance]
    scalars = [x for x in kernels if is_scalar(x)]
    if len(scalars) == len(kernels) and not kernel.windows:
        body = [scalar_task(scalars, kernel.flag, host, repeats=True)]
    else:
        body = _block(kernels, kernel.flag, host, emit)
        body = [*moving_windows(kernel, body, host), *body]
    tasks = [*(task for packing in packings for task in emit_map(packing, host)), *body]
    test.jump, body[-1].jump = Jump(len(tasks), if_zero=True), Jump(-len(body), if_zero=False)
    return [test, *tasks]


def _block(kernels: Sequence[Kernel], flag: Buffer, host: Host, emit: Emitter) -> list[Task]:
    tasks: list[Task] = []
    for small, run in groupby(kernels, is_scalar):
        members = list(run)
        tasks += [scalar_task(list(filter(is_scalar, members)), flag, host)] if small else emit(members)
    return tasks
