"""Gives each chunk of a task, on any thread, just the scratch that the task asked for, beside a forbidden page."""

from dataclasses import replace
from functools import cache

import numpy as np

from codegen.cpu.routines import Arguments, end, new_entry
from codegen.cpu.runtime.system import atomic
from codegen.cpu.task import ALIGNMENT, Address, Slot
from codegen.kernels import Buffer
from codegen.llvm.builder import I32, I64, U8
from codegen.sizes import round_up

_HEADER_WORDS = 6


def with_fenced_scratch(work, host, blocks, at_end, rubbish):
    """`blocks` has an array for each thread. Scratch lies at its end or its start, and is filled with a byte."""
    claims = Buffer("state", I64, 2 * len(blocks))
    # For each block, whether a thread holds it, and its address.
    records = np.array([(0, block.ctypes.data) for block in blocks], I64)

    def wrapped(task):
        # A jump reads its task's first argument. Those tasks have no scratch.
        if task.jump:
            return replace(task)
        size = round_up(task.scratch_bytes, ALIGNMENT)
        header = [Address(claims), len(blocks), (blocks[0].nbytes - size) * at_end, size, rubbish, task.routine]
        return replace(task, routine=_routine(host), arguments=[*header, *task.arguments], scratch_bytes=0)

    tasks = {task: wrapped(task) for task in work.steps}
    for task in tasks.values():
        task.arguments = [
            Slot(tasks[x.task], x.position + (0 if x.task.jump else _HEADER_WORDS)) if isinstance(x, Slot) else x
            for x in task.arguments
        ]
    before, commit = ([tasks[task] for task in group] for group in (work.tasks, work.commit))
    return replace(work, tasks=before, commit=commit, bound={**work.bound, claims: records})


@cache
def _routine(host):
    function = new_entry(host)
    table, chunk, _ = function.parameters
    arguments = Arguments(table)
    records, (count, offset, size, rubbish) = arguments.pointer(I64), arguments.integers(4)
    with function.while_([function.constant(0)]) as search:
        (number,) = search.carried
        search.exit_unless(atomic("xchg", records + 2 * number, 1) != 0)
        search.next = [(number + 1) % count]
    record = records + 2 * number
    scratch = record.load_pointer(1) + offset
    function.call("memset", [scratch, rubbish.cast(I32), size])
    function.call(arguments.pointer(U8), [arguments.skip(0), chunk, scratch])
    atomic("xchg", record, 0)
    return end(function, "fenced scratch")
