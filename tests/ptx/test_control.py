"""Loops and branches on the GPU."""

import numpy as np
import pytest

from codegen import ir
from codegen.ptx.backend import GpuBackend
from tests.support.agreement import assert_backend_agrees
from tests.support.loops import recurrence, repeat
from tests.support.random_blocks import random_block_program


@pytest.fixture
def waits(device, monkeypatch):
    """Grows whenever the host waits for the device."""
    calls, synchronize = [], device.synchronize
    monkeypatch.setattr(device, "synchronize", lambda: calls.append(synchronize()))
    return calls


@pytest.mark.parametrize("seed", range(30))
def test_random_programs_agree_with_the_interpreter(device, seed):
    assert_backend_agrees(GpuBackend(device), random_block_program(seed))


@pytest.mark.parametrize(("rows", "width"), [(3, 7), (16, 136)])
def test_a_short_counted_loop_needs_no_host(device, waits, rows, width):
    assert_backend_agrees(GpuBackend(device), recurrence(5, rows, width))
    assert len(waits) == 2, "once in each run"


def test_trips_that_are_sure_are_queued_without_waiting(device, waits):
    count = ir.placeholder("i8", ())
    (total,) = repeat(count, lambda trip, total: [total + trip * trip], [ir.constant(0, "i8")])
    run = GpuBackend(device).compile(ir.Program((count,), (total,)), [])
    assert [run(np.array(n))[0] for n in (0, 1, 300)] == [0, 0, 299 * 300 * 599 // 6]
    assert len(waits) < 100
