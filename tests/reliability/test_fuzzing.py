"""A seeded sample of the random programs, and the proof that they reach far enough and notice faults."""

import inspect
from collections import Counter

import numpy as np
import pytest

import graphdiff as tf
from codegen.cpu import bands
from codegen.cpu.backend import CpuBackend
from codegen.cpu.host import named_host
from codegen.cpu.rows import emit
from codegen.passes import memory
from codegen.passes.fuse import commit, overwrites, scatters
from codegen.passes.simplify import algebra, sums, sweeps, views
from graphdiff.graph import GRADIENTS
from graphdiff.session import placement
from tests.reliability.fuzzing.campaign import examine
from tests.reliability.fuzzing.generator import random_program
from tests.reliability.fuzzing.programs import Built, Line, Program
from tests.reliability.fuzzing.shrinking import shrink

RISKY = {"RowRegion", "merged sweeps", "Chain", "epilogue", "Map in a commit", "Scatter in a commit", "Loop", "Branch"}
PLANTED = {
    "merged slices skip too little": (views.merge_slices.apply, "start + skip * step", "start + skip"),
    "a transpose is taken for a reshape": (views.transpose_as_reshape.apply, "shape[axis] > 1", "shape[axis] > 2"),
    "a negated term is absorbed backwards": (
        algebra.absorb_negated_term.apply,
        "left + right.operand",
        "left - right.operand",
    ),
    "a sum of repeats forgets their number": (sums.reduce_before_broadcast.apply, "np.array(repeats)", "np.array(1)"),
    "a merged sweep loses its factor": (sweeps._written, "float(factor)", "1.0"),
    "a region leaves out a chunk's sums": (emit._finish_sums, "carries + chunks - skipped", "max(chunks - 1, 1)"),
    "bands leave out the last rows": (bands.emit_chain, "if left_over else", "if False else"),
    "a commit reads what it overwrites": (commit._stage_unsafe_reads, "if written and", "if False and"),
    "scatters commit in reverse": (scatters.scatters_between, "found[::-1]", "found"),
    "an array is overwritten before it is read": (overwrites.work_in_place, "map(read, readers)", "[]"),
    "a loop reuses memory that it still needs": (memory.across_loops, "around[time].append(loop)", "pass"),
    "an arena frees a block too soon": (memory._in_time_order, "alive[0][0] < first", "alive[0][0] <= first"),
    "a gradient has the wrong sign": (GRADIENTS["Tanh"], "return ", "return -"),
}


def plant(monkeypatch, function, right, wrong):
    """Edits a function in place, for all who hold it."""
    source, names = inspect.cleandoc("\n" + inspect.getsource(function)), {}
    assert right in source, f"{function.__name__} has changed, so this fault must be planted in another way"
    exec(source[source.index("def ") :].replace(right, wrong), function.__globals__, names)
    monkeypatch.setattr(function, "__code__", names[function.__name__].__code__)


def test_random_programs_are_right_and_reach_the_risky_optimisations():
    tally = Counter()
    for seed in range(400):
        report = examine(seed, seen := set())
        assert report is None, report
        tally.update(seen)
    assert RISKY | {"Winograd", "finite differences", "order 3", "on gpu", "row tiles off"} <= tally.keys()


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[] if "gradient" in name else pytest.mark.heavy) for name in PLANTED]
)
def test_a_planted_fault_is_caught(monkeypatch, name):
    plant(monkeypatch, *PLANTED[name])
    report = next(filter(None, (examine(seed, set()) for seed in range(2000))), None)
    assert report is not None
    print(name, report, sep="\n")


def test_shrinking_keeps_only_what_a_failure_needs():
    texts = ["feed('float32', (3,), 0)", "tf.sin(v0)", "tf.cos(v1)", "tf.erf(v2)", "v3 * v1", "-v2"]
    lines = tuple(Line(f"v{number}", text, "float32", (3,)) for number, text in enumerate(texts))
    smallest = shrink(Program(lines, ("v4", "v5")), lambda program: "erf" in str(program))
    assert str(smallest) == "v0 = feed('float32', (3,), 0)\nv3 = tf.erf(v0)\nfetches = [v3]"


def test_random_programs_compile_for_aarch64(monkeypatch):
    """Each stage is compiled for it, and then runs on this machine so that the next has its inputs."""
    listings = []

    class AlsoForArm(CpuBackend):
        def prepare(self, program):
            listings.append(CpuBackend(2, named_host("neon")).explain(program).asm)
            return super().prepare(program)

    monkeypatch.setattr(placement, "open_cpu", lambda config: AlsoForArm())
    for seed in range(20):
        built = Built.of(random_program(seed), tf)
        with tf.Session(graph=built.graph, config=tf.ConfigProto(device_count={"GPU": 0})) as session:
            built.run(session)
    assert np.mean(["ldr" in text for text in listings]) > 0.9 and "fmla" in "".join(listings)
