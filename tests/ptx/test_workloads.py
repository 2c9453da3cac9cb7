"""The benchmark's workloads, compiled for a card and assembled."""

import re

import pytest

import graphdiff as tf
from benchmarks.engines import ENGINES
from benchmarks.workloads import WORKLOADS
from tests.support.gpu_kernels import assemble


@pytest.mark.parametrize("name", WORKLOADS)
def test_workloads_assemble_without_spills(name, tmp_path):
    function, parameters, data = WORKLOADS[name]()
    engine = ENGINES["graphdiff"]()
    with tf.Graph().as_default():
        engine.prepare(function, parameters, [data])
    plan = engine.explain(target="sm_90")
    assert set(re.findall(r"(\d+) bytes spill", assemble(plan.ptx, "sm_90", tmp_path))) == {"0"}
    if name in ("burgers", "kdv", "eikonal"):
        assert int(re.search(r"(\d+) launches", str(plan))[1]) <= 10
