"""Orders jobs into levels, and lets the light jobs of a level share a launch."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from codegen.kernels import Buffer
from codegen.llvm.builder import I32, I64, Function, Module, Target
from codegen.ptx.kernels.job import Address, Code, Job, Routine
from codegen.ptx.kernels.thread import GLOBAL, block_number

_MOST_BLOCKS_TO_SHARE = 1024
"""A larger job hides a launch's cost, and should not be slowed by the registers that another needs."""
_MOST_ROUTINES = 32
_ROUTINE_BITS, _BLOCK_BITS = 8, 16


class Case(NamedTuple):
    routine: Routine
    word_count: int
    wide: bool


class Entry(NamedTuple):
    """A kernel, as all that its text depends on. It takes the address of a table.

    If it is `shared` by several jobs, the table starts with a word for each block: which case to run, as which of its
    job's blocks, and where that job's words are.
    """

    cases: tuple[Case, ...]
    shared: bool
    threads: int
    resident_blocks: int

    def write(self, module: Module, name: str) -> None:
        limits = f'"nvvm.maxntid"="{self.threads}" "nvvm.minctasm"="{self.resident_blocks or 2}"'
        function = Function(module, [I64], convention="ptx_kernel", attributes=limits)
        table, block = function.pointer_at(function.parameters[0], I64, GLOBAL), block_number(function)
        chosen = function.constant(0, I32)
        if self.shared:
            word = (table + block).load()
            chosen = word.cast(I32) & (1 << _ROUTINE_BITS) - 1
            block = word.cast(I32) >> _ROUTINE_BITS & (1 << _BLOCK_BITS) - 1
            table += word >> _ROUTINE_BITS + _BLOCK_BITS
        for number, (routine, word_count, wide) in enumerate(self.cases):
            with function.if_(chosen == number):
                routine.write(Code(function, table, word_count, block, wide))
                function.ret()
        function.export(name)


def module_text(entries: dict[Entry, str]) -> str:
    """LLVM IR that defines each entry under its name."""
    module = Module(Target(fma=True, rounding=True))
    for entry, name in entries.items():
        entry.write(module, name)
    return str(module)


@dataclass(eq=False)
class Bundle:
    """The jobs of one launch."""

    jobs: list[Job]

    @property
    def blocks(self) -> int:
        return sum(job.blocks for job in self.jobs)

    @property
    def shared_bytes(self) -> int:
        return max(job.shared_bytes for job in self.jobs)

    def entry(self) -> Entry:
        cases = tuple(dict.fromkeys(map(_case, self.jobs)))
        return Entry(cases, len(self.jobs) > 1, self.jobs[0].threads, self.jobs[0].resident_blocks)

    def words(self) -> list[int | Address]:
        if len(self.jobs) == 1:
            return self.jobs[0].table.words
        numbers, start = {case: number for number, case in enumerate(self.entry().cases)}, self.blocks
        words: list[int | Address] = []
        for job in self.jobs:
            first = start << _ROUTINE_BITS + _BLOCK_BITS | numbers[_case(job)]
            words += range(first, first + (job.blocks << _ROUTINE_BITS), 1 << _ROUTINE_BITS)
            start += len(job.table.words)
        return words + [word for job in self.jobs for word in job.table.words]


def _case(job: Job) -> Case:
    return Case(job.routine, len(job.table.words), job.wide)


def arrange(jobs: Sequence[Job]) -> list[list[Job]]:
    """Levels of independent jobs. Jobs that only write a buffer fill different parts of it, and need no order."""
    written: dict[Buffer, int] = {}
    read: dict[Buffer, int] = {}
    levels: dict[int, list[Job]] = defaultdict(list)
    for job in jobs:
        after = [written.get(buffer, -1) for buffer in job.table.reads]
        after += [read.get(buffer, -1) for buffer in job.table.writes]
        level = max(after, default=-1) + 1
        levels[level].append(job)
        for marks, buffers in ((read, job.table.reads), (written, job.table.writes)):
            marks.update((buffer, max(level, marks.get(buffer, -1))) for buffer in buffers)
    return [levels[level] for level in range(len(levels))]


def bundle(level: Iterable[Job]) -> list[Bundle]:
    alone, by_case = [], defaultdict(list)
    for job in level:
        if job.resident_blocks or job.blocks > _MOST_BLOCKS_TO_SHARE:
            alone.append(Bundle([job]))
        else:
            by_case[_case(job)].append(job)
    groups = list(by_case.values())
    batches = (groups[start : start + _MOST_ROUTINES] for start in range(0, len(groups), _MOST_ROUTINES))
    return alone + [Bundle([job for group in batch for job in group]) for batch in batches]
