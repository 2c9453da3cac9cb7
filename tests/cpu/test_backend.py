"""What an executable promises its caller."""

import numpy as np
import pytest

from codegen import ir
from codegen.backend import OutOfMemory
from codegen.cpu import host, jit
from codegen.cpu.backend import CpuBackend
from codegen.cpu.host import current_host, usable_cores

F32 = np.dtype("f4")


def doubling(size):
    x = ir.placeholder(F32, (size,))
    return CpuBackend(2).compile(ir.Program((x,), (x + x,)), [])


@pytest.mark.parametrize("size", [0, 5, 100_000])
def test_a_result_is_never_reused_while_a_view_of_it_lives(size):
    double = doubling(size)
    views = [double(np.full(size, n, F32))[0][::2] for n in range(12)]
    assert all((view == 2 * n).all() and view.flags.writeable for n, view in enumerate(views))


def test_a_feed_may_be_read_only_but_not_of_another_size():
    double = doubling(3)
    assert double(np.frombuffer(np.arange(3, dtype=F32).tobytes(), F32))[0].tolist() == [0, 2, 4]
    for feeds in [], [np.ones(2, F32)], [np.ones(3, F32)] * 2:
        with pytest.raises(ValueError, match=r"float32\[3\]"):
            double(*feeds)
    with pytest.raises(ValueError, match="contiguous"):
        double(np.ones(6, F32)[::2])


@pytest.mark.parametrize("sizes", [[1, 3], [70_001, 5, 200_000, 1], [3] * 300])
def test_variables_change_all_together_or_not_at_all(sizes):
    backend, step = CpuBackend(3), ir.placeholder(F32, ())
    variables = [ir.placeholder(F32, (size,)) for size in sizes]
    checks = ir.Check(step > 0, "not positive", "first"), ir.Check(step < 10, "too large", "second")
    program = ir.Program((step,), (), tuple(variables), {v: v + step for v in variables}, checks)
    storages = [backend.allocate(F32, v.shape) for v in variables]
    run = backend.compile(program, storages)
    run(np.array(2, F32))
    for bad, message in (-1, "not positive"), (11, "too large"), (np.nan, "not positive"):
        with pytest.raises(ir.CheckFailed, match=message):
            run(np.array(bad, F32))
    run(np.array(3, F32))
    assert all((storage.read() == 5).all() for storage in storages)


def test_denormals_are_flushed_on_every_thread_and_only_during_the_run():
    tiny = np.full(2_000_000, 1e-40, F32)
    assert not doubling(tiny.size)(tiny)[0].view("u4").any()
    assert (tiny + tiny).view("u4").all()


def test_new_batch_sizes_need_no_new_code():
    def run(rows):
        x = ir.placeholder(F32, (rows, 24))
        mean = ir.reduce("add", ir.tanh(x), [0]) / rows
        return CpuBackend(2).compile(ir.Program((x,), (x - mean,)), [])(np.zeros((rows, 24), F32))

    run(100)
    compiled = set(jit.loaded)
    assert not any(run(rows)[0].any() for rows in range(101, 128))
    assert set(jit.loaded) == compiled


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 2, 20), (3, 5, 4), (6, 1, 7), (1, 40, 1)])
def test_a_tiny_product_is_one_reduction(rows, depth, columns):
    x, y = ir.placeholder(F32, (rows, depth)), ir.placeholder(F32, (columns, depth))
    program = ir.Program((x, y), (ir.contract(x, ir.transpose(y, [1, 0])) + 1,))
    a, b = (np.arange(value.size, dtype=F32).reshape(value.shape) for value in (x, y))
    np.testing.assert_array_equal(CpuBackend().compile(program, [])(a, b)[0], a @ b.T + 1)
    assert "of 1 distinct routines" in CpuBackend().explain(program).summary


def test_code_outlives_its_place_in_the_cache():
    double = doubling(3)
    jit.loaded.clear()
    assert double(np.ones(3, F32))[0].tolist() == [2, 2, 2]


def test_what_does_not_fit_is_refused():
    with pytest.raises(OutOfMemory, match="bytes"):
        CpuBackend().allocate(F32, (2**30, 2**30))
    x = ir.placeholder(F32, ())
    huge = ir.scan("add", ir.broadcast_to(x, (2**55,)), 0)
    with pytest.raises(OutOfMemory, match="bytes"):
        CpuBackend().compile(ir.Program((x,), (ir.reduce("add", huge),)), [])


def test_positions_have_64_bits():
    start = ir.placeholder("i8", ())
    far = ir.strided_slice(ir.iota((2**40,)), [5], [40], [2**33])
    (found,) = CpuBackend().compile(ir.Program((start,), (far + start,)), [])(np.array(1))
    assert found.tolist() == [6 + n * 2**33 for n in range(40)]


def test_explain_shows_every_level():
    x = ir.placeholder(F32, (100,))
    listing = CpuBackend(2).explain(ir.Program((x,), (ir.sqrt(x),)))
    assert "Kernels: 1" in listing.summary
    assert all("sqrt" in text for text in (listing.ir, listing.llvm, listing.asm))


def test_a_processor_that_is_unknown_or_cannot_run_here_is_refused(monkeypatch):
    foreign = "neon" if current_host().is_x86 else "haswell"
    for name, reason in ("pentium", "must be one of"), (foreign, "lacks"):
        monkeypatch.setenv("GRAPHDIFF_CPU", name)
        with pytest.raises(ValueError, match=reason):
            CpuBackend()


def test_the_environment_sets_the_default_number_of_threads(monkeypatch):
    monkeypatch.setenv("GRAPHDIFF_THREADS", "5")
    assert (CpuBackend().threads, CpuBackend(2).threads) == (5, 2)
    monkeypatch.setenv("GRAPHDIFF_THREADS", "0")
    assert CpuBackend().threads == usable_cores()
    monkeypatch.setenv("GRAPHDIFF_THREADS", "-1")
    with pytest.raises(ValueError, match="GRAPHDIFF_THREADS is '-1'"):
        CpuBackend()


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
        ({}, 64),
    ],
)
def test_a_container_s_share_of_the_cores_is_found(files, cores, tmp_path, monkeypatch):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(host, "CONTROL_GROUP", tmp_path)
    monkeypatch.setattr("os.cpu_count", lambda: 64)
    assert host.core_quota.__wrapped__() == cores


def test_plans_that_share_an_arena_can_alternate():
    backend = CpuBackend(2)

    def summing_twice(size):
        x = ir.placeholder("i8", (size,))
        return backend.compile(ir.Program((x,), (ir.scan("add", ir.scan("add", x * x, 0), 0),)), [])

    plans = {size: summing_twice(size) for size in (10, 5000, 11, 5001, 90_000, 3)}
    for size in [*plans, *plans]:
        np.testing.assert_array_equal(plans[size](np.full(size, 2))[0], np.full(size, 4).cumsum().cumsum())
