"""`check_gradients` on gradients that are right, and on some that are wrong in different ways."""

import numpy as np
import pytest

import graphdiff as tf

POINTS = np.linspace(-1.5, 2, 12).reshape(4, 3)


@tf.RegisterGradient("CheckedTanhTooSteep")
def _too_steep(op, grad):
    return 1.05 * tf.raw_ops.TanhGrad(y=op.outputs[0], dy=grad)


@tf.RegisterGradient("CheckedTanhOnlyOnce")
def _only_once(op, grad):
    return tf.raw_ops.TanhGrad(y=tf.stop_gradient(op.outputs[0]), dy=grad)


@tf.RegisterGradient("CheckedTanhDeafToItsGradient")
def _deaf(op, grad):
    return tf.raw_ops.TanhGrad(y=op.outputs[0], dy=tf.stop_gradient(grad))


@pytest.mark.parametrize(("dtype", "bound"), [(tf.float32, 5e-3), (tf.float64, 1e-6), (tf.complex128, 1e-6)])
def test_right_gradients_pass(session, dtype, bound):
    x, weight = tf.placeholder(dtype, [None, 3]), tf.Variable(POINTS.T[:, :2] / 3, dtype=dtype)
    unused = tf.constant(0, dtype)
    session.run(weight.initializer)
    errors = tf.check_gradients(tf.tanh(x @ weight), [x, weight, unused], {x: POINTS}, order=3)
    assert len(errors) == 3 and max(errors) < bound
    np.testing.assert_allclose(session.run(weight), POINTS.T[:, :2] / 3, rtol=1e-6)


@pytest.mark.parametrize("dtype", [tf.float32, tf.float64])
@pytest.mark.parametrize(
    ("name", "order"), [("CheckedTanhTooSteep", 1), ("CheckedTanhOnlyOnce", 2), ("CheckedTanhDeafToItsGradient", 2)]
)
def test_a_wrong_gradient_is_named_with_its_order(graph, dtype, name, order):
    x = tf.placeholder(dtype, [None, 3], name="x")
    with graph.gradient_override_map({"Tanh": name}):
        y = tf.tanh(x)
    with pytest.raises(AssertionError, match=f"(?s)order {order} for 'x:0' is wrong.*{name}.*test_check_gradients.py"):
        tf.check_gradients(y, x, {x: POINTS})


def test_a_gradient_that_is_nan_fails():
    x = tf.constant([-1.0, 4.0], tf.float64)
    with pytest.raises(AssertionError, match="nan by gradients"):
        tf.check_gradients(tf.where(x > 0, tf.sqrt(x), x), x)


def test_one_x_may_depend_on_another():
    x = tf.constant(POINTS)
    hidden = tf.sin(x)
    assert max(tf.check_gradients([hidden * x, tf.exp(hidden)], [x, hidden])) < 1e-6


def test_what_cannot_be_differenced_is_refused():
    x = tf.constant([1.0])
    with pytest.raises(ValueError, match="RandomUniform"):
        tf.check_gradients(x * tf.random_uniform([1]), x)
    with pytest.raises(TypeError, match="int32"):
        tf.check_gradients(x, tf.constant(1))
    with pytest.raises(ValueError, match="order"):
        tf.check_gradients(x, x, order=0)
