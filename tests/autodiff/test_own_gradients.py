import numpy as np
import pytest

import graphdiff as tf
from graphdiff.graph import GRADIENTS

AT = np.float32([-1.0, 0.5])


@pytest.fixture
def x():
    return tf.placeholder(tf.float32, [2])


@pytest.fixture
def tanh_with(graph):
    """Builds a tanh whose gradient is the given function."""

    def build(function, x):
        tf.RegisterGradient("Own")(function)
        with graph.gradient_override_map({"Tanh": "Own"}):
            return tf.tanh(x)

    yield build
    GRADIENTS.pop("Own", None)


def test_an_override_holds_in_its_scope_and_at_every_order(session, tanh_with, x):
    own = tanh_with(lambda op, grad: tf.raw_ops.TanhGrad(y=op.outputs[0], dy=2 * grad), x)
    first, plain = tf.gradients(own, x), tf.gradients(tf.tanh(x), x)
    y = np.tanh(AT)
    got = session.run(first + tf.gradients(first, x) + plain, {x: AT})
    np.testing.assert_allclose(got, [2 * (1 - y * y), -8 * y * (1 - y * y), 1 - y * y], rtol=1e-5)
    assert (own.op.type, own.op.get_attr("_gradient_op_type")) == ("Tanh", b"Own")


@pytest.mark.parametrize(
    "function, words",
    [
        (lambda op, grad: [grad, grad], "2 gradients for 1 inputs"),
        (lambda op, grad: tf.cast(grad, tf.float64), "float64, not float32"),
        (lambda op, grad: tf.zeros([3]), r"shape \[3\], not \[2\]"),
    ],
)
def test_a_wrong_gradient_is_reported_at_the_forward_op(tanh_with, x, function, words):
    with pytest.raises(ValueError, match=rf"(?s)Tanh 'Tanh'.*{words}.*tf.tanh\(x\)"):
        tf.gradients(tanh_with(function, x), x)


@pytest.mark.parametrize("function", [None, lambda op, grad: None])
def test_a_gradient_may_be_withheld(tanh_with, x, function):
    assert tf.gradients(tanh_with(function, x), x) == [None]


def test_names_are_registered_once_and_must_exist(graph, x):
    with pytest.raises(KeyError, match="Tanh"):
        tf.NotDifferentiable("Tanh")
    with graph.gradient_override_map({"Tanh": "Missing"}), pytest.raises(LookupError, match="Missing"):
        tf.gradients(tf.tanh(x), x)
    with pytest.raises(TypeError):
        tf.raw_ops.TanhGrad(y=x)


def test_a_custom_gradient_replaces_the_true_one_and_is_differentiable(session, x):
    @tf.custom_gradient
    def pair(a, b):
        return {"sum": a + b, "product": a * b}, lambda by_product, by_sum: (by_sum + by_product * a * a, None)

    other = tf.constant([3.0, 4.0])
    results = pair(x, other)
    first = tf.gradients(results["product"], x)
    got = session.run([results["product"], *first, *tf.gradients(first, x)], {x: AT})
    np.testing.assert_allclose(got, [AT * [3, 4], AT * AT, 2 * AT])
    assert tf.gradients(results["sum"], other) == [None]


def test_a_custom_gradient_on_a_method_covers_its_variables(session, x):
    class Layer:
        scale = tf.Variable(3.0)

        @tf.custom_gradient()
        def __call__(self, a):
            return a * self.scale, lambda grad, variables: (-grad, [7 * variables[0]])

    session.run(Layer.scale.initializer)
    by_x, by_scale = session.run(tf.gradients(Layer()(x), [x, Layer.scale]), {x: AT})
    assert (by_x.tolist(), by_scale) == ([-1, -1], 21)


def test_a_custom_gradient_must_account_for_everything(x):
    scale = tf.Variable(3.0)
    with pytest.raises(TypeError, match="keyword `variables`"):
        tf.custom_gradient(lambda a: (a * scale, lambda grad: grad))(x)
    doubled = tf.custom_gradient(lambda a, k=1: (a, lambda grad: (grad, grad)))
    with pytest.raises(ValueError, match="2 gradients for 1 arguments"):
        tf.gradients(doubled(x), x)
    with pytest.raises(ValueError, match="keyword"):
        doubled(x, k=2)


def test_a_custom_gradient_takes_dicts_in_the_order_of_their_sorted_keys(session):
    @tf.custom_gradient
    def total(terms):
        return terms["a"] + terms["b"], lambda g: {"a": 10 * g, "b": 20 * g}

    @tf.custom_gradient
    def multiples(x):
        return {"b": 3 * x, "a": 2 * x}, lambda for_a, for_b: 10 * for_a + for_b

    a, b = tf.constant(1.0), tf.constant(2.0)
    results = multiples(a)
    slopes = tf.gradients(total({"b": b, "a": a}), [a, b]) + tf.gradients(results["a"], a)
    assert session.run([results, slopes]) == [{"a": 2, "b": 3}, [10, 20, 10]]


def test_a_custom_gradient_may_have_a_custom_gradient_of_its_own(session):
    @tf.custom_gradient
    def outer(x):
        @tf.custom_gradient
        def grad(dy):
            return tf.where(x > 0, 3 * dy, dy), lambda ddx: 5 * ddx

        return 2 * x, grad

    x, seed = tf.Variable(1.0), tf.constant(1.0)
    (first,) = tf.gradients(outer(2 * x), x, seed)
    session.run(x.initializer)
    assert session.run([first, *tf.gradients(first, seed)]) == [6, 10]
