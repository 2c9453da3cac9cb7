"""Forward mode, Taylor mode and batching on the cases that together cover every op."""

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.graph.nest import as_list
from graphdiff.session import placement
from tests.support.derivatives import all_cases, random_like
from tests.support.interpreter_backend import InterpreterBackend

CASES = all_cases()
del CASES["layout.variable_read"]  # It reads a placeholder. The tests of each function read real variables.


@pytest.fixture
def session(graph, monkeypatch):
    """The interpreter stands in for the compiler, which would take minutes and has tests of its own."""
    monkeypatch.setattr(placement, "open_cpu", lambda config: InterpreterBackend())
    monkeypatch.setattr(placement, "find_gpus", list)
    with tf.Session() as opened:
        yield opened


def is_inexact(x):
    return x.dtype.is_floating or x.dtype.is_complex


def outputs(case, inputs):
    return [tf.convert_to_tensor(y) for y in as_list(case.build(*inputs))]


def inner(first, second):
    return tf.add_n([tf.reduce_sum(tf.real(a * tf.conj(b))) for a, b in zip(first, second, strict=True)])


def cubic(ys):
    """It makes even a linear op's gradient depend on the inputs."""
    return tf.add_n([tf.cast(tf.reduce_sum(tf.real(y * (1 + y * (0.4 + 0.2 * y)))), tf.float64) for y in ys])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.order])
def test_forward_and_taylor_mode_agree_with_gradients(name, session):
    case = CASES[name]
    feeds, t = case.feeds(), tf.placeholder(tf.float64, ())
    directions = {x: random_like(v, place) for place, (x, v) in enumerate(feeds.items()) if is_inexact(x)}
    moved = {x: x + tf.cast(t, x.dtype) * v for x, v in directions.items()}
    xs, vs = list(moved.values()), list(directions.values())
    ys = list(filter(is_inexact, outputs(case, [moved.get(x, x) for x in feeds])))
    # Gradients are among the outputs, so that the ops which only they build are covered too.
    if case.order > 1:
        ys += [tf.convert_to_tensor(g) for g in tf.gradients(cubic(ys), xs, unconnected_gradients="zero")]
    ws = [tf.sin(tf.cast(tf.reshape(tf.range(tf.size(y)), tf.shape(y)), y.dtype) + 1) for y in ys]
    forward = [inner([rate], [w]) for rate, w in zip(tf.jvp(ys, xs, vs), ws, strict=True)]
    pulled = tf.gradients(ys, xs, ws, unconnected_gradients="zero")
    pairs = [(tf.add_n([tf.cast(x, tf.float64) for x in forward]), inner(pulled, vs))]
    nested = total = cubic(ys[: len(ys) - len(xs) * (case.order > 1)])
    for term in tf.derivatives(total, t, case.order):
        (nested,) = tf.gradients(nested, t, unconnected_gradients="zero")
        pairs.append((term, nested))
    actual, expected = zip(*session.run(pairs, feeds | {t: 0}), strict=True)
    np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-10, equal_nan=False)


@pytest.mark.parametrize(
    ("name", "stride"), [(name, n) for name, case in CASES.items() for n in (1, 2) if len(case.inputs) >= n]
)
def test_vectorized_map_agrees_with_a_loop(name, stride, session):
    """With a stride of 2, all examples share every other input."""
    case = CASES[name]
    feeds = case.feeds()
    varying = list(feeds)[::stride]

    def fn(rows):
        inputs = [dict(zip(varying, rows, strict=True)).get(x, x) for x in feeds]
        ys = outputs(case, inputs)
        if not case.order:
            return ys
        sources = list(filter(is_inexact, inputs))
        grads = tf.gradients(cubic(filter(is_inexact, ys)), sources, unconnected_gradients="zero")
        return ys + list(map(tf.convert_to_tensor, grads))

    scales = [1, 0.97]
    examples = [{x: feeds[x] * scale if is_inexact(x) else feeds[x] for x in varying} for scale in scales]
    stacks = {tf.placeholder(x.dtype, [None, *x.shape]): np.stack([e[x] for e in examples]) for x in varying}
    batched = session.run(tf.vectorized_map(fn, list(stacks), warn=False), feeds | stacks)
    single = fn(varying)
    for place, example in enumerate(examples):
        for stack, expected in zip(batched, session.run(single, feeds | example), strict=True):
            np.testing.assert_allclose(stack[place], expected, rtol=1e-9, atol=1e-10, strict=True)
