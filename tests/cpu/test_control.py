"""Loops and branches on the CPU."""

from dataclasses import replace

import numpy as np
import pytest

from codegen import ir
from codegen.cpu import backend, bands
from codegen.cpu.backend import CpuBackend, emit_schedule
from codegen.cpu.control import strands
from codegen.cpu.host import current_host, named_host
from codegen.cpu.products.ahead import PackedContraction
from codegen.cpu.rows import tuning
from codegen.kernels import Tuning
from codegen.passes.pipeline import schedule
from tests.support.agreement import assert_backend_agrees
from tests.support.guard_pages import guard_pages
from tests.support.loops import exact_case, recurrence, repeat, whole_numbers
from tests.support.random_blocks import random_block_program

HOST = replace(current_host(), cores=3)


@pytest.fixture
def eager_strands(monkeypatch):
    """Even small loops are cut into strands, and those meet every few trips."""
    monkeypatch.setattr(strands, "FEWEST_CYCLES", (1, 1))
    monkeypatch.setattr(strands, "BURST_CYCLES", 2000)


def labels(program):
    return [task.routine.label for task in emit_schedule(schedule(program, tuning(HOST)), HOST).tasks]


def has_strands(program):
    work = emit_schedule(schedule(program, tuning(HOST)), HOST)
    return any(routine.label == "strand" for routine in work.routines)


@pytest.mark.parametrize("seed", range(60))
def test_random_programs_agree_with_the_interpreter(seed, eager_strands):
    with guard_pages():
        assert_backend_agrees(CpuBackend(3, HOST), random_block_program(seed))


@pytest.mark.parametrize(
    ("rows", "width", "dtype"), [(1, 200, "f4"), (5, 64, "f4"), (13, 150, "f4"), (32, 192, "f4"), (26, 500, "f8")]
)
def test_recurrences_with_packed_weights(rows, width, dtype, eager_strands, monkeypatch):
    packed, method = [], PackedContraction.method
    monkeypatch.setattr(PackedContraction, "method", lambda *arguments: packed.append(1) or method(*arguments))
    case = recurrence(6, rows, width, dtype)
    with guard_pages():
        assert_backend_agrees(CpuBackend(3, HOST), case)
    assert packed
    assert has_strands(case.program) == (rows in (13, 32))


def test_weights_on_the_left_are_packed_whole_and_not_cut_into_bands(monkeypatch):
    def body(_, x, weights):
        y = ir.remainder(ir.contract(weights, x), 5)
        y -= ir.reduce("max", y, [1], keepdims=True)
        return [ir.reduce("add", ir.reshape(y * y, [16, *x.shape]), [0])]

    monkeypatch.setattr(bands, "_FEWEST_ROWS_OF_A_PRODUCT", 1)
    feeds = whole_numbers((40, 3), (640, 40))
    x, weights = feeds
    host = replace(HOST, l2_bytes=16384, cores=1)
    monkeypatch.setattr(backend, "tuning", lambda host: Tuning(widest_row_product=0))
    assert_backend_agrees(CpuBackend(1, host), exact_case(repeat(5, body, [x], [weights]), feeds))


def test_bands_of_unequal_height_share_packed_weights(eager_strands):
    host = replace(named_host("haswell") if HOST.has("avx2") else HOST, cores=3)
    assert_backend_agrees(CpuBackend(3, host), recurrence(6, 13, 160))


def flipped(x, axis):
    return ir.slice_axis(x, axis, slice(None, None, -1))


@pytest.mark.parametrize("taped", [False, True])
@pytest.mark.parametrize(
    ("step", "keeps_rows_apart"),
    [
        (lambda x: flipped(x, 1), True),
        (lambda x: x - ir.reduce("max", x, [1], keepdims=True), True),
        (lambda x: flipped(x, 0), False),
        (lambda x: ir.transpose(x, [1, 0]), False),
        (lambda x: x - ir.reduce("max", x, [0], keepdims=True), False),
        (lambda x: ir.pad(ir.slice_axis(x, 0, slice(1, None)), [0, 0], [1, 0]), False),
    ],
)
def test_strands_need_rows_that_never_mix(step, keeps_rows_apart, taped, eager_strands):
    def body(trip, x, clock):
        return [ir.remainder(step(x) * 3 + clock + ir.cast(trip, "f4"), 7), clock * 2, *[x] * taped]

    feeds = whole_numbers((50, 50), ())
    case = exact_case(repeat(9, body, list(feeds)), feeds)
    assert has_strands(case.program) == keeps_rows_apart
    assert_backend_agrees(CpuBackend(3, HOST), case)


def test_the_number_of_threads_changes_no_bit():
    case = recurrence(10, 32, 128)
    feeds = [np.random.default_rng(0).normal(size=x.shape).astype(x.dtype) for x in case.feeds]
    runs = [CpuBackend(threads, HOST).compile(case.program, [])(*feeds) for threads in (1, 2, 5)]
    assert len({b"".join(x.tobytes() for x in results) for results in runs}) == 1


def test_a_scalar_loop_is_one_routine():
    count = ir.placeholder("i8", ())
    (total,) = repeat(count, lambda trip, total: [total + trip * trip], [ir.constant(0, "i8")])
    program, n = ir.Program((count,), (total,)), 2_000_003
    assert labels(program).count("scalars") == 2, "the first test, and all the trips"
    assert CpuBackend().compile(program, [])(np.array(n))[0] == (n - 1) * n * (2 * n - 1) // 6
