"""Points the arguments of a loop's tasks at this trip's windows."""

from collections.abc import Sequence
from functools import cache

from codegen.cpu.host import Host
from codegen.cpu.routines import Arguments, end, new_entry
from codegen.cpu.task import Address, Argument, Routine, Slot, Task
from codegen.kernels import Loop, Window
from codegen.llvm.builder import I64, Pointer, Register

WORDS_PER_MOVE = 4


def motion(word: Argument, loop: Loop) -> list[Argument]:
    """For an address in one of the loop's windows: the first address, the step in bytes, and a mask for the trip."""
    if not (isinstance(word, Address) and isinstance(window := word.buffer, Window) and window in loop.windows):
        return []
    first = Address(window.table, window.start + word.offset)
    return [first, window.step * window.dtype.itemsize, 1 if window.alternates else -1]


def moved(words: Pointer, trip: Register) -> Register:
    """The address that a `motion` gives in a trip."""
    first, step, mask = Arguments(words).integers(3)
    return first + step * (trip & mask)


def moving_windows(loop: Loop, body: Sequence[Task], host: Host) -> list[Task]:
    """The task that goes before the body, if it needs one."""
    words: list[Argument] = []
    for task in body:
        for position, word in enumerate(task.arguments):
            if moves := motion(word, loop):
                words += [Slot(task, position), *moves]
    return [Task(_routine(host), [Address(loop.trip), len(words) // WORDS_PER_MOVE, *words])] if words else []


@cache
def _routine(host: Host) -> Routine:
    function = new_entry(host)
    header = Arguments(function.parameters[0])
    trip = header.pointer(I64).load()
    with function.loop(0, header.integer()) as each:
        entry = header.skip(0) + each.index * WORDS_PER_MOVE
        entry.load_pointer(0, I64).store(moved(entry + 1, trip))
    return end(function, "windows")
