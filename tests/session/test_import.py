"""What `import graphdiff` loads, which is what it costs."""

import json
import subprocess
import sys

import pytest

LIBRARIES = """llvmlite networkx scipy cuda onnx google mpi4py numpy.random numpy.testing argparse concurrent
    hashlib json logging subprocess tempfile unittest"""
COMPILER = "codegen.cpu codegen.ptx codegen.llvm codegen.passes codegen.kernels"
RARELY_USED = """graphdiff.export graphdiff.distributed graphdiff.compat.layers graphdiff.compat.contrib
    graphdiff.compat.keras graphdiff.session.inspection.explanation graphdiff.autodiff.systems"""

PROBE = """
import sys, numpy
before = set(sys.modules)
import graphdiff as tf
loaded, ops = set(sys.modules) - before, set(tf.graph.OPS)
for namespace in tf, tf.nn, tf.train, tf.summary, tf.config:
    for name in set(dir(namespace)) - {"distributed"}:
        getattr(namespace, name)
import json
print(json.dumps({"loaded": sorted(loaded), "late_ops": sorted(set(tf.graph.OPS) - ops)}))
"""


@pytest.fixture(scope="module")
def report():
    return json.loads(subprocess.check_output([sys.executable, "-c", PROBE]))


def test_importing_loads_nothing_heavy(report):
    assert set(f"{LIBRARIES} {COMPILER} {RARELY_USED}".split()) & set(report["loaded"]) == set()


def test_every_lazy_name_exists_and_none_hides_an_op(report):
    assert report["late_ops"] == []
