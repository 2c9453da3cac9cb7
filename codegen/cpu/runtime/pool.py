"""The thread pool, of which a process has one.

A caller opens a job with some seats, and takes chunks from it like any worker. It then closes the job, and waits only
for the workers that are inside: one that is asleep, or has lost its core to another process, delays nobody.

Each thread starts on its own share of the chunks, so that from kernel to kernel the same rows stay in the same core's
caches. Then it helps with the others' shares.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache

from codegen.cpu.host import Host
from codegen.cpu.runtime.layout import CURSOR_STRIDE, Plan, Pool, Step
from codegen.cpu.runtime.system import (
    NEVER,
    atomic,
    atomic_load,
    flush_denormals,
    now,
    read_field,
    relax,
    stack_slots,
    swap_if_equal,
)
from codegen.cpu.task import ALIGNMENT
from codegen.llvm.binding import lock
from codegen.llvm.builder import BOOL, I32, I64, Function, Module, Pointer, PointerTo, Register

# Long enough to bridge the Python between two training steps.
_SPIN_NANOSECONDS = 200_000
_POLLS_BETWEEN_YIELDS = 64
_SEAT = 1 << 32
_NULL = ("ptr", "null")
_RECORD = PointerTo(I64)


def pool_address() -> int:
    """The pool's record. It is never freed, since workers wait on it until the process ends."""
    with lock:
        return _create_pool()


@cache
def _create_pool() -> int:
    libc = ctypes.CDLL(None)
    record = ctypes.c_void_p()
    if libc.posix_memalign(ctypes.byref(record), ctypes.c_size_t(128), ctypes.c_size_t(8 * Pool.END)):
        raise MemoryError
    fields = ctypes.cast(record, ctypes.POINTER(ctypes.c_uint64))

    def reset(main_thread: int | None) -> None:
        ctypes.memset(record, 0, 8 * Pool.END)
        fields[Pool.MAIN_THREAD] = main_thread
        libc.pthread_mutex_init(ctypes.byref(fields.contents, 8 * Pool.MUTEX), None)
        libc.pthread_cond_init(ctypes.byref(fields.contents, 8 * Pool.CONDITION), None)

    reset(threading.main_thread().ident)
    # A child has none of the workers. It starts its own when it first needs them.
    os.register_at_fork(after_in_child=lambda: reset(threading.get_ident()))
    return ctypes.addressof(fields.contents)


def define_run_step(module: Module, host: Host) -> str:
    """`run_step(plan, step, has_begun, deadline)` runs a step, or the rest of the one that a deadline cut short.

    It starts no more chunks once it has seen the deadline pass. When it returns, no thread is working on the plan.
    """
    take_chunks = _define_take_chunks(module)
    share = _define_share(module, host, take_chunks, _define_worker(module, host, take_chunks))
    function = Function(module, [_RECORD, _RECORD, I64, I64])
    plan, step, has_begun, deadline = function.parameters
    pool, scratch = plan.load_pointer(Plan.POOL, I64), plan.load_pointer(Plan.SCRATCH)
    with function.if_(read_field(step, Step.PARALLEL) == 0):
        with function.loop(0, read_field(step, Step.CHUNKS)) as loop:
            _call_task(step, loop.index, scratch)
        function.ret()

    shares = _Shares(plan, step)
    with function.if_(has_begun == 0), function.loop(0, shares.count) as loop:
        shares.cursor(loop.index).store(shares.start(loop.index))
    with function.if_(shares.count > 1), function.if_(atomic("xchg", pool + Pool.BUSY, 1) == 0):
        function.call(share, [pool, plan, step, shares.count - 1, scratch, deadline])
        atomic("xchg", pool + Pool.BUSY, 0)
        function.ret()
    function.call(take_chunks, [plan, step, function.constant(0), scratch, deadline])
    return function.export("run_step", "internal")


class _Shares:
    """A step's chunks, as a range for each thread."""

    def __init__(self, plan: Pointer, step: Pointer) -> None:
        self._chunks, self._cursors = read_field(step, Step.CHUNKS), plan.load_pointer(Plan.CURSORS, I64)
        self.count = plan.function.minimum(read_field(plan, Plan.THREADS), self._chunks)

    def start(self, share: Register) -> Register:
        return share * self._chunks // self.count

    def cursor(self, share: Register) -> Pointer:
        return self._cursors + share * CURSOR_STRIDE


def _define_take_chunks(module: Module) -> str:
    """`take_chunks(plan, step, thread, scratch, deadline)`. The caller is thread 0."""
    function = Function(module, [_RECORD, _RECORD, I64, PointerTo(), I64])
    plan, step, thread, scratch, deadline = function.parameters
    shares, closing = _Shares(plan, step), plan.load_pointer(Plan.POOL, I64) + Pool.CLOSING
    with function.loop(thread, thread + shares.count) as turn:
        share = turn.index % shares.count
        cursor, end = shares.cursor(share), shares.start(share + 1)
        with function.while_() as loop:
            loop.exit_unless(atomic_load(cursor) < end)
            chunk = atomic("add", cursor, 1)
            loop.exit_unless(chunk < end)
            _call_task(step, chunk, scratch)
            with function.if_(thread != 0), function.if_(atomic_load(closing) != 0):
                function.ret()
            with function.if_(deadline != NEVER), function.if_(now(function) >= deadline):
                function.ret()
    return function.export("take_chunks", "internal")


