"""`jvp`, `hvp`, `jacobian` and `batch_jacobian`."""

import numpy as np
import pytest

import graphdiff as tf
from tests.support.derivatives import uniform, uniform_complex

X, V = uniform((4, 3)), uniform((4, 3), seed=1)


def assert_all_close(actual, expected):
    for value, right in zip(actual, expected, strict=True):
        np.testing.assert_allclose(value, right, rtol=1e-11, atol=1e-13, strict=True)


def test_jvp_of_several_tensors_with_tangents_as_people_give_them(session):
    x, scale = tf.placeholder(tf.float64, [None, 3]), tf.Variable(np.float64(2))
    ys = [tf.sin(x) * scale, tf.stop_gradient(x), tf.argmax(x)]
    both, held, whole = tf.jvp(ys, [x, scale], [V, 3])
    assert whole is None
    rates = [both, held, *tf.jvp(ys[0], x, [1, 0, 0]), *tf.jvp(ys[0], [x, scale], [None, 1]), *tf.jvp(x, x, [V])]
    session.run(scale.initializer)
    expected = [2 * np.cos(X) * V + 3 * np.sin(X), 0 * X, 2 * np.cos(X) * [1, 0, 0], np.sin(X), V]
    assert_all_close(session.run(rates, {x: X}), expected)


def test_jvp_can_be_differentiated_in_its_point_and_its_tangent(session):
    x, v = tf.constant(X), tf.constant(V)
    (rate,) = tf.jvp(tf.sin(x), x, v)
    assert_all_close(session.run(tf.gradients(rate, [x, v])), [-np.sin(X) * V, np.cos(X)])


def test_jvp_through_branches_loops_and_tensor_arrays(session):
    x, trips = tf.placeholder(tf.float64, [4, 3]), tf.placeholder(tf.int32, ())

    def step(i, power, powers):
        return i + 1, tf.cond(i < 2, lambda: power * x, lambda: 2 * power), powers.write(i, power)

    _, last, powers = tf.while_loop(lambda i, *_: i < trips, step, (0, x, tf.TensorArray(tf.float64, trips)))
    rates = tf.jvp([last, powers.stack(), tf.scan(tf.add, x * x)], x, V)
    expected = [6 * X**2 * V, np.stack([V, 2 * X * V, 3 * X**2 * V]), np.cumsum(2 * X * V, 0)]
    assert_all_close(session.run(rates, {x: X, trips: 3}), expected)


def test_jvp_follows_the_gradients_of_users(graph, session):
    x = tf.constant(X)
    shifted = tf.custom_gradient(lambda x: (x, lambda g: tf.roll(g, 1, 0) * x))(x)
    with graph.gradient_override_map({"Round": "Identity"}):
        rounded = tf.round(x)
    assert_all_close(session.run(tf.jvp([shifted, rounded], x, V)), [np.roll(X * V, -1, 0), V])


def test_a_gradient_that_cannot_be_transposed_is_refused_but_still_has_a_jacobian(session):
    x = tf.constant(X[0])
    y = tf.custom_gradient(lambda x: (x, lambda g: tf.py_func(lambda g: 2 * g, [g], tf.float64)))(x)
    with pytest.raises(LookupError, match="transpose its gradient function, which uses PyFunc"):
        tf.jvp(y, x, V[0])
    assert_all_close([session.run(tf.jacobian(tf.tile(y, [2]), x))], [np.tile(2 * np.eye(3), (2, 1))])


def test_hvp_has_the_mixed_terms(session):
    x, y, unused = tf.constant(X), tf.Variable(V), tf.constant(X)
    session.run(y.initializer)
    products = tf.hvp(x**3 * y, [x, y, unused], [V, X, V])
    assert_all_close(session.run(products), [6 * X * V * V + 3 * X**3, 3 * X**2 * V, 0 * X])


@pytest.mark.parametrize("shape", [(4, 3), (None, 3), None])
@pytest.mark.parametrize("outputs", [2, 5], ids=["reverse", "forward"])
def test_jacobians_of_a_layer(shape, outputs, graph, session):
    w = uniform((3, outputs))
    x = tf.placeholder(tf.float64, shape)
    y = tf.tanh(tf.matmul(x, w))
    whole, by_row = tf.jacobian(y, x), tf.batch_jacobian(y, x)
    if shape:
        assert whole.shape.as_list() == [shape[0], outputs, *shape]
        assert by_row.shape.as_list() == [shape[0], outputs, 3]
    assert not any(op.blocks for op in graph.get_operations())
    rows = (1 - np.tanh(X @ w) ** 2)[:, :, None] * w.T
    assert_all_close(session.run([whole, by_row], {x: X}), [np.einsum("bji,bc->bjci", rows, np.eye(4)), rows])


