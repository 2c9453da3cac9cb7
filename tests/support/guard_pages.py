"""Runs native code with forbidden pages on both sides of all its memory, so that a stray access is a crash."""

import ctypes
import mmap
from dataclasses import replace
from unittest import mock

import numpy as np

from codegen.cpu import backend
from codegen.cpu.plan import LinkedPlan
from codegen.cpu.task import ALIGNMENT, Address

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def fenced(values, at_end):
    """A flat copy that ends where forbidden memory starts, or starts where it ends."""
    pages = -(-values.nbytes // mmap.PAGESIZE)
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
            _Side(work, host, threads, at_end=True, shares_an_arena=True),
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


class _Side:
    """A plan in which each buffer, and the calling thread's scratch, is a block of its own."""

    def __init__(self, work, host, threads, at_end, shares_an_arena=False):
        self._at_end, self._passed, self._rubbish = at_end, work.passed, 0xFF if at_end else 0x3C
        self._state = {buffer: fenced(array, at_end) for buffer, array in work.bound.items()}
        named = {x.buffer for task in work.steps for x in task.arguments if isinstance(x, Address)}
        constants = {buffer: fenced(buffer.data, at_end) for buffer in named if buffer.data is not None}
        temporaries = {} if shares_an_arena else {x: self.reserve(x.nbytes) for x in work.lay_out_temporaries()[0]}
        self._plan = LinkedPlan(replace(work, bound=self._state | constants | temporaries), host, threads, self)

    def reserve(self, nbytes):
        return fenced(np.full(-(-nbytes // ALIGNMENT) * ALIGNMENT, self._rubbish, np.uint8), self._at_end)

    def run(self, given):
        passed = {buffer: fenced(given[buffer], self._at_end) for buffer in self._passed}
        for buffer, copy in passed.items():
            if buffer.kind == "result":
                copy.view(np.uint8)[:] = self._rubbish
        for buffer, copy in self._state.items():
            copy[:] = given[buffer].ravel()
        return self._plan.run(*passed.values()), passed | self._state
