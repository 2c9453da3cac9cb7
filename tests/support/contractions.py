"""Checks hand-made contractions against NumPy."""

import dataclasses
import math

import numpy as np

from codegen.cpu.products import emit_contraction
from codegen.kernels import Body, Formula, Instruction
from tests.support.accesses import hosts
from tests.support.tasks import run_tasks

HOST = hosts()["native"]


def plain(store):
    return Formula(Body((Instruction("total", store.buffer.dtype, attribute=0),), (0,)), (), (store,))


def exact_product(memory, kernel):
    batch, rows, columns, depth = kernel.batch, kernel.rows, kernel.columns, kernel.depth
    left = memory.read(kernel.left, batch + rows + depth).reshape(*batch, -1, math.prod(depth))
    right = memory.read(kernel.right, batch + depth + columns).reshape(*batch, math.prod(depth), -1)
    return (left.astype(float) @ right.astype(float)).reshape(batch + rows + columns)


def stored(memory, kernel, number=0):
    return memory.read(kernel.finish.stores[number], kernel.batch + kernel.rows + kernel.columns)


def check(memory, kernel, tasks=None, host=HOST, epsilons=8):
    expected, dtype = exact_product(memory, kernel), kernel.left.buffer.dtype
    memory.arrays[kernel.finish.stores[0].buffer][:] = np.nan
    run_tasks(tasks or emit_contraction(kernel, host), memory.arrays, host)
    tolerance = epsilons * np.finfo(dtype).eps * math.sqrt(math.prod(kernel.depth))
    np.testing.assert_allclose(stored(memory, kernel), expected, rtol=0, atol=tolerance)


def with_small_caches(host):
    """So that small products have several blocks each way."""
    return dataclasses.replace(host, l1_bytes=2 << 10, l2_bytes=8 << 10)