def test_a_few_columns_for_each_row_stay_in_one_row_region(session):
    x, w = tf.placeholder(tf.float32, [None, 3]), tf.Variable(tf.ones([16, 16]))
    y = tf.tanh(tf.matmul(tf.tanh(tf.matmul(x, tf.ones([3, 16]))), w))
    session.run(w.initializer)
    plan = session.explain(tf.gradients(tf.batch_jacobian(y, x) ** 2, w), {x: np.ones((256, 3))})
    assert str(plan).count("Row region of") == 1


def test_a_jacobian_sweeps_from_the_smaller_side(session):
    x, many = tf.placeholder(tf.float64, [2]), uniform((2, 100_000))
    y = tf.sin(tf.tensordot(x, many, 1))
    slopes = [tf.jacobian(y, x), tf.jacobian(y[:2] * y[2:4], y)]
    tall, wide = session.run(slopes, {x: X[0, :2]})
    assert_all_close([tall], [(np.cos(X[0, :2] @ many) * many).T])
    assert wide.shape == (2, 100_000) and np.count_nonzero(wide) == 4


@pytest.mark.parametrize("shape", [(3, 2), (3, 5), (40, 35), (35, 40)])
def test_a_penalty_on_a_jacobian_has_a_gradient_in_the_weights(shape, session):
    x, w = tf.constant(uniform((4, shape[0]))), tf.Variable(uniform(shape))
    y = tf.tanh(tf.matmul(x, w))
    penalties = [tf.batch_jacobian(y, x) ** 2, ((1 - y * y)[:, None] * w) ** 2]
    session.run(w.initializer)
    np.testing.assert_allclose(*session.run([tf.gradients(p, w)[0] for p in penalties]), rtol=1e-9)


def test_jacobians_of_scalars_constants_variables_gathers_and_loops(session):
    t, x, z = tf.constant(0.5, tf.float64), tf.Variable(X[0]), tf.constant(uniform_complex((2,)))
    session.run(x.initializer)
    pairs = [
        (t * t, t),
        (t * x, t),
        (x, t),
        (tf.gather(x, [2, 2]), x),
        (tf.scan(tf.add, x), x),
        (tf.tile(z * z, [2]), z),
    ]
    slopes = np.tile(np.diag(2 * uniform_complex((2,)).conj()), (2, 1))
    expected = [np.float64(1), X[0], np.zeros(3), np.eye(3)[[2, 2]], np.tri(3), slopes]
    assert_all_close(session.run([tf.jacobian(*pair) for pair in pairs]), expected)


@pytest.mark.parametrize("size", [2, 9], ids=["reverse", "forward"])
def test_a_jacobian_through_a_loop_is_one_batched_sweep(size, graph, session):
    x, trips, a = tf.constant(X[0]), tf.placeholder(tf.int32, ()), uniform((3, 3))
    y = tf.while_loop(lambda i, _: i < trips, lambda i, y: (i + 1, tf.tensordot(a, y, 1)), (0, x))[1]
    slopes = tf.jacobian(tf.tile(y, [3])[:size], x)
    assert not any(op.blocks and op.block and hasattr(op.block, "owner") for op in graph.get_operations())
    for count in 0, 4:
        expected = np.tile(np.linalg.matrix_power(a, count), (3, 1))[:size]
        assert_all_close([session.run(slopes, {trips: count})], [expected])


def test_a_jacobian_of_a_jacobian_is_the_hessian_for_each_example(session):
    def hessians(x):
        y = tf.reduce_prod(x)
        return tf.jacobian(tf.jacobian(y, x), x), tf.hessians(y, x)[0]

    expected = X.prod(1)[:, None, None] / (X[:, :, None] * X[:, None]) * (1 - np.eye(3))
    assert_all_close(session.run(tf.vectorized_map(hessians, X, fallback_to_while_loop=False)), [expected] * 2)


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        (lambda x: tf.jvp(x, [x], [V, V]), ValueError, "2 tangents for 1 xs"),
        (lambda x: tf.jvp(x, x, V.T), ValueError, r"tangent has shape \[3, 4\]"),
        (lambda x: tf.hvp(x, x, tf.ones([4, 3])), TypeError, "its tangent is float32"),
        (lambda x: tf.jacobian(x, X), TypeError, "tensors and variables"),
        (lambda x: tf.jacobian(tf.argmax(x), x), TypeError, "int64"),
        (lambda x: tf.batch_jacobian(tf.transpose(x), x), ValueError, "same rows"),
    ],
)
def test_bad_arguments_are_refused(call, error, reason):
    with pytest.raises(error, match=reason):
        call(tf.constant(X))
