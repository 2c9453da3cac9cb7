import numpy as np
import pytest

import graphdiff as tf
from tests.support.derivatives import uniform

X, W = uniform((5, 3)), uniform((3, 2))


def batched(fn, elems):
    return tf.vectorized_map(fn, elems, fallback_to_while_loop=False)


def test_per_example_gradients_of_a_variable_need_no_loop(graph, session):
    x, w = tf.placeholder(tf.float64, [None, 3]), tf.Variable(W)
    grads = batched(lambda row: tf.gradients(tf.tanh(tf.matmul(row[None], w)), w)[0], x)
    assert grads.shape.as_list() == [None, 3, 2]
    assert not any(op.blocks for op in graph.get_operations())
    session.run(w.initializer)
    for rows in X, X[:1], X[:0]:
        expected = rows[:, :, None] * (1 - np.tanh(rows @ W) ** 2)[:, None]
        np.testing.assert_allclose(session.run(grads, {x: rows}), expected, rtol=1e-12, strict=True)


def test_structures_single_rows_and_results_that_all_examples_share(session):
    x, y = tf.placeholder(tf.float64, [None, 3]), tf.placeholder(tf.float64, None)

    def fn(row):
        return {"sum": row["x"] + row["y"], "rest": (tf.shape(row["y"]), 7, None)}

    results = batched(fn, {"x": x, "y": y})
    shapes, sevens, nothing = results["rest"]
    total, shapes, sevens = session.run([results["sum"], shapes, sevens], {x: X, y: X[:1]})
    np.testing.assert_allclose(total, X + X[0])
    assert (shapes.tolist(), sevens.tolist(), nothing) == ([[3]] * 5, [7] * 5, None)
    with pytest.raises(tf.errors.InvalidArgumentError, match="broadcast"):
        session.run(results["sum"], {x: X, y: X[:2]})


def test_nested_maps_and_their_gradients(session):
    x, y = tf.constant(X), tf.constant(W.T)
    products = batched(lambda a: batched(lambda b: tf.sin(tf.tensordot(a, b, 1)), y), x)
    actual = session.run([products, *tf.gradients(products, [x, y])])
    for value, expected in zip(actual, [np.sin(X @ W), np.cos(X @ W) @ W.T, np.cos(X @ W).T @ X], strict=True):
        np.testing.assert_allclose(value, expected, rtol=1e-12)


def test_each_example_has_its_own_indices(session):
    x, places = tf.constant(X), np.int32([2, 0, 1, 1, 2])
    picked, marks = batched(lambda e: (e[0][e[1]], tf.scatter_nd([[e[1]]], e[0][:1], [3])), (x, places))
    actual = session.run([picked, marks, tf.gradients(picked, x)[0]])
    units = np.eye(3)[places]
    for value, expected in zip(actual, [X[range(5), places], units * X[:, :1], units], strict=True):
        np.testing.assert_array_equal(value, expected)


def test_each_example_draws_its_own_random_numbers_and_its_gradient_sees_them(session):
    x = tf.ones([50, 4])
    noisy = batched(lambda row: row * tf.random_uniform([4], seed=1), x)
    value, slope = session.run([noisy, tf.gradients(noisy, x)[0]])
    assert len(np.unique(value)) == value.size
    np.testing.assert_array_equal(slope, value)
    assert not np.array_equal(session.run(noisy), value)


def test_a_users_gradient_sees_the_tensors_of_its_own_example(session):
    @tf.custom_gradient
    def skewed(x):
        rise = tf.exp(x)
        return x * x, lambda g: g * rise

    x = tf.constant(X)
    (slope,) = tf.gradients(batched(lambda row: batched(skewed, row), x), x)
    for value in session.run([slope, tf.gradients(slope, x)[0]]):
        np.testing.assert_allclose(value, np.exp(X), rtol=1e-12)


def test_a_map_inside_a_loop_is_differentiated(session):
    x = tf.constant(X)
    _, y = tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, batched(lambda r: tf.sin(r) * r[0], y)), (0, x))
    plain = x
    for _ in range(2):
        plain = tf.sin(plain) * plain[:, :1]
    np.testing.assert_allclose(*session.run(tf.gradients(y, x) + tf.gradients(plain, x)), rtol=1e-12)


