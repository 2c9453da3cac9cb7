"""Row regions on the CPU against NumPy, on memory that is fenced at its ends."""

import dataclasses

import numpy as np
import pytest

from codegen.cpu.rows import emit_region, layout
from codegen.cpu.rows.chunks import MOST_CHUNKS, cut_chunks
from codegen.cpu.rows.maps import worth_fusing
from codegen.cpu.task import Routine
from codegen.kernels import (
    Access,
    Affine,
    Body,
    Buffer,
    Instruction,
    RowMap,
    RowProduct,
    RowReduce,
    RowRegion,
    RowSum,
    Span,
    Tile,
)
from tests.support.accesses import Memory, hosts
from tests.support.tasks import run_tasks

F32, F64, I64, BOOL = map(np.dtype, ("float32", "float64", "int64", "bool"))
HOST = hosts()["native"]


def copy(width, source, *targets):
    dtype = source.tile.dtype if isinstance(source, Span) else source.buffer.dtype
    return RowMap(width, Body((Instruction("load", dtype, attribute=0),), (0,) * len(targets)), (source,), targets)


def run(memory, rows, steps, host=HOST, threads=1):
    run_tasks(emit_region(RowRegion(rows, tuple(steps)), host), memory.arrays, host, threads)


class Layer:
    """`z = x @ weights + bias` and `y = tanh(z)`, with sums over rows of `y` and of outer products with `x`."""

    def __init__(self, memory, rows, depth, width, dtype, flipped=False):
        self.memory, self.extents = memory, (rows, depth, width)
        self.x, self.y = memory.dense((rows, depth), dtype), memory.dense((rows, width), dtype)
        self.weights = memory.dense((depth, width), dtype, (1, 0) if flipped else None)
        self.bias = Access(memory.random_buffer(width, dtype), Affine(0, (0, 1)))
        self.outer, self.total = memory.random_buffer(depth * width, dtype), memory.random_buffer(width, dtype)
        x, y, z = Span(Tile(dtype, depth)), Span(Tile(dtype, width)), Span(Tile(dtype, width))
        total, load = Instruction("total", dtype, attribute=0), Instruction("load", dtype, attribute=0)
        body = Body((total, load, Instruction("add", dtype, (0, 1)), Instruction("tanh", dtype, (2,))), (3, 2, 3))
        self.steps = [
            copy(depth, self.x, x),
            RowMap(width, body, (self.bias,), (y, z, self.y), RowProduct(x, depth, self.weights)),
            RowSum(depth, width, ((x, y), (x, z)), self.outer),
            RowSum(depth, width, ((x, y),), self.outer),
            RowSum(width, 1, ((y, None),), self.total),
        ]

    def check(self):
        (rows, depth, width), read, arrays = self.extents, self.memory.read, self.memory.arrays
        x = read(self.x, (rows, depth)).astype(F64)
        z = x @ read(self.weights, (depth, width)) + read(self.bias, (rows, width))
        y, error = np.tanh(z), 4 * np.finfo(self.x.buffer.dtype).eps * (4 + depth)
        np.testing.assert_allclose(read(self.y, (rows, width)), y, rtol=0, atol=error)
        np.testing.assert_allclose(arrays[self.outer], (x.T @ (2 * y + z)).ravel(), rtol=error, atol=error * rows**0.5)
        np.testing.assert_allclose(arrays[self.total], y.sum(0), rtol=error, atol=error * rows**0.5)


@pytest.mark.parametrize(
    ("name", "dtype", "depth", "width"),
    [
        ("native", F32, 20, 20),
        ("native", F32, 2, 13),
        ("native", F64, 13, 1),
        ("native", F32, 130, 101),
        ("native", F64, 97, 110),
        ("native", F64, 181, 190),
        ("wide", F32, 23, 19),
        ("wide", F32, 70, 101),
        ("narrow", F64, 140, 131),
    ],
)
def test_a_layer_with_any_number_of_rows(name, dtype, depth, width):
    memory = Memory()
    for rows in (1, 31, 64, 333):
        layer = Layer(memory, rows, depth, width, dtype, flipped=depth % 2)
        run(memory, rows, layer.steps, hosts()[name])
        layer.check()


@pytest.mark.parametrize(("name", "dtype"), [("wide", F32), ("narrow", F64)])
def test_layers_that_share_a_body_run_it_inside_their_products_with_the_same_bits(name, dtype):
    memory, rows, host = Memory(), 150, hosts()[name]
    layers = [Layer(memory, rows, 7, 11, dtype) for _ in range(3)]
    steps = [step for layer in layers for step in layer.steps]
    assert len(worth_fusing(steps, host)) == 3
    run(memory, rows, steps, host)
    for layer in layers:
        layer.check()
        fused = memory.arrays[layer.y.buffer].copy()
        run(memory, rows, layer.steps, host)
        np.testing.assert_array_equal(memory.arrays[layer.y.buffer], fused)


def test_threads_change_no_bit():
    memory, results = Memory(), []
    layer = Layer(memory, 20_001, 20, 20, F32)
    for threads in (1, 3):
        run(memory, 20_001, layer.steps, threads=threads)
        results.append(memory.arrays[layer.outer].copy())
    layer.check()
    np.testing.assert_array_equal(*results)


def test_neither_routines_nor_memory_depend_on_a_large_batch():
    steps = Layer(Memory(), 10, 20, 20, F32).steps

    def needs(rows):
        tasks = emit_region(RowRegion(rows, tuple(steps)), HOST)
        words = [word for task in tasks for word in (task.routine, *task.arguments)]
        memory = {word.buffer for word in words if hasattr(word, "buffer") and word.buffer.kind == "temporary"}
        return {word for word in words if isinstance(word, Routine)}, tasks[0].scratch_bytes, [x.size for x in memory]

    assert needs(9)[:2] == needs(100_001)[:2] == needs(10**9)[:2]
    assert sum(needs(10**9)[2]) < 200_000


