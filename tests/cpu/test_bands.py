"""Chains of kernels that run a band of rows at a time. A tiny cache makes small programs form them."""

from dataclasses import replace

import numpy as np
import pytest

from codegen import ir
from codegen.cpu.backend import CpuBackend, emit_schedule
from codegen.cpu.bands import Chain, chain_kernels
from codegen.cpu.host import current_host
from codegen.cpu.rows import tuning
from codegen.kernels import Contraction
from codegen.passes.pipeline import schedule
from tests.support.agreement import Case, assert_backend_agrees

F32 = np.dtype("f4")
HOST = replace(current_host(), l2_bytes=4096, cores=1)


def total(x, axis=-1):
    return ir.reduce("add", x, [axis], keepdims=True)


def softmax(x, axis=-1):
    weights = ir.exp(x - ir.reduce("max", x, [axis], keepdims=True))
    return weights / total(weights, axis)


def rolled(x, axis):
    return ir.concat([ir.slice_axis(x, axis, slice(1, None)), ir.slice_axis(x, axis, slice(1))], axis)


def backwards(x):
    return ir.slice_axis(x, 0, slice(None, None, -1))


def row_numbers(x):
    return ir.reshape(ir.cast(ir.iota([x.shape[0]]), x.dtype), (x.shape[0], 1))


APART = {
    "softmax_and_gradient": lambda x: [(y := softmax(x)), (x - total(x * y)) * y],
    "normalisation": lambda x: [(d := x - total(x) / 40) / ir.sqrt(total(d * d)), total(x)],
    "row_numbers": lambda x: [softmax(x * row_numbers(x) / 100)],
    "padded_rows": lambda x: [softmax(ir.pad(x, [2, 0], [3, 0]))],
    "rows_read_backwards": lambda x: [softmax(backwards(x))],
    "shared_row": lambda x: [softmax(x + ir.slice_axis(x, 0, slice(1)))],
    "later_reader": lambda x: [total(softmax(x), 0)],
}
MIXED = {
    "columns": lambda x: [softmax(x, 0)],
    "neighbours_totals": lambda x: [softmax(x * rolled(total(x), 0))],
    "totals_read_backwards": lambda x: [x * backwards(total(x))],
    "first_total": lambda x: [x * ir.slice_axis(total(x), 0, slice(1))],
}


def case_of(build, shape):
    x = ir.placeholder(F32, shape)
    return Case(ir.Program((x,), tuple(build(x))), [np.random.default_rng(0).normal(size=shape).astype(F32)])


@pytest.mark.parametrize("rows", [96, 101])
@pytest.mark.parametrize("name", APART | MIXED)
def test_bands_change_no_result(name, rows):
    case = case_of((APART | MIXED)[name], (rows, 40))
    scheduled = schedule(case.program, tuning(HOST))
    kernels = chain_kernels(scheduled.kernels, scheduled, HOST)
    assert name in MIXED or any(isinstance(kernel, Chain) for kernel in kernels)
    assert_backend_agrees(CpuBackend(3, HOST), case)


def pooled_convolution(images, weights):
    windows = ir.windows(ir.windows(ir.pad(images, [0, 1, 1, 0], [0, 1, 1, 0]), 2, 3), 1, 3)
    features = ir.maximum(ir.contract(ir.transpose(windows, [0, 1, 3, 2, 4, 5]), weights, 0, 3), 0)
    return ir.reduce("max", ir.reshape(features, (images.shape[0], 16, 2, 16, 2, weights.shape[-1])), [2, 4])


def attention(queries, keys):
    return ir.contract(softmax(ir.contract(queries, ir.transpose(keys, [0, 2, 1]), 1)), keys, 1)


@pytest.mark.parametrize(
    ("build", "shapes", "l2_bytes"),
    [
        (pooled_convolution, [(11, 32, 32, 3), (3, 3, 3, 8)], 256 << 10),
        (pooled_convolution, [(11, 32, 32, 32), (3, 3, 32, 32)], 2 << 20),
        (attention, [(37, 12, 5), (37, 20, 5)], 4096),
    ],
)
def test_products_run_in_bands(build, shapes, l2_bytes):
    host, random = replace(HOST, l2_bytes=l2_bytes), np.random.default_rng(0)
    feeds = tuple(ir.placeholder(F32, shape) for shape in shapes)
    case = Case(ir.Program(feeds, (build(*feeds),)), [random.normal(size=shape).astype(F32) for shape in shapes])
    scheduled = schedule(case.program, tuning(host))
    chains = [x for x in chain_kernels(scheduled.kernels, scheduled, host) if isinstance(x, Chain)]
    assert any(isinstance(kernel, Contraction) for chain in chains for kernel in chain.kernels)
    assert_backend_agrees(CpuBackend(3, host), case)


def test_a_large_softmax_and_its_gradient_are_one_task_with_no_arena():
    host = replace(HOST, l2_bytes=1 << 20)
    x, grad = (ir.placeholder(F32, (64, 16384)) for _ in range(2))
    y = softmax(x)
    work = emit_schedule(schedule(ir.Program((x, grad), ((grad - total(grad * y)) * y,)), tuning(host)), host)
    assert (len(work.tasks), work.lay_out_temporaries()[1]) == (1, 0)
    assert work.scratch_bytes < host.l2_bytes
