"""A task whose routine calls walks: its table, and the routine's view of that."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.walks import Walk, WalkCall, with_walks
from codegen.cpu.routines import TABLE, Arguments, begin
from codegen.cpu.task import Argument, Routine, Task
from codegen.llvm.builder import I64, PointerTo, Register


def stage_task(
    routine: Routine, arguments: Sequence[Argument], walks: Sequence[Walk | None], chunks: int, scratch_bytes: int
) -> Task:
    return Task(routine, with_walks(arguments, walks), chunks, chunks > 1, scratch_bytes)


class Stage:
    """Starts a task's routine, which must read its arguments and then its walks in order."""

    def __init__(self, host: Host, dtype: np.dtype) -> None:
        self.function = begin(host, [TABLE, I64, PointerTo(dtype)])
        self._table, self.chunk, self.scratch = self.function.parameters
        self.arguments = Arguments(self._table)

    def record(self, kind: Any) -> Any:
        """A named tuple of integers, as one of registers."""
        return kind._make(self.arguments.integers(len(kind._fields)))

    def walks(self, count: int) -> list[WalkCall]:
        return [WalkCall(self.arguments, self._table) for _ in range(count)]

    def block(self, number: Register, size: Register, total: Register) -> tuple[Register, Register]:
        """Where block `number` starts, and how long it is."""
        return number * size, self.function.minimum(size, total - number * size)
