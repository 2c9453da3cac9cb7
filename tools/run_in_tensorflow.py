"""Runs our GraphDefs in an installed TensorFlow, and its gradients here, and compares the values.

    python -m tools.run_in_tensorflow [PART_OF_A_NAME]

It fails if any values differ. A case that one side refuses is only listed.
"""

import copy
import sys
from collections import Counter

import numpy as np
import tensorflow.compat.v1 as real

import graphdiff as tf
from tests.support.derivatives import all_cases
from tests.support.exported_cases import CaseGraph, assert_same, burgers, interpreted, training_steps


def in_tensorflow(graph_def, outputs, feeds, first=()):
    with real.Graph().as_default(), real.Session() as session:
        real.import_graph_def(real.GraphDef.FromString(graph_def.SerializeToString()), name="")
        feeds = {x.name: value for x, value in feeds.items()}
        for op in first:
            session.run(op.name, feeds)
        return session.run([y.name for y in outputs], feeds)


def check_case(case):
    built = CaseGraph(case, case.unknown_batch)
    try:
        graph_def = built.graph.as_graph_def()
    except ValueError:  # Some of TensorFlow's ops take only single precision.
        case = copy.copy(case)
        case.inputs = [x.astype(np.float32) if x.dtype == np.float64 else x for x in case.inputs]
        built = CaseGraph(case, case.unknown_batch)
        graph_def = built.graph.as_graph_def()
    actual = in_tensorflow(graph_def, built.outputs, built.feeds)
    assert_same(actual, interpreted(built.graph, built.outputs, built.feeds))


def check_their_gradient(case):
    """TensorFlow differentiates the case, and we run what it built."""
    case = copy.copy(case)
    case.order = 0
    built = CaseGraph(case, case.unknown_batch)
    feeds = {x.name: value for x, value in built.feeds.items()}
    with real.Graph().as_default() as graph, real.Session() as session:
        theirs = real.GraphDef.FromString(built.graph.as_graph_def().SerializeToString())
        ys = real.import_graph_def(theirs, return_elements=[y.name for y in built.outputs], name="")
        xs = [graph.get_tensor_by_name(name) for name in feeds]
        grads = real.gradients([y * y for y in ys if y.dtype.is_floating], xs, unconnected_gradients="zero")
        names = [real.convert_to_tensor(grad).name for grad in grads]
        expected = session.run(names, feeds)
    with tf.Graph().as_default() as ours:
        tf.import_graph_def(graph.as_graph_def(), name="")
    assert_same(interpreted(ours, names, feeds), expected)


def check_burgers(dtype):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        net = burgers((2, *[20] * 8, 1), dtype)
        step, start = tf.train.AdamOptimizer().minimize(net.loss), tf.global_variables_initializer()
        feeds = dict(zip([net.x, net.t], np.random.default_rng(0).uniform(-1, 1, (2, 1000, 1)), strict=True))
        outputs = [net.u, net.residual, net.loss, *net.gradients]
        session.run(start)
        for steps in [start], [start, step]:
            expected, actual = session.run(outputs, feeds), in_tensorflow(graph.as_graph_def(), outputs, feeds, steps)
            assert_same(actual, expected)
            gap = max(np.abs(x - y).max() / np.abs(y).max() for x, y in zip(actual, expected, strict=True))
            print(f"Burgers in {dtype.name} after {len(steps) - 1} steps of Adam: differs by at most {gap:.1e}")
            session.run(step, feeds)


def check_training():
    with tf.Graph().as_default() as graph, tf.Session() as session:
        steps, table = training_steps()
        for step in steps:
            session.run(step)
        assert_same(in_tensorflow(graph.as_graph_def(add_shapes=True), [table], {}, steps), [session.run(table)])
        print(f"{len(steps)} steps of training agree")


def outcome(check, name, case):
    try:
        check(case)
    except Exception as error:  # TensorFlow lacks some kernels and gradients, and says so in many ways.
        verdict = "differs" if isinstance(error, AssertionError) else "is refused"
        print(f"{name} {verdict}: {type(error).__name__}: {' '.join(str(error).split())[:300]}")
        return verdict
    return "agrees"


def main():
    cases = {name: case for name, case in all_cases().items() if "".join(sys.argv[1:]) in name}
    differences = 0
    for check in check_case, check_their_gradient:
        outcomes = Counter(outcome(check, name, case) for name, case in cases.items())
        print(f"{check.__name__}: {dict(outcomes)}")
        differences += outcomes["differs"]
    check_training()
    for dtype in tf.float32, tf.float64:
        check_burgers(dtype)
    sys.exit(f"{differences} cases differ" if differences else 0)


if __name__ == "__main__":
    main()
