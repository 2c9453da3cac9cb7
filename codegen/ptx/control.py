"""Loops and branches. The host steers between recorded launches, and reads nothing back but one flag for each.

A plan's levels lie in one list, of which each part of its course takes a span. A loop with a known count needs no host
at all if it is short: its levels are repeated in the list.
"""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codegen.kernels import Branch, Buffer, Control, Kernel, Loop, Window, leaves, memory_of
from codegen.ptx.device import Device, Launch
from codegen.ptx.kernels import jobs_for
from codegen.ptx.kernels.job import Address, Card, Job, Table
from codegen.ptx.launches import arrange

_MOST_UNROLLED_KERNELS = 2000
_LONGEST_WAIT = 0.05
"""In seconds. Trips are queued in growing batches, but not so many that Ctrl-C would have to wait for them."""


class Choice(NamedTuple):
    flag: Buffer
    then: "Course"
    otherwise: "Course"


class Repetition(NamedTuple):
    flag: Buffer
    body: "Course"


Course = list[range | Choice | Repetition]


class Router:
    """Collects levels of jobs, in the order of the program's text."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self.levels: list[list[Job]] = []
        self.flags: list[Buffer] = []
        """Those that the host reads."""
        self.loops: list[range] = []
        """The spans of levels that the host repeats."""

    def route(self, kernels: Iterable[Kernel], first: Sequence[Job] = (), last: Sequence[Job] = ()) -> Course:
        course: Course = []
        jobs = list(first)
        for kernel in kernels:
            if not isinstance(kernel, Branch | Loop):
                jobs += jobs_for(kernel, self._card)
                continue
            jobs += jobs_for(kernel.test, self._card)
            self.append(course, arrange(jobs))
            jobs = []
            if isinstance(kernel, Branch):
                self.flags.append(kernel.flag)
                course.append(Choice(kernel.flag, self.route(kernel.then), self.route(kernel.otherwise)))
            elif kernel.windows or _is_short(kernel):
                self.append(course, self._unrolled(kernel))
            else:
                start = len(self.levels)
                self.flags.append(kernel.flag)
                course.append(Repetition(kernel.flag, self.route([*kernel.body, kernel.advance])))
                self.loops.append(range(start, len(self.levels)))
        self.append(course, arrange([*jobs, *last]))
        return course

    def append(self, course: Course, levels: Sequence[list[Job]]) -> None:
        start = len(self.levels)
        self.levels += levels
        if course and isinstance(before := course[-1], range):
            course[-1] = range(before.start, len(self.levels))
        elif levels:
            course.append(range(start, len(self.levels)))

    def _unrolled(self, loop: Loop) -> list[list[Job]]:
        counts = any(loop.trip in kernel.reads for kernel in leaves(loop.body))
        kernels = [*loop.body, loop.advance] if counts else loop.body
        levels = arrange([job for kernel in kernels for job in jobs_for(kernel, self._card)])
        return [[_in_trip(job, trip) for job in level] for trip in range(loop.count or 0) for level in levels]


def _is_short(loop: Loop) -> bool:
    is_innermost = not any(isinstance(kernel, Control) for kernel in loop.body)
    return is_innermost and 0 < (loop.count or 0) * len(loop.parts) <= _MOST_UNROLLED_KERNELS


def _in_trip(job: Job, trip: int) -> Job:
    """The job with its windows where they are in that trip."""

    def placed(word: int | Address) -> int | Address:
        if isinstance(word, Address) and isinstance(window := word.buffer, Window):
            return Address(window.table, word.start + window.offset(trip) * window.dtype.itemsize)
        return word

    table = job.table
    reads, writes = (dict.fromkeys(map(memory_of, buffers)) for buffers in (table.reads, table.writes))
    return replace(job, table=Table(list(map(placed, table.words)), reads, writes, table.largest))


def record_course(
    course: Course, levels: Sequence[Sequence[Launch]], flag_of: Callable[[Buffer], np.ndarray], device: Device
) -> Callable[[], None]:
    """A function that puts the course's work on the device's stream. It waits only where it has to read a flag."""

    def record(part: range | Choice | Repetition) -> Callable[[], None]:
        if isinstance(part, range):
            return device.record(levels[part.start : part.stop]).start
        flag, arms = flag_of(part.flag), [record_course(arm, levels, flag_of, device) for arm in part[1:]]

        def choose() -> None:
            device.synchronize()
            arms[0 if flag[0] else 1]()

        def repeat() -> None:
            device.synchronize()
            batch = 1
            while sure := int(flag[0]):
                start = time.monotonic()
                for _ in range(min(sure, batch)):
                    arms[0]()
                device.synchronize()
                batch = min(sure, batch) * (4 if time.monotonic() - start < _LONGEST_WAIT else 1)

        return choose if isinstance(part, Choice) else repeat

    parts = list(map(record, course))

    def start() -> None:
        for part in parts:
            part()

    return parts[0] if len(parts) == 1 else start
