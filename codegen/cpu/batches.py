"""Many independent tasks as one, so that threads meet once for all of them."""

from collections.abc import Sequence
from functools import cache

from codegen.cpu.host import Host
from codegen.cpu.routines import Arguments, end, new_entry
from codegen.cpu.task import Argument, Routine, Task

# This many tasks are worth sharing, even if none of them is by itself.
_FEWEST_SMALL_TASKS_TO_SHARE = 256
_WORDS_PER_CHUNK = 3


def together(tasks: Sequence[Task], host: Host) -> list[Task]:
    if len(tasks) < 2 or not (any(task.parallel for task in tasks) or len(tasks) >= _FEWEST_SMALL_TASKS_TO_SHARE):
        return list(tasks)
    chunks = sum(task.chunks for task in tasks)
    directory: list[Argument] = []
    arguments: list[Argument] = []
    for task in tasks:
        for chunk in range(task.chunks):
            directory += [task.routine, _WORDS_PER_CHUNK * chunks + len(arguments), chunk]
        arguments += task.arguments
    return [Task(_dispatcher(host), directory + arguments, chunks, True, max(task.scratch_bytes for task in tasks))]


@cache
def _dispatcher(host: Host) -> Routine:
    function = new_entry(host)
    table, chunk, scratch = function.parameters
    entry = Arguments(table + chunk * _WORDS_PER_CHUNK)
    function.call(entry.pointer("u1"), [table + entry.integer(), entry.integer(), scratch])
    return end(function, "dispatcher")