def test_a_users_gradient_on_what_all_examples_share(session):
    @tf.custom_gradient
    def skewed(w):
        rise = tf.exp(w)
        return w, lambda g: g * rise

    w = tf.constant(X[0])
    (slope,) = tf.gradients(batched(lambda row: row * skewed(w), X), w)
    np.testing.assert_allclose(session.run(slope), X.sum(0) * np.exp(X[0]), rtol=1e-12)


def recurrence(row, w, trips):
    def step(i, h, states):
        h = tf.cond(i > 0, lambda: tf.tanh(tf.tensordot(w, h, 1) + row), lambda: w[0])
        return i + 1, h, states.write(i, h)

    start = 0, tf.zeros([3], tf.float64), tf.TensorArray(tf.float64, trips, element_shape=[3])
    _, last, states = tf.while_loop(lambda i, *_: i < trips, step, start)
    return last * tf.reduce_sum(states.stack() ** 2)


def nested_scans(row, w, trips):
    return tf.scan(lambda h, v: tf.foldl(lambda a, b: tf.sin(a * b + v), row, h), w[:trips], w[0] * row[0])


@pytest.mark.parametrize("function", [recurrence, nested_scans])
def test_control_flow_with_one_path_is_batched_with_its_gradients_inside_and_out(function, session):
    x, trips = tf.placeholder(tf.float64, [None, 3]), tf.placeholder(tf.int32, ())
    w = tf.Variable(uniform((3, 3)))

    def fn(row):
        y = function(row, w, trips)
        return y, tf.convert_to_tensor(tf.gradients(y, w)[0])

    results = [batched(fn, x), tf.map_fn(fn, x, (tf.float64, tf.float64))]
    fetches = [[*ys, *map(tf.convert_to_tensor, tf.gradients([y * y for y in ys], [x, w]))] for ys in results]
    session.run(w.initializer)
    for pair in zip(*session.run(fetches, {x: X, trips: 3}), strict=True):
        np.testing.assert_allclose(*pair, rtol=1e-10, atol=1e-13, strict=True)


def test_a_failed_check_shows_the_first_example_that_fails(session):
    def fn(value):
        with tf.control_dependencies([tf.Assert(value > 0, [value])]):
            return tf.sqrt(value)

    x = tf.placeholder(tf.float32, [None])
    roots = batched(fn, x)
    np.testing.assert_array_equal(session.run(roots, {x: [4, 9]}), [2, 3])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[-7\]"):
        session.run(roots, {x: [4, -7, -8]})


@pytest.mark.parametrize(
    ("fn", "expected", "reason"),
    [
        (lambda r: tf.cond(r[0] > 0, lambda: r, lambda: -r), X * np.sign(X[:, :1]), "another path"),
        (lambda r: tf.reduce_sum(tf.boolean_mask(r, r > 0)), np.maximum(X, 0).sum(1), "another shape"),
        (lambda r: tf.py_func(np.cumsum, [r], tf.float64), X.cumsum(1), "has an effect"),
    ],
)
def test_what_cannot_be_batched_runs_in_a_loop_with_a_warning(fn, expected, reason, session):
    with pytest.warns(UserWarning, match=reason):
        np.testing.assert_allclose(session.run(tf.vectorized_map(fn, X)), expected)
    with pytest.raises(ValueError, match=reason):
        batched(fn, X)


def test_a_write_happens_once_for_each_example(session):
    total = tf.Variable(np.zeros(3))
    session.run(total.initializer)
    session.run(tf.vectorized_map(lambda row: tf.assign_add(total, row).op, X, warn=False))
    np.testing.assert_allclose(session.run(total), X.sum(0))


@pytest.mark.parametrize(("elems", "reason"), [([], "empty"), ([1.0, 2.0], "scalar"), ((X, W), "3 and 5")])
def test_bad_elems_are_refused(elems, reason):
    with pytest.raises(ValueError, match=reason):
        tf.vectorized_map(lambda row: row, elems)
