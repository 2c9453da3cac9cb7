"""Nested `gradients` calls that Taylor mode answers, and those that it must leave alone."""

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.autodiff.sweep import gradient_calls
from tests.support.derivatives import uniform

X, W = uniform((5, 2)), uniform((2, 3))


def first_column(gradient):
    return gradient[:, :1]


def nested(u, x, order, select=first_column, swept=False):
    """Explicit seeds make every call an ordinary sweep."""
    for _ in range(order):
        (gradient,) = tf.gradients(u, x, tf.ones_like(u) if swept else None)
        u = select(gradient)
    return gradient


def last_call_switched(graph):
    return not gradient_calls(graph)[-1].differentiated


@pytest.mark.parametrize(
    ("function", "select"),
    [
        (lambda z: tf.tanh(tf.tanh(z) * z), first_column),
        (lambda z: tf.sin(z - tf.reduce_mean(z * z, 0)), lambda g: tf.unstack(g, axis=1)[1]),
        (lambda z: tf.sqrt(2 + z) / (3 + z**3), lambda g: g[1:3]),
        (tf.nn.softplus, lambda g: g),
    ],
    ids=["network", "rows that mix", "some rows", "everything"],
)
def test_every_column_and_the_gradient_in_the_weights_are_unchanged(function, select, graph, session):
    x, w = tf.placeholder(tf.float64, [None, 2]), tf.constant(W)
    u = function(tf.matmul(x, w))
    switched = nested(u, x, 4, select)
    assert last_call_switched(graph)
    swept = nested(u, x, 4, select, swept=True)
    assert not last_call_switched(graph)
    assert switched.shape.as_list() == [None, 2]
    for pair in zip(*session.run([[g, *tf.gradients(g * g, w)] for g in (switched, swept)], {x: X}), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-9, atol=1e-11, equal_nan=False)


def test_the_twelfth_derivative_stays_small(graph, session):
    x = tf.constant(X)
    twelfth = nested(tf.exp(x) * tf.sin(x), x, 12, lambda g: g)
    assert graph.version < 1500
    np.testing.assert_allclose(session.run(twelfth), -64 * np.exp(X) * np.sin(X), rtol=1e-10)


def test_a_derivative_that_vanishes_is_still_none():
    x = tf.constant(X)
    assert nested(x * x * x, x, 4, lambda g: g) is None


def overridden(z):
    with tf.get_default_graph().gradient_override_map({"Identity": "Neg"}):
        return tf.identity(z)


@pytest.mark.parametrize(
    "spoil",
    [overridden, lambda z: z + tf.stop_gradient(z), tf.custom_gradient(lambda z: (z, lambda g: g * z)), tf.nn.relu],
    ids=["override", "stop_gradient", "custom_gradient", "kink"],
)
def test_no_switch_goes_through_anything_but_a_true_derivative(spoil, graph):
    x = tf.constant(X)
    nested(spoil(tf.tanh(tf.matmul(x, W))), x, 4)
    assert not last_call_switched(graph)


@pytest.mark.parametrize("select", [lambda g: g[:, 1:], lambda g: g[:, :1] ** 2], ids=["other column", "square"])
def test_no_switch_follows_a_change_of_direction(select, graph):
    x = tf.constant(X)
    tf.gradients(select(nested(tf.tanh(tf.matmul(x, W)), x, 3)), x)
    assert not last_call_switched(graph)
