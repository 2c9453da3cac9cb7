"""Runs native code with forbidden pages on both sides of all its memory, so that a stray access is a crash."""

import ctypes
import mmap
from dataclasses import replace
from unittest import mock

import numpy as np

from codegen.cpu import backend
from codegen.cpu.plan import LinkedPlan
from codegen.cpu.task import ALIGNMENT
from codegen.sizes import ceil_div, round_up
from tests.support.fenced_scratch import with_fenced_scratch

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def fenced(values, at_end):
    """A flat copy that ends where forbidden memory starts, or starts where it ends."""
    pages = ceil_div(values.nbytes, mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    for page in (0, pages + 1):
        assert _protect(memory.ctypes.data + page * mmap.PAGESIZE, mmap.PAGESIZE, 0) == 0
    start = (pages + 1) * mmap.PAGESIZE - values.nbytes if at_end else mmap.PAGESIZE
    copy = memory[start : start + values.nbytes].view(values.dtype)
    copy[:] = values.ravel()
    return copy


def guard_pages():
    """Within this block, the CPU back end makes a `GuardedPlan` of everything that it compiles."""
    return mock.patch.object(backend, "LinkedPlan", GuardedPlan)


class GuardedPlan:
    """Runs three times: with each buffer against the guard after it, against the one before it, and in the usual arena.

    The runs also differ in their threads and in the rubbish that fills their temporaries, and must give the same bits.
    """

    def __init__(self, work, host, threads, memory):
        self._work = work
        self._sides = [
            _Side(work, host, 1, at_end=True),
            _Side(work, host, threads, at_end=False),
            _Side(work, host, threads, at_end=True, usual=True),
        ]

    def run(self, *arrays):
        given = {**dict(zip(self._work.passed, arrays, strict=True)), **self._work.bound}
        (status, *statuses), (outcome, *others) = zip(*(side.run(given) for side in self._sides), strict=True)
        assert set(statuses) == {status}, "two runs fail differently"
        for buffer, array in given.items():
            if buffer.kind == "feed" or (status and buffer.kind == "state"):
                assert outcome[buffer].tobytes() == array.tobytes(), f"a {buffer.kind} buffer was written"
            elif not status:
                assert {x[buffer].tobytes() for x in others} == {outcome[buffer].tobytes()}, (
                    f"two runs differ in a {buffer.kind}"
                )
                array[...] = outcome[buffer].reshape(array.shape)
        return status


class FencedPlan:
    """A plan in which each constant, temporary and thread's scratch is a block of its own, against a guard.

    If it is `usual`, temporaries share an arena and threads keep their own scratch, as they do outside tests.
    """

    def __init__(self, work, host, threads, at_end, usual=False):
        self._at_end, self.rubbish = at_end, 0xFF if at_end else 0x3C
        named = {buffer for task in work.steps for buffer in task.buffers}
        blocks = {buffer: fenced(buffer.data, at_end) for buffer in named if buffer.data is not None}
        if not usual:
            blocks |= {buffer: self.reserve(buffer.nbytes) for buffer in work.lay_out_temporaries()[0]}
            self._scratch = [self.reserve(work.scratch_bytes) for _ in range(threads)]
            work = with_fenced_scratch(work, host, self._scratch, at_end, self.rubbish)
        self._plan = LinkedPlan(replace(work, bound={**work.bound, **blocks}), host, threads, self)

    def reserve(self, nbytes):
        return fenced(np.full(round_up(nbytes, ALIGNMENT), self.rubbish, np.uint8), self._at_end)

    def run(self, *arrays):
        return self._plan.run(*arrays)


class _Side:
    """A `FencedPlan` with fenced copies of its own of the feeds, results and variables."""

    def __init__(self, work, host, threads, at_end, usual=False):
        self._at_end, self._passed = at_end, work.passed
        self._state = {buffer: fenced(array, at_end) for buffer, array in work.bound.items()}
        self._plan = FencedPlan(replace(work, bound=self._state), host, threads, at_end, usual)

    def run(self, given):
        passed = {buffer: fenced(given[buffer], self._at_end) for buffer in self._passed}
        for buffer, copy in passed.items():
            if buffer.kind == "result":
                copy.view(np.uint8)[:] = self._plan.rubbish
        for buffer, copy in self._state.items():
            copy[:] = given[buffer].ravel()
        return self._plan.run(*passed.values()), passed | self._state
