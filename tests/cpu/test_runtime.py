"""The thread pool among Python's threads, signals and forks. Whatever could hang runs in a process of its own."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from codegen import ir
from codegen.cpu.backend import CpuBackend

PRELUDE = """
import os, signal, threading, time
import numpy as np
from codegen import ir
from codegen.cpu.backend import CpuBackend
from codegen.cpu.runtime import runner

runner._NANOSECONDS_BETWEEN_SIGNAL_CHECKS = 1_000_000
backend = CpuBackend(3)
runs = backend.allocate(np.dtype("i8"), ())

def counting(size, backend=backend):
    '''Counts the integers below `size` that exceed its feed, and counts its own runs.'''
    floor, count = ir.placeholder("i8", ()), ir.placeholder("i8", ())
    total = ir.reduce("add", ir.cast(ir.iota((size,)) > floor, "i8"))
    run = backend.compile(ir.Program((floor,), (total,), (count,), {count: count + 1}), [runs])
    return lambda floor: int(run(np.array(floor))[0])
"""


@pytest.fixture
def run_script(request):
    def run(script):
        command = [sys.executable, "-W", "ignore", "-c", PRELUDE + script]
        return subprocess.check_output(command, cwd=request.config.rootpath, text=True, timeout=120).split()

    return run


def test_callers_that_compete_for_the_pool_get_the_same_bits():
    values = np.random.default_rng(0).normal(size=200_000)

    def totals(threads):
        x = ir.placeholder("f8", values.shape)
        run = CpuBackend(threads).compile(ir.Program((x,), (ir.reduce("add", x * x),)), [])
        return {float(run(values)[0]) for _ in range(200)}

    with ThreadPoolExecutor(4) as callers:
        (total,) = set().union(*callers.map(totals, [1, 2, 3, 8]))
    assert total == pytest.approx(values @ values, rel=1e-14)


def test_an_interrupt_stops_a_run_and_commits_nothing(run_script):
    script = """
long, short = counting(2**34), counting(10**6)
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.02)
    long(0)
except KeyboardInterrupt:
    print(runs.read(), short(9), runs.read())
"""
    assert run_script(script) == ["0", "999990", "1"]


def test_an_interrupt_stops_an_endless_loop_of_any_kind_and_commits_nothing(run_script):
    script = """
from tests.support.loops import repeat
signal.signal(signal.SIGALRM, signal.default_int_handler)
limit, count = ir.placeholder("i8", ()), ir.placeholder("i8", ())
for shape, axis in ((), None), ((40,), 0), ((600, 600), 0), ((600, 600), 1):
    def body(trip, x):
        return [ir.cos(x if axis is None else ir.slice_axis(x, axis, slice(None, None, -1)))]
    results = repeat(limit, body, [ir.full(shape, 0, "f4")])
    run = backend.compile(ir.Program((limit,), tuple(results), (count,), {count: count + 1}), [runs])
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        run(np.array(2**62))
    except KeyboardInterrupt:
        print(runs.read(), run(np.array(1))[0].min())
"""
    assert run_script(script) == ["0", "1.0", "1", "1.0", "2", "1.0", "3", "1.0"]


def test_a_signal_handler_may_return_or_run_the_same_plan(run_script):
    script = """
count = counting(2**27)
for handler in lambda *_: print("heard"), lambda *_: print(2**27 - count(99)):
    signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.005)
    result = count(9)
    time.sleep(0.01)
    print(2**27 - result)
print(runs.read())
"""
    assert run_script(script) == ["heard", "10", "100", "10", "3"]


def test_a_child_runs_and_compiles_after_a_fork_in_the_middle_of_a_run(run_script):
    script = """
count, busy = counting(10**6), counting(2**40, CpuBackend(3))
threading.Thread(target=busy, args=(0,), daemon=True).start()
time.sleep(0.02)
if (child := os.fork()) == 0:
    x = ir.placeholder("i2", ())
    print(count(9), backend.compile(ir.Program((x,), (x * x,)), [])(np.array(7, "i2"))[0], flush=True)
    os._exit(0)
print(os.waitpid(child, 0)[1], count(99))
"""
    assert run_script(script) == ["999990", "49", "0", "999900"]


def test_the_process_exits_while_a_daemon_thread_keeps_running(run_script):
    script = """
def forever(count):
    while True:
        count(0)

threading.Thread(target=forever, args=(counting(10**6),), daemon=True).start()
time.sleep(0.02)
print("leaving")
"""
    assert run_script(script) == ["leaving"]