def _define_share(module: Module, host: Host, take_chunks: str, worker: str) -> str:
    function = Function(module, [_RECORD, _RECORD, _RECORD, I64, PointerTo(), I64])
    pool, plan, step, seats, scratch, deadline = function.parameters
    thread = stack_slots(function, 1)
    with function.while_() as hiring:
        workers = read_field(pool, Pool.WORKERS)
        hiring.exit_unless(workers < seats)
        hiring.exit_unless(function.call("pthread_create", [thread, _NULL, ("ptr", f"@{worker}"), pool], I32) == 0)
        function.call("pthread_detach", [thread.load()], I32)
        (pool + Pool.WORKERS).store(workers + 1)

    pool.store_pointer(Pool.STEP, step)
    pool.store_pointer(Pool.PLAN, plan)
    (pool + Pool.CLOSING).store(function.constant(0))
    atomic("add", pool + Pool.GATE, seats * _SEAT)
    sleepers = atomic_load(pool + Pool.SLEEPERS)
    lacking = function.minimum(seats - (read_field(pool, Pool.WORKERS) - sleepers), sleepers)
    with function.if_(lacking > 0):
        # Whoever was about to sleep has done so once the mutex is free.
        function.call("pthread_mutex_lock", [pool + Pool.MUTEX], I32)
        function.call("pthread_mutex_unlock", [pool + Pool.MUTEX], I32)
        with function.loop(0, lacking):
            function.call("pthread_cond_signal", [pool + Pool.CONDITION], I32)

    function.call(take_chunks, [plan, step, function.constant(0), scratch, deadline])
    atomic("xchg", pool + Pool.CLOSING, 1)
    atomic("and", pool + Pool.GATE, _SEAT - 1)
    _spin_while(function, host, lambda: atomic_load(pool + Pool.GATE) != 0)
    return function.export("share", "internal")


def _define_worker(module: Module, host: Host, take_chunks: str) -> str:
    take_seat = _define_take_seat(module, host)
    function = Function(module, [_RECORD], I64)
    (pool,) = function.parameters
    scratch, capacity = (fields := stack_slots(function, 2)), fields + 1
    fields.store(function.constant(0, I64, 2))
    flush_denormals(function, host)
    thread = atomic("add", pool + Pool.NUMBERED_WORKERS, 1) + 1
    with function.while_():
        with function.if_(function.call(take_seat, [pool], BOOL)):
            step = pool.load_pointer(Pool.STEP, I64)
            needed = read_field(step, Step.SCRATCH_BYTES)
            with function.if_(needed > capacity.load()):
                function.call("free", [scratch.load_pointer()])
                fields.store(function.constant(0, I64, 2))
                with function.if_(function.call("posix_memalign", [scratch, needed.like(ALIGNMENT), needed], I32) == 0):
                    capacity.store(needed)
            # A worker that could not get its scratch leaves the chunks to the others.
            with function.if_(needed <= capacity.load()):
                plan = pool.load_pointer(Pool.PLAN, I64)
                function.call(take_chunks, [plan, step, thread, scratch.load_pointer(), needed.like(NEVER)])
            atomic("sub", pool + Pool.GATE, 1)
        with function.else_():
            function.call("pthread_mutex_lock", [pool + Pool.MUTEX], I32)
            atomic("add", pool + Pool.SLEEPERS, 1)
            with function.if_(atomic_load(pool + Pool.GATE) < _SEAT):
                function.call("pthread_cond_wait", [pool + Pool.CONDITION, pool + Pool.MUTEX], I32)
            atomic("sub", pool + Pool.SLEEPERS, 1)
            function.call("pthread_mutex_unlock", [pool + Pool.MUTEX], I32)
    return function.export("worker", "internal")


def _define_take_seat(module: Module, host: Host) -> str:
    """Waits briefly for a seat, and returns whether it got one."""
    function = Function(module, [_RECORD], BOOL)
    gate = function.parameters[0] + Pool.GATE
    deadline = now(function) + _SPIN_NANOSECONDS

    def has_time() -> Register:
        seen = atomic_load(gate)
        with function.if_(seen >= _SEAT), function.if_(swap_if_equal(gate, seen, seen - _SEAT + 1)):
            function.ret(function.constant(True, BOOL))
        return now(function) < deadline

    _spin_while(function, host, has_time)
    function.ret(function.constant(False, BOOL))
    return function.export("take_seat", "internal")


def _spin_while(function: Function, host: Host, condition: Callable[[], Register]) -> None:
    """Keeps offering the core to others, so that processes which share cores do not starve each other."""
    with function.while_([function.constant(1)]) as loop:
        (polls,) = loop.carried
        loop.exit_unless(condition())
        relax(function, host)
        with function.if_(polls % _POLLS_BETWEEN_YIELDS == 0):
            function.call("sched_yield", [], I32)
        loop.next = [polls + 1]


def _call_task(step: Pointer, chunk: Register, scratch: Pointer) -> None:
    step.function.call(step.load_pointer(Step.FUNCTION), [step.load_pointer(Step.ARGUMENTS), chunk, scratch])