@pytest.mark.parametrize("cores", [1, 2, 6, 64, 500])
def test_chunks_cover_every_tile_and_give_each_core_an_even_share(cores):
    for tiles in (*range(1, 200), 15_625, 10**8):
        bounds = cut_chunks(tiles, 150_000, 20_000, 14_000, cores)
        assert (bounds[0], bounds[-1]) == (0, tiles)
        assert min(np.diff(bounds)) > 0 and len(bounds) <= MOST_CHUNKS + 1
        shares = np.diff(bounds[:: (len(bounds) - 1) // min(cores, tiles, MOST_CHUNKS)])
        assert max(shares) - min(shares) <= 1


@pytest.mark.parametrize(("name", "dtype"), [("wide", F32), ("native", F64)])
@pytest.mark.parametrize("copy_bytes", [0, 16])
def test_accumulators_with_several_features_in_a_vector(monkeypatch, name, dtype, copy_bytes):
    monkeypatch.setattr(layout, "_relative_cost", lambda kind, *_: kind.copies != max(1, copy_bytes // dtype.itemsize))
    memory = Memory()
    for rows in (3, 201):
        layer = Layer(memory, rows, 9, 23, dtype)
        run(memory, rows, layer.steps, hosts()[name])
        layer.check()


@pytest.mark.parametrize("l2_bytes", [1 << 20, 1 << 10])
def test_an_infinity_in_the_last_row_is_summed_once_and_makes_no_nan(l2_bytes):
    memory, rows, width = Memory(), 37, 40
    values = np.ones((rows, width), F32)
    values[-1, 0] = np.inf
    source, target = Access(memory.holding(values), Affine(0, (width, 1))), memory.random_buffer(width * width, F32)
    x, y = Span(Tile(F32, width)), Span(Tile(F32, width))
    steps = [copy(width, source, x, y), RowSum(width, width, ((x, y),), target)]
    run(memory, rows, steps, dataclasses.replace(HOST, l2_bytes=l2_bytes))
    expected = np.full((width, width), rows, F32)
    expected[0] = expected[:, 0] = np.inf
    np.testing.assert_array_equal(memory.arrays[target], expected.ravel())


def test_spans_join_reverse_skip_and_repeat_features():
    memory, rows = Memory(), 45
    first, second = memory.scattered((rows, 3), F64), memory.dense((rows, 4), F64, (1, 0))
    weights, result, sums = memory.dense((4, 3), F64), memory.scattered((rows, 3), F64), memory.random_buffer(12, F64)
    joined, product = Tile(F64, 7), Tile(F64, 3)
    total = Body((Instruction("total", F64, attribute=0),), (0,))
    terms = ((Span(joined, 0, 2), Span(product)), (Span(joined, 5, 0), Span(joined, 2, -1)))
    steps = [
        copy(3, first, Span(joined)),
        copy(4, second, Span(joined, 3)),
        RowMap(3, total, (), (Span(product, 2, -1),), RowProduct(Span(joined, 6, -2), 4, weights)),
        copy(3, Span(product), result),
        RowSum(4, 3, terms, sums),
    ]
    run(memory, rows, steps)
    x = np.hstack([memory.read(first, (rows, 3)), memory.read(second, (rows, 4))])
    y = (x[:, ::-2] @ memory.read(weights, (4, 3)))[:, ::-1]
    np.testing.assert_allclose(memory.read(result, (rows, 3)), y, atol=1e-14)
    np.testing.assert_allclose(
        memory.arrays[sums], (x[:, ::2].T @ y + x[:, [5] * 4].T @ x[:, 2::-1]).ravel(), atol=1e-13
    )


@pytest.mark.parametrize(
    ("combiner", "dtype", "function"),
    [("add", F32, np.sum), ("mul", F64, np.prod), ("max", F32, np.max), ("min", I64, np.min), ("max", BOOL, np.any)],
)
def test_combining_the_features_of_each_row(combiner, dtype, function):
    memory, rows, width = Memory(), 50, 9
    values = (memory.random.integers(-3, 4, (rows, width)) * (memory.random.random((rows, 1)) < 0.7)).astype(dtype)
    source, result = Access(memory.holding(values), Affine(0, (width, 1))), memory.dense((rows, 1), dtype)
    x, y = Span(Tile(dtype, width)), Span(Tile(dtype, 1))
    run(memory, rows, [copy(width, source, x), RowReduce(width, combiner, x, y), copy(1, y, result)])
    np.testing.assert_array_equal(memory.arrays[result.buffer], function(values, 1))


def test_counters_and_a_column_that_is_repeated():
    memory, rows, width = Memory(), 70, 5
    counter = Buffer("counting", I64, 1000)
    labels = Access(memory.holding(memory.random.integers(2, 7, rows)), Affine(0, (1, 0)))
    loads = (labels, Access(counter, Affine(2, (0, 1))), Access(counter, Affine(1, (width, 1))))
    instructions = (
        *(Instruction("load", I64, attribute=number) for number in range(3)),
        Instruction("eq", BOOL, (0, 1)),
    )
    hot, numbers = memory.dense((rows, width), BOOL), memory.dense((rows, width), I64)
    run(memory, rows, [RowMap(width, Body(instructions, (3, 2)), loads, (hot, numbers))])
    np.testing.assert_array_equal(memory.read(hot, (rows, width)), memory.arrays[labels.buffer][:, None] == range(2, 7))
    np.testing.assert_array_equal(memory.arrays[numbers.buffer], 1 + np.arange(rows * width))
