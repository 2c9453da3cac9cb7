"""Contractions on the CPU against NumPy, on memory that is fenced at its ends."""

import dataclasses
import math

import numpy as np
import pytest

from codegen.cpu.products import emit_contraction
from codegen.cpu.products.emit import emit_method
from codegen.cpu.products.methods import FEW_ROWS, possible_methods
from codegen.cpu.products.product import Product
from codegen.cpu.task import Routine
from codegen.kernels import Access, Affine, Body, Bound, Buffer, Contraction, Formula, Instruction
from tests.support.accesses import Memory, hosts
from tests.support.contractions import HOST, check, exact_product, plain, stored, with_small_caches
from tests.support.tasks import run_tasks

F32, F64, I64, BOOL = map(np.dtype, ("float32", "float64", "int64", "bool"))


def matrices(memory, rows, depth, columns, dtype=F32, flip_left=False, flip_right=False):
    left = memory.dense((rows, depth), dtype, (1, 0) if flip_left else None)
    right = memory.dense((depth, columns), dtype, (1, 0) if flip_right else None)
    return Contraction((), (rows,), (columns,), (depth,), left, right, plain(memory.dense((rows, columns), dtype)))


@pytest.mark.parametrize("dtype", [F32, F64])
@pytest.mark.parametrize("flips", [(False, False), (False, True), (True, False), (True, True)])
def test_matrices_of_awkward_sizes_in_every_transposition(dtype, flips):
    memory = Memory()
    for sizes in [(1, 1, 1), (1, 700, 300), (300, 700, 1), (3, 5, 7), (9, 1, 33), (67, 401, 131), (192, 160, 256)]:
        check(memory, matrices(memory, *sizes, dtype, *flips))


@pytest.mark.parametrize(("name", "dtype"), [("native", F32), ("wide", F32), ("narrow", F64)])
def test_every_method_gives_the_product(name, dtype):
    memory, host = Memory(), with_small_caches(hosts()[name])
    for flip in (False, True):
        kernel = matrices(memory, 141, 139, 133, dtype, flip, flip)
        for method in possible_methods(Product.of(kernel), host):
            check(memory, kernel, emit_method(method, host, cores=3), host)


@pytest.mark.parametrize("flip", [False, True])
@pytest.mark.parametrize("sizes", [(1, 333, 4500), (3, 9001, 259), (4, 7, 301), (13, 350, 1101)])
def test_a_large_operand_is_streamed_past_a_thin_one(sizes, flip):
    memory, host = Memory(), dataclasses.replace(HOST, l2_bytes=8 << 10, l3_bytes=1 << 20)
    kernel = matrices(memory, *sizes, flip_right=flip)
    methods = [method for method in possible_methods(Product.of(kernel), host) if method.streams]
    assert methods or (flip and sizes[0] > FEW_ROWS)
    for method in methods[-2:]:
        results = []
        for cores in 1, 64:
            check(memory, kernel, emit_method(method, host, cores), host)
            results.append(stored(memory, kernel))
        np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("seed", range(16))
def test_any_axes_strides_and_bounds(seed):
    memory, host = Memory(seed), with_small_caches(HOST)
    random = memory.random
    batch, rows, columns, depth = (
        tuple(random.choice(choices, random.integers(3)).tolist()) for choices in [(2, 3), *[(2, 3, 8, 19)] * 3]
    )

    def operand(extents):
        access = memory.scattered(extents, F32)
        bound = Bound(Affine(2, tuple(random.choice([0, 0, 1, 1, -1], len(extents)).tolist())), 14)
        return access._replace(bounds=(bound,) * int(random.integers(2)))

    finish = plain(memory.scattered(batch + rows + columns, F32))
    left, right = operand(batch + rows + depth), operand(batch + depth + columns)
    kernel = Contraction(batch, rows, columns, depth, left, right, finish)
    methods = possible_methods(Product.of(kernel), host)
    check(memory, kernel, emit_method(methods[seed % len(methods)], host, cores=3), host)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(50, 30, 21), (40, 900, 64), (45, 64, 2), (7, 40_000, 9)])
def test_an_epilogue_with_every_kind_of_access(rows, depth, columns):
    memory, extents = Memory(), (rows, columns)
    kernel = matrices(memory, rows, depth, columns)
    bias = Access(memory.random_buffer(columns, F32), Affine(0, (0, 1)))
    shifted = Access(
        memory.random_buffer(rows * columns, F32), Affine(-1, (columns, 1)), (Bound(Affine(-1, (0, 1)), 9),)
    )
    row_number = Access(Buffer("counting", I64, rows), Affine(0, (1, 0)))
    table = Access(memory.random_buffer(rows, F32), Affine(0, (0, 0)))
    in_place, signs = memory.dense(extents, F32, (1, 0)), memory.dense(extents, BOOL)
    instructions = (
        Instruction("total", F32, attribute=0),
        *(Instruction("load", F32, attribute=number) for number in range(3)),
        Instruction("load", I64, attribute=3),
        Instruction("gather", F32, (4,), 4),
        Instruction("add", F32, (0, 1)),
        Instruction("mul", F32, (6, 2)),
        Instruction("sub", F32, (7, 3)),
        Instruction("add", F32, (8, 5)),
        Instruction("lt", BOOL, (1, 2)),
    )
    kernel.finish = Formula(
        Body(instructions, (9, 10)), (bias, in_place, shifted, row_number, table), (in_place, signs)
    )
    b, x, s = (memory.read(access, extents) for access in (bias, in_place, shifted))
    expected = (exact_product(memory, kernel) + b) * x - s + memory.arrays[table.buffer][:, None]
    run_tasks(emit_contraction(kernel, HOST), memory.arrays, HOST)
    np.testing.assert_allclose(stored(memory, kernel), expected, rtol=0, atol=1e-6 * math.sqrt(depth))
    np.testing.assert_array_equal(stored(memory, kernel, 1), b < x)


def test_a_huge_depth_is_accurate_and_has_the_same_bits_on_any_threads():
    memory = Memory()
    kernel = matrices(memory, 3, 1_000_000, 5, flip_left=True)
    for operand in (kernel.left, kernel.right):
        memory.arrays[operand.buffer] += 1
    tasks, results = emit_contraction(kernel, HOST), []
    for threads in (1, 3):
        run_tasks(tasks, memory.arrays, HOST, threads)
        results.append(stored(memory, kernel))
    assert tasks[0].chunks > 1
    np.testing.assert_array_equal(*results)
    np.testing.assert_allclose(results[0], exact_product(memory, kernel), rtol=1e-6)


def test_infinity_stays_in_its_own_row_and_column():
    memory = Memory()
    kernel = matrices(memory, 7, 11, 13)
    memory.arrays[kernel.left.buffer][-1] = memory.arrays[kernel.right.buffer][-1] = np.inf
    run_tasks(emit_contraction(kernel, HOST), memory.arrays, HOST)
    finite = np.isfinite(stored(memory, kernel))
    assert finite[:-1, :-1].all() and not finite[-1].any() and not finite[:, -1].any()


def test_batch_sizes_share_their_routines():
    memory = Memory()

    def routines(rows):
        [task] = emit_contraction(matrices(memory, rows, 200, 160), HOST)
        return {word for word in (task.routine, *task.arguments) if isinstance(word, Routine)}

    assert routines(100) == routines(101) == routines(997)
