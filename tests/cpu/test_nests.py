"""Maps, reductions, scans and scatters, on buffers that end at forbidden pages."""

import math

import numpy as np
import pytest

from codegen.cpu.nests import emit_map, emit_reduction, emit_scan, emit_scatter
from codegen.kernels import (
    Access,
    Affine,
    Body,
    Bound,
    Buffer,
    Formula,
    Instruction,
    Map,
    Reduction,
    Scan,
    Scatter,
    passing,
)
from tests.support.accesses import Memory, hosts
from tests.support.run_schedule import UFUNCS
from tests.support.tasks import run_tasks

F32, F64, I64 = map(np.dtype, ("f4", "f8", "i8"))


@pytest.fixture(params=hosts())
def host(request):
    return hosts()[request.param]


def difference(dtype, first="load"):
    loads = Instruction(first, dtype, (), 0), Instruction("load", dtype, (), int(first == "load"))
    return Body((*loads, Instruction("sub", dtype, (0, 1))), (2,))


def padded(memory, extents, dtype):
    """Like a zero-padded array: its positions run past both ends of the buffer."""
    before = memory.random.integers(0, 3, len(extents))
    inner = tuple(max(1, extent - int(memory.random.integers(0, 4))) for extent in extents)
    buffer, (offset, strides), _ = memory.scattered(inner, dtype)
    axes = np.eye(len(extents), dtype=int).tolist()
    bounds = tuple(Bound(Affine(-int(b), tuple(axis)), n) for b, axis, n in zip(before, axes, inner, strict=True))
    return Access(buffer, Affine(offset - int(np.dot(before, strides)), strides), bounds)


def broadcast(memory, extents, dtype):
    stretched = memory.random.random(len(extents)) < 0.5
    buffer, (_, strides), _ = memory.dense(tuple(np.where(stretched, 1, extents).tolist()), dtype)
    return Access(buffer, Affine(0, tuple(np.where(stretched, 0, strides).tolist())))


@pytest.mark.parametrize("extents", [(), (3,), (16,), (70_001,), (1001, 3), (5, 37), (300, 411), (3, 50, 2, 7, 33)])
def test_map_follows_every_kind_of_access(host, extents):
    memory = Memory(len(extents))
    dense, scattered = Memory.dense, Memory.scattered
    for kinds in (dense, broadcast, dense), (scattered, padded, dense), (padded, dense, scattered):
        x, y, out = (kind(memory, extents, F32) for kind in kinds)
        run_tasks(emit_map(Map(extents, Formula(difference(F32), (x, y), (out,))), host), memory.arrays, host, 3)
        np.testing.assert_array_equal(memory.read(out, extents), memory.read(x, extents) - memory.read(y, extents))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "f8"])
def test_map_in_place_changes_each_element_once(host, dtype):
    for size in 2, 7, 17, 33, 100_003:
        memory, dtype, start = Memory(size), np.dtype(dtype), np.arange(size).astype(dtype)
        x, y = (Access(memory.holding(values), Affine(0, (1,))) for values in (start, np.ones_like(start)))
        run_tasks(emit_map(Map((size,), Formula(difference(dtype), (x, y), (x,))), host), memory.arrays, host, 2)
        np.testing.assert_array_equal(memory.arrays[x.buffer], start - 1)


@pytest.mark.parametrize("strides", [(1, 0), (0, 1), (-7, 3)])
def test_map_counts_within_bounds(host, strides):
    memory, extents, counting = Memory(), (5, 19), Buffer("counting", I64, 1000)
    x, out = Access(counting, Affine(2**40, strides)), memory.dense(extents, I64)
    y = x._replace(bounds=(Bound(Affine(-2, (1, 1)), 15),))
    run_tasks(emit_map(Map(extents, Formula(difference(I64), (x, y), (out,))), host), memory.arrays, host)
    np.testing.assert_array_equal(memory.read(out, extents), memory.read(x, extents) - memory.read(y, extents))


@pytest.mark.parametrize("width", [2, 45])
def test_gather_takes_rows(host, width):
    memory, extents = Memory(), (29, width)
    table, rows, out = (
        memory.random_buffer(6 * width, F32),
        memory.random.integers(0, 6, 29),
        memory.dense(extents, F32),
    )
    body = Body((Instruction("load", I64, (), 0), Instruction("gather", F32, (0,), 1)), (1,))
    loads = Access(memory.holding(rows * width), Affine(0, (1, 0))), Access(table, Affine(0, (0, 1)))
    run_tasks(emit_map(Map(extents, Formula(body, loads, (out,))), host), memory.arrays, host)
    np.testing.assert_array_equal(memory.read(out, extents), memory.arrays[table].reshape(6, width)[rows])


