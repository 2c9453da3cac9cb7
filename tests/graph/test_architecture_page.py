import re
from pathlib import Path

import numpy as np

import graphdiff as tf
from graphdiff.graph import GRADIENTS, OPS

PAGE = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text(encoding="utf-8")
WALK, NEW_OP = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


def test_the_page_shows_the_real_graph_and_ir(graph):
    names = {}
    exec(WALK, names)
    assert all(f"| `{op.name}` | `{op.type}` |" in PAGE for op in graph.get_operations())
    assert names["plan"].ir.partition("\n\n")[0] in PAGE


def test_the_new_op_works(session, request):
    for registry in (OPS, GRADIENTS):
        request.addfinalizer(lambda registry=registry: registry.pop("LogCosh", None))
    names = {}
    exec(NEW_OP, names)
    x, at = tf.placeholder(tf.float64, [None]), np.array([-3.0, 0.0, 0.5])
    y = names["log_cosh"](x)
    got = session.run([y, *tf.gradients(tf.gradients(y, x), x)], {x: at})
    np.testing.assert_allclose(got, [np.log(np.cosh(at)), np.cosh(at) ** -2], atol=1e-14)
