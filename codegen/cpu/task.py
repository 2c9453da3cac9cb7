"""What a kernel becomes: calls of native functions, with every extent, offset and address in a table of arguments."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from codegen.kernels import Buffer

ENTRY = "entry"
ALIGNMENT = 64
"""In bytes, of scratch and temporaries. Other buffers are only sure to be aligned to their elements."""
MOST_CHUNK_CYCLES = 10**9
"""An interrupt waits for the chunks that have begun."""


class Routine(NamedTuple):
    """An LLVM module that defines `@entry`, and whose other functions are internal. It needs no target lines.

    Each distinct text is compiled once, with no IR passes, so values that belong in registers need phis.
    """

    label: str
    """For people."""
    text: str


class Address(NamedTuple):
    """The address of element `offset` of a buffer with memory. The offset may lie outside the buffer."""

    buffer: Buffer
    offset: int = 0


class Slot(NamedTuple):
    """The address of an argument of another task. That is how an address in a window is set."""

    task: "Task"
    position: int


class Jump(NamedTuple):
    """Skips `distance` tasks, or goes back, if the int64 at the task's first argument is 0, or if it is not."""

    distance: int
    if_zero: bool


Argument = int | Address | Routine | Slot
"""One i64 of a table. A routine stands for the address of its entry, whose signature is the caller's business."""


@dataclass(eq=False)
class Task:
    """Calls `void @entry(ptr %arguments, i64 %chunk, ptr %scratch)` once for each chunk, in any order, on any thread.

    A task ends before the next one starts. The tasks of one kernel may pass data through temporaries that no kernel
    names; these start with arbitrary contents, and last until the kernel's last task ends.
    """

    routine: Routine
    arguments: Sequence[Argument]
    chunks: int = 1
    """Decided by shapes alone, so that the number of threads never changes a result."""
    parallel: bool = False
    """Whether the work is worth sharing between threads: about 10 microseconds or more."""
    scratch_bytes: int = 0
    """Private to the thread, and rounded up to the alignment. What an earlier chunk left there is arbitrary."""
    jump: Jump | None = None
    """Taken after the task, which is not parallel."""

    @property
    def buffers(self) -> list[Buffer]:
        return [argument.buffer for argument in self.arguments if isinstance(argument, Address)]
