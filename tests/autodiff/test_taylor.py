"""`derivatives` and `laplacian`."""

import math

import numpy as np
import pytest

import graphdiff as tf
from tests.support.derivatives import uniform

X = uniform((6, 2), 0.5, 1.5)


def network(x, sizes, activation=tf.tanh):
    weights = [tf.Variable(uniform(shape, seed=k)) for k, shape in enumerate(zip(sizes, sizes[1:], strict=False))]
    for w in weights[:-1]:
        x = activation(tf.matmul(x, w) + 0.1)
    return tf.matmul(x, weights[-1]), weights


def nested_laplacian(u, x):
    (slope,) = tf.gradients(u, x)
    return tf.add_n([tf.gradients(slope[:, k], x)[0][:, k : k + 1] for k in range(x.shape[1])])


def assert_pairs_agree(session, pairs, feeds=None):
    session.run(tf.global_variables_initializer())
    for actual, expected in session.run(list(pairs), feeds):
        np.testing.assert_allclose(actual, expected, rtol=1e-9, atol=1e-11, strict=True, equal_nan=False)


def test_eight_derivatives_match_their_closed_forms(session):
    x = tf.placeholder(tf.float64, [None, 2])
    forms = [
        (tf.exp(x) * tf.sin(x), lambda k: 2 ** (k / 2) * np.exp(X) * np.sin(X + k * np.pi / 4)),
        (x / (1 + x), lambda k: -((-1) ** k) * math.factorial(k) / (1 + X) ** (k + 1)),
        (tf.log(tf.sqrt(x)), lambda k: -((-1) ** k) * math.factorial(k - 1) / X**k / 2),
        ((x - X) ** 3, lambda k: 0 * X + 6 * (k == 3)),
        (tf.stop_gradient(x) * x, lambda k: X * (k == 1)),
    ]
    for terms, (_, form) in zip(session.run([tf.derivatives(y, x, 8) for y, _ in forms], {x: X}), forms, strict=True):
        np.testing.assert_allclose(terms, [form(k) for k in range(1, 9)], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("function", [tf.tanh, tf.sin, tf.nn.softplus, tf.nn.softmax, lambda x: x / tf.sqrt(1 + x * x)])
def test_the_graph_grows_with_the_square_of_the_order(function, graph):
    x = tf.placeholder(tf.float64, [None, 2])
    u, _ = network(x, [2, 4, 4, 1], function)
    sizes = []
    for order in 6, 12:
        before = graph.version
        tf.derivatives(u, x, order)
        sizes.append(graph.version - before)
    assert sizes[1] < 4.5 * sizes[0]


def test_a_deep_graph_needs_no_recursion(graph):
    y = x = tf.constant(1.0)
    for _ in range(1200):
        y = -y
    assert len(tf.derivatives(y, x, 2)) == 2


def test_a_fourth_derivative_trains_in_one_row_region(session):
    x = tf.placeholder(tf.float64, [None, 2])
    u, weights = network(x, [2, 8, 8, 1])
    terms, nested = tf.derivatives(u, x, 4, [1, 0]), [u]
    for _ in terms:
        nested.append(tf.gradients(nested[-1], x)[0][:, :1])
    grads = [tf.gradients(tf.reduce_mean(last**2), weights) for last in (terms[-1], nested[-1])]
    assert_pairs_agree(session, zip(terms + grads[0], nested[1:] + grads[1], strict=True), {x: X})
    assert count_regions(session, grads[0], {x: uniform((256, 2))}) == 1


def count_regions(session, fetches, feeds):
    return str(session.explain(fetches, feeds)).count("Row region of")


@pytest.mark.parametrize("loops", [False, True])
def test_the_direction_is_fixed_but_can_be_differentiated(loops, session):
    x = tf.constant(X)
    y = tf.foldl(lambda power, _: power * x, tf.range(2), x) if loops else x**3
    terms = tf.derivatives(y, x, 3, direction=x)
    expected = [3 * x**3, 6 * x**3, 6 * x**3, 18 * x**2]
    assert_pairs_agree(session, zip(terms + tf.gradients(terms[1], x), expected, strict=True))


def test_a_users_gradient_holds_at_every_order(session):
    @tf.custom_gradient
    def skewed(x):
        rise = tf.exp(2 * x)
        return tf.py_func(np.square, [x], tf.float64), lambda g: g * rise

    x = tf.constant(X)
    terms = [*tf.derivatives(skewed(x), x, 3), tf.laplacian(skewed(x), x)]
    assert_pairs_agree(session, zip(terms, [n * tf.exp(2 * x) for n in (1, 2, 4, 2)], strict=True))


@pytest.mark.parametrize("activation", [tf.tanh, lambda z: tf.nn.softmax(z) * tf.nn.elu(z)])
def test_the_laplacian_of_a_network_and_its_gradients(activation, session):
    x = tf.placeholder(tf.float64, [None, 3])
    u, weights = network(x, [3, 8, 8, 1], activation)
    ours, nested = (
        [v, *tf.gradients(tf.reduce_mean(v**2), weights)] for v in (tf.laplacian(u, x), nested_laplacian(u, x))
    )
    assert_pairs_agree(session, zip(ours, nested, strict=True), {x: uniform((5, 3))})
    assert count_regions(session, ours[1:], {x: uniform((256, 3))}) == 1


@pytest.mark.parametrize("shape", [(4, 2, 3), (4, 8, 5), (None, None, None)])
def test_the_laplacian_for_few_many_and_unknown_axes(shape, session):
    x, points = tf.placeholder(tf.float64, shape), uniform(tuple(n or 3 for n in shape))
    squares, count = tf.reduce_sum(x * x, [1, 2]), points[0].size
    values = [
        tf.exp(squares),
        squares * squares,
        tf.reduce_sum(x, 1),
        tf.foldl(lambda p, _: p * squares, tf.range(1), squares),
    ]
    expected = [(2 * count + 4 * squares) * tf.exp(squares), (4 * count + 8) * squares, 0 * values[2]]
    laplacians = [tf.laplacian(y, x) for y in values[:3]]
    pairs = [*zip(laplacians, expected, strict=True), (tf.gradients(laplacians[1], x)[0], (8 * count + 16) * x)]
    if count != 6:
        pairs.append((tf.laplacian(values[3], x), expected[1]))
    assert_pairs_agree(session, pairs, {x: points})


def test_bad_arguments_are_refused():
    x = tf.constant(X)
    with pytest.raises(ValueError, match="order must be 1 or more"):
        tf.derivatives(x, x, 0)
    with pytest.raises(ValueError, match=r"tangent has shape \[3\]"):
        tf.derivatives(x, x, 2, [1, 0, 0])
    with pytest.raises(ValueError, match="same rows"):
        tf.laplacian(tf.reduce_sum(x), x)
