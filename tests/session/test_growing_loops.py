"""A loop whose tensors grow is planned layer by layer."""

import numpy as np
import pytest

import graphdiff as tf
from codegen import ir

WIDTH, DEPTH = 8, 6
WEIGHTS = np.random.default_rng(0).normal(0, 0.5, (DEPTH, WIDTH, WIDTH))
START = np.linspace(-1, 1, WIDTH)[None]


def expected_rows(trips, gains):
    rows = START
    for _ in range(trips):
        h = rows[-1:]
        for weight, gain in zip(WEIGHTS, gains, strict=True):
            h = np.tanh(h @ weight.T)
            h = h + gain * np.sin(h @ rows.T) @ rows / len(rows)
        rows = np.concatenate([rows, h])
    return rows


def grown_rows(trips, gains, declared=True, guard=lambda depth, h: h):
    """Each layer attends to all the rows so far, and reads its weight through views."""
    weights = [tf.Variable(weight[None]) for weight in WEIGHTS]

    def body(rows):
        h = rows[-1:]
        for depth, (weight, gain) in enumerate(zip(weights, gains, strict=True)):
            shape = tf.shape(h)
            h = tf.reshape(tf.tanh(tf.matmul(h, tf.transpose(tf.reshape(weight, [WIDTH, WIDTH])))), shape)
            scores = tf.sin(tf.matmul(guard(depth, h), rows, transpose_b=True))
            h += gain * tf.matmul(scores, rows) / tf.cast(tf.shape(rows)[0], tf.float64)
        return tf.concat([rows, h], 0)

    start = tf.constant(START) if declared else tf.placeholder_with_default(START, [None, WIDTH])
    shapes = [tf.TensorShape([None, WIDTH])]
    return tf.while_loop(lambda _: True, body, [start], shapes, maximum_iterations=trips), weights


def products_in(some_programs):
    values = (value for program in some_programs for value in ir.topological_order(program.roots))
    return sum(isinstance(value, ir.Contract) for value in values)


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("gains", [[0.5] * DEPTH, [0.5, 0.5, -1.0, 0.5, 0.25, 0.5]])
def test_layers_keep_their_own_variables_and_constants(session, gains, declared):
    rows, _ = grown_rows(4, gains, declared)
    session.run(tf.global_variables_initializer())
    first = session.run(rows)
    np.testing.assert_allclose(first, expected_rows(4, gains), rtol=1e-12)
    np.testing.assert_array_equal(session.run(rows), first)


def test_a_new_length_plans_like_layers_once(programs, session):
    trips = tf.placeholder(tf.int32, [])
    rows, _ = grown_rows(trips, [0.5] * DEPTH)
    session.run(tf.global_variables_initializer())
    session.run(rows, {trips: 3})
    known = len(programs)
    np.testing.assert_allclose(session.run(rows, {trips: 4}), expected_rows(4, [0.5] * DEPTH), rtol=1e-12)
    # Three products a layer, in an inner layer and in the last.
    assert products_in(programs[known:]) == 2 * 3


def test_a_failed_check_names_the_op_of_its_own_layer(session):
    def guard(depth, h):
        return tf.check_numerics(h, "lost", name=f"check{depth}")

    rows, weights = grown_rows(2, [0.5] * DEPTH, guard=guard)
    session.run(tf.global_variables_initializer())
    session.run(weights[3].assign(np.full((1, WIDTH, WIDTH), np.nan)))
    with pytest.raises(tf.errors.InvalidArgumentError, match="check3"):
        session.run(rows)


def test_the_gradient_reaches_each_layers_weight(session):
    rows, weights = grown_rows(3, [0.5] * DEPTH)
    total = tf.reduce_sum(rows)
    session.run(tf.global_variables_initializer())
    slopes = session.run(tf.gradients(total, weights))
    for weight, value, slope in zip(weights, WEIGHTS, slopes, strict=True):
        moved = []
        for step in 1e-6, -1e-6, 0:
            weight.load(value[None] + step, session)
            moved.append(session.run(total))
        np.testing.assert_allclose(slope.sum(), (moved[0] - moved[1]) / 2e-6, rtol=1e-6)
