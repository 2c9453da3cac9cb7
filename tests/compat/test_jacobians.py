"""What the alias offers as `tensorflow.python.ops.parallel_for`."""

import numpy as np

import graphdiff as tf
from graphdiff.compat.alias.jacobians import batch_jacobian, for_loop, jacobian


def test_jacobians_of_a_layer_have_their_closed_forms_and_differentiate_again(session):
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(4, 2)), rng.normal(size=(2, 3))
    x, w, unused = tf.placeholder(tf.float64, [None, 2]), tf.Variable(weights), tf.Variable(1.0)
    y = tf.sin(x @ w)
    (by_weight, nothing), by_row = jacobian(y, [w, unused]), batch_jacobian(y, x)
    assert nothing is None and by_row.shape.as_list() == [None, 3, 2]
    session.run(w.initializer)
    actual = session.run([by_weight, by_row, tf.gradients(by_row, x)[0]], {x: rows})
    slopes = np.cos(rows @ weights)
    np.testing.assert_allclose(actual[0], np.einsum("bo,bi,op->boip", slopes, rows, np.eye(3)), atol=1e-12)
    np.testing.assert_allclose(actual[1], slopes[:, :, None] * weights.T, atol=1e-12)
    np.testing.assert_allclose(actual[2], -np.sin(rows @ weights) * weights.sum(0) @ weights.T, atol=1e-12)


def test_a_loop_stacks_the_gradients_of_each_element(session):
    x = tf.constant([1.0, 2.0])
    y = x**2
    (rows,) = for_loop(lambda i: tf.gradients(tf.gather(y, i), [x]), [tf.float32], 2)
    np.testing.assert_array_equal(session.run(rows), [[2, 0], [0, 4]])
