import gc

import numpy as np
import pytest

import graphdiff as tf
from graphdiff.autodiff.sweep import gradient_calls

AT = np.array([-1.5, 0.0, 0.5])


@pytest.fixture
def x():
    return tf.placeholder(tf.float64, [None])


def assert_runs_to(session, feeds, pairs):
    """Each pair is a tensor and its right value."""
    for got, (_, want) in zip(session.run([tensor for tensor, _ in pairs], feeds), pairs, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-12, atol=1e-14)


def test_several_ys_add_up_with_their_weights(session, x):
    square, sine = x * x, tf.sin(x)
    pairs = [
        (tf.gradients([square, sine], x)[0], 2 * AT + np.cos(AT)),
        (tf.gradients([square, square], x)[0], 4 * AT),
        (tf.gradients([square, sine], x, [x, None])[0], 2 * AT**2 + np.cos(AT)),
        (tf.gradients(square, x, np.array([1.0, 2, 3]))[0], 2 * AT * [1, 2, 3]),
        (tf.gradients(square, x, 3.0)[0], 6 * AT),
        (tf.gradients(x, x)[0], np.ones(3)),
        (tf.gradients([square, tf.exp(square)], square)[0], 1 + np.exp(AT**2)),
    ]
    assert_runs_to(session, {x: AT}, pairs)


def test_stopped_tensors_are_constants(session, x):
    twice = 2 * x
    y = x * twice
    by_x, by_twice = tf.gradients(y, [x, twice], stop_gradients=twice)
    pairs = [(by_x, 2 * AT), (by_twice, AT), (tf.gradients(x * tf.stop_gradient(twice), x)[0], 2 * AT)]
    assert_runs_to(session, {x: AT}, pairs)
    assert tf.gradients(y, x, stop_gradients=[y]) == [None]


def test_an_unconnected_gradient_is_none_or_zero(session, x):
    v, whole = tf.Variable([1.0, 2.0]), tf.cast(x, tf.int32)
    assert tf.gradients(2 * x, v) == tf.gradients(tf.cast(whole, tf.float64), x) == [None]
    assert tf.gradients(tf.gradients(2 * x, x), x) == [None]
    session.run(v.initializer)
    zeros = tf.gradients(tf.constant(1.0), [x, v], unconnected_gradients=tf.UnconnectedGradients.ZERO)
    assert [value.tolist() for value in session.run(zeros, {x: AT})] == [[0, 0, 0], [0, 0]]


def test_tuning_arguments_leave_the_result_alone(session, x):
    tuning = {"colocate_gradients_with_ops": True, "gate_gradients": True, "name": "slope"}
    (slope,) = tf.gradients(x * x, x, aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE, **tuning)
    assert slope.name.startswith("slope/")
    assert_runs_to(session, {x: AT}, [(slope, 2 * AT)])


@pytest.mark.parametrize(
    "call, error, words",
    [
        (lambda x: tf.gradients(x, x, [x, x]), ValueError, "2 grad_ys for 1 ys"),
        (lambda x: tf.gradients(x, x, tf.ones([3])), TypeError, "float32"),
        (lambda x: tf.gradients(x, x, np.ones((2, 2))), ValueError, "shape"),
        (lambda x: tf.gradients(x, 1.0), TypeError, "tensors and variables"),
        (lambda x: tf.gradients(tf.complex(x, x), x), TypeError, "needs grad_ys"),
        (lambda x: tf.gradients(x, x, unconnected_gradients="one"), ValueError, "one"),
        (lambda x: tf.gradients(x, x, aggregation_method=7), ValueError, "aggregation_method"),
    ],
)
def test_bad_arguments_are_refused(x, call, error, words):
    with pytest.raises(error, match=words):
        call(x)
    assert gc.isenabled()


def test_forward_mode_by_differentiating_the_seed(session, x):
    y = tf.sin(x) * tf.reduce_sum(x)
    seed, direction = tf.ones_like(y), np.array([1.0, -2.0, 4.0])
    (tangent,) = tf.gradients(tf.gradients(y, x, seed), seed, direction)
    assert_runs_to(session, {x: AT}, [(tangent, np.cos(AT) * direction * AT.sum() + np.sin(AT) * direction.sum())])


def test_nothing_is_built_for_an_input_that_needs_no_gradient(graph):
    a, b = tf.placeholder(tf.float32, [2, 3]), tf.placeholder(tf.float32, [3, 4])
    y, before = tf.matmul(a, tf.tanh(b)), graph.version
    tf.gradients(y, a)
    assert [op.type for op in graph.get_operations()[before:]] == ["Const", "MatMul"]


def test_tanh_builds_its_own_op_after_the_incoming_gradient():
    z, seed = tf.placeholder(tf.complex64, [2]), tf.placeholder(tf.complex64, [2])
    y = tf.tanh(z)
    op = tf.gradients(y, z, seed)[0].op
    conjugate, incoming = op.inputs
    assert (op.type, conjugate.op.type, conjugate.op.inputs[0]) == ("TanhGrad", "Conj", y)
    assert conjugate.op.control_inputs == [incoming.op]


def test_each_call_and_each_op_is_recorded(graph, x):
    y = tf.tanh(x)
    (first,) = tf.gradients(y, x)
    (second,) = tf.gradients(first, x)
    calls = gradient_calls(graph)
    assert [(c.ys, c.xs, c.results, c.order) for c in calls] == [([y], [x], [first], 1), ([first], [x], [second], 2)]
    assert calls[0].seeds == [first.op.inputs[1]] and calls[1].differentiated == [first.op, y.op]
    assert [t.op.derivative_order for t in (y, first, second)] == [0, 1, 2]
    assert (y.op.forward_op, first.op.forward_op, second.op.source) == (None, y.op, y.op.source)


def test_repeated_sweeps_are_differentiated_once_and_stay_right(graph, session, x):
    t, w = tf.placeholder(tf.float64, [None]), tf.placeholder(tf.float64, [])
    u = tf.sin(w * tf.sin(x + 2 * t))
    u_x, u_t = tf.gradients(u, x)[0], tf.gradients(u, t)[0]
    (mixed,) = tf.gradients(u_x * 3 + u_t, w)
    assert sum(op.type == "Cos" for op in gradient_calls(graph)[-1].differentiated) == 1
    inner = 0.7 * np.sin(3 * AT)
    want = np.sum(5 * np.cos(3 * AT) * (np.cos(inner) - inner * np.sin(inner)))
    assert_runs_to(session, {x: AT, t: AT, w: 0.7}, [(mixed, want)])


def test_sparse_gradients_stay_sparse_until_they_meet_a_dense_one(session):
    table = tf.Variable(np.arange(4.0))
    picks = [tf.gather(table, [3, 0]), tf.gather(table, np.int64([3]))]
    (sparse,), (dense,) = tf.gradients(picks, table), tf.gradients([*picks, 2 * table], table)
    assert isinstance(sparse, tf.IndexedSlices) and isinstance(dense, tf.Tensor)
    session.run(table.initializer)
    assert_runs_to(session, {}, [(tf.convert_to_tensor(sparse), [1, 0, 0, 2]), (dense, [3, 2, 2, 4])])


def test_grad_ys_may_keep_the_axis_of_the_list_that_it_came_from(session):
    x = tf.constant([1.0, 2.0])
    seeds = tf.gradients(x * x, x) - x
    np.testing.assert_array_equal(session.run(tf.gradients(3 * x, x, seeds)[0]), [3, 6])
