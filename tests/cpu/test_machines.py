"""Whole training steps, cut for the vectors, caches and cores of other machines, and run between guard pages."""

from dataclasses import replace
from functools import cache
from unittest import mock

import numpy as np
import pytest

import graphdiff as tf
from benchmarks.engines import ENGINES
from benchmarks.workloads import WORKLOADS
from codegen.cpu.backend import CpuBackend
from codegen.cpu.host import current_host
from codegen.cpu.products import emit
from graphdiff.session import placement
from tests.support.guard_pages import guard_pages
from tests.support.interpreter_backend import InterpreterBackend

# Bytes in a vector, registers, KiB of L1 and L2, and cores.
MACHINES = {
    "arm_server": (16, 32, 64, 1024, 64),
    "avx2_server": (32, 16, 32, 512, 128),
    "avx2_laptop": (32, 16, 32, 256, 6),
    "avx512_server": (64, 32, 48, 2048, 56),
}
SIZES = {
    "burgers": {"depth": 3, "points": 9001},
    "mlp": {"width": 200, "batch": 250},
    "cnn": {"channels": (3, 24, 40), "side": 20, "batch": 27},
    "lstm": {"hidden": 72, "steps": 6, "batch": 130},
    "attention": {"width": 64, "tokens": 72, "batch": 9},
}


@cache
def workload(name):
    return WORKLOADS[name](**SIZES[name])


def loss_and_moments(name, backend):
    """After one step, Adam's first moments are a share of the gradients."""
    function, parameters, data = workload(name)
    with tf.Graph().as_default(), mock.patch.multiple(placement, open_cpu=lambda _: backend, find_gpus=list):
        step, moments = ENGINES["graphdiff"]().prepare(function, parameters, [data])
        return [step(0), *moments()]


@pytest.mark.parametrize(
    ("name", "machine"),
    [
        ("burgers", "arm_server"),
        ("mlp", "avx2_server"),
        ("cnn", "avx2_laptop"),
        ("lstm", "avx512_server"),
        ("attention", "avx2_laptop"),
        *(pytest.param(name, machine, marks=pytest.mark.heavy) for name in SIZES for machine in MACHINES),
    ],
)
def test_a_step_agrees_with_the_interpreter(name, machine, monkeypatch):
    vector_bytes, registers, l1, l2, cores = MACHINES[machine]
    sizes = {"l1_bytes": l1 << 10, "l2_bytes": l2 << 10, "cores": cores}
    host = replace(current_host(), vector_bytes=vector_bytes, registers=registers, **sizes)
    monkeypatch.setattr(emit, "usable_cores", lambda: cores)
    with guard_pages():
        results = loss_and_moments(name, CpuBackend(cores, host))
    for actual, expected in zip(results, loss_and_moments(name, InterpreterBackend()), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-5 * np.abs(expected).max())