def reduced(memory, host, kept, axes, source, combiner, threads):
    """The combination of `source` over `axes`, less some random numbers; and those numbers."""
    dtype = source.buffer.dtype
    offsets, out = memory.dense(kept, dtype), memory.dense(kept, dtype)
    finish = Formula(difference(dtype, "total"), (offsets,), (out,))
    kernel = Reduction(kept, axes, Formula(passing("load", [dtype]), (source,)), (combiner,), finish)
    run_tasks(emit_reduction(kernel, host), memory.arrays, host, threads)
    return memory.read(out, kept), memory.read(offsets, kept)


@pytest.mark.parametrize(
    ("kept", "axes"),
    [((), ()), ((9,), ()), ((), (3,)), ((), (300_007,)), ((3,), (50_001,)), ((20_001,), (3,)), ((515,), (301,))]
    + [((4, 5, 35), (3, 3)), ((6,), (70, 3, 101))],
)
def test_reduction_along_inner_and_outer_axes(host, kept, axes):
    memory, extents = Memory(len(kept)), kept + axes
    outer = memory.dense(extents, F64, [*range(len(kept), len(extents)), *range(len(kept))])
    for source, combiner in (memory.dense(extents, F64), "max"), (outer, "add"), (padded(memory, extents, F64), "add"):
        actual, offsets = reduced(memory, host, kept, axes, source, combiner, 3)
        expected = UFUNCS[combiner].reduce(memory.read(source, extents).reshape(*kept, -1), -1)
        np.testing.assert_allclose(actual, expected - offsets, rtol=0, atol=1e-14 * math.prod(axes) ** 0.75)


@pytest.mark.parametrize(("kept", "strides"), [((), (1,)), ((8,), (1, 8))])
def test_long_float32_sums_do_not_drift(kept, strides):
    memory, count = Memory(), 1_000_000
    source = Access(memory.holding(np.full(count * math.prod(kept), 0.1, F32)), Affine(0, strides))
    actual, offsets = reduced(memory, hosts()["native"], kept, (count,), source, "add", 2)
    np.testing.assert_array_equal(actual, np.float32(float(np.float32(0.1)) * count) - offsets)


@pytest.mark.parametrize("strides", [(200_000, 1), (1, 3)])
def test_sums_have_the_same_bits_with_any_number_of_threads(strides):
    def total(threads):
        memory = Memory()
        source = Access(memory.random_buffer(600_000, F64), Affine(0, strides))
        return reduced(memory, hosts()["native"], (3,), (200_000,), source, "add", threads)[0].tobytes()

    assert len({total(threads) for threads in (1, 2, 3, 7)}) == 1


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1000, 1), (37, 5, 1), (1, 20, 3), (3, 40, 1001)])
@pytest.mark.parametrize(("combiner", "dtype"), [("add", F32), ("max", np.dtype("i2"))])
def test_scan(host, shape, combiner, dtype):
    memory = Memory()
    values = memory.random.integers(-99, 99, shape).astype(dtype)
    source, target = memory.holding(values), memory.holding(np.zeros_like(values))
    run_tasks(emit_scan(Scan(*shape, combiner, source, target), host), memory.arrays, host, 2)
    np.testing.assert_array_equal(memory.arrays[target].reshape(shape), UFUNCS[combiner].accumulate(values, 1))


@pytest.mark.parametrize("width", [1, 5, 1003])
@pytest.mark.parametrize("combiner", [None, "add"])
def test_scatter_keeps_order_and_skips_missing_rows(host, width, combiner):
    memory = Memory()
    rows = np.array([*memory.random.integers(-2, 9, 200), 2**62, -(2**63)])
    updates, target = memory.random_buffer(len(rows) * width, F32), memory.random_buffer(7 * width, F32)
    expected = memory.arrays[target].reshape(7, width).copy()
    for row, update in zip(rows, memory.arrays[updates].reshape(-1, width), strict=True):
        if 0 <= row < 7:
            expected[row] = expected[row] + update if combiner else update
    kernel = Scatter(width, combiner, memory.holding(rows), updates, target)
    run_tasks(emit_scatter(kernel, host), memory.arrays, host, 3)
    np.testing.assert_array_equal(memory.arrays[target], expected.ravel())
