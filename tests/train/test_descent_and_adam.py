import numpy as np
import pytest

import graphdiff as tf

START = np.array([[1.0, -2.0], [0.5, 3.0], [-1.0, 0.25]])
BATCHES = [[2, 0, 2], [1], []]


def train(session, optimizer, sparse):
    """One step on the sum of squares of each batch of rows."""
    table, rows = tf.Variable(START), tf.placeholder(tf.int32, [None])
    pairs = optimizer.compute_gradients(tf.reduce_sum(tf.square(tf.gather(table if sparse else table * 1, rows))))
    step = optimizer.apply_gradients([(g if sparse else tf.convert_to_tensor(g), v) for g, v in pairs])
    assert isinstance(pairs[0][0], tf.IndexedSlices) or not sparse
    session.run(tf.global_variables_initializer())
    for batch in BATCHES:
        session.run(step, {rows: batch})
    return table


def slope(table, batch):
    return 2 * table * np.bincount(np.array(batch, int), minlength=3)[:, None]


@pytest.mark.parametrize("sparse", [False, True])
def test_gradient_descent_adds_up_repeated_rows(session, sparse):
    table, want = train(session, tf.train.GradientDescentOptimizer(0.125), sparse), START
    for batch in BATCHES:
        want = want - 0.125 * slope(want, batch)
    np.testing.assert_array_equal(session.run(table), want)


@pytest.mark.parametrize("sparse", [False, True])
def test_adam_moves_every_row_by_its_moments(session, sparse):
    optimizer = tf.train.AdamOptimizer(0.25, 0.75, 0.875, 2**-10)
    table, want, m, v = train(session, optimizer, sparse), START, 0, 0
    for count, batch in enumerate(BATCHES, 1):
        grad = slope(want, batch)
        m, v = 0.75 * m + 0.25 * grad, 0.875 * v + 0.125 * grad**2
        want = want - 0.25 * np.sqrt(1 - 0.875**count) / (1 - 0.75**count) * m / (np.sqrt(v) + 2**-10)
    got = session.run([table, optimizer.get_slot(table, "m"), optimizer.get_slot(table, "v")])
    np.testing.assert_allclose(got, [want, m, v], rtol=1e-12)


def test_adam_names_its_variables_as_tensorflow_does():
    w, optimizer = tf.Variable(1.0, name="w"), tf.train.AdamOptimizer()
    assert optimizer.minimize(w * w).name == "Adam"
    names = ["w:0", "beta1_power:0", "beta2_power:0", "w/Adam:0", "w/Adam_1:0"]
    assert [v.name for v in tf.global_variables()] == names and tf.trainable_variables() == [w]
    assert [v.name for v in optimizer.variables()] == names[1:]
    assert optimizer.get_slot_names() == ["m", "v"] and optimizer.get_slot(w, "other") is None


def test_a_step_takes_a_fed_rate_counts_itself_and_applies_constraints(session):
    bounded = tf.Variable(1.0, constraint=lambda value: tf.maximum(value, 0.5))
    free, left_out, rate = tf.Variable(2.0), tf.Variable(5.0), tf.placeholder(tf.float32, [])
    loss, count = bounded * free + left_out, tf.train.get_or_create_global_step()
    step = tf.train.GradientDescentOptimizer(rate).minimize(loss, count, {1: bounded, 2: free}.values())
    session.run(tf.global_variables_initializer())
    assert session.run([loss, step], {rate: 0.5}) == [7, None]
    assert session.run([bounded, free, left_out, count]) == [0.5, 1.5, 5, 1]


def test_a_subclass_needs_only_its_update(session):
    class SignDescent(tf.train.Optimizer):
        def _apply_dense(self, grad, var):
            return var.assign_sub(tf.sign(grad))

    w = tf.Variable([3.0, -3.0])
    step = SignDescent(False, "Sign").minimize(w * w)
    session.run(w.initializer)
    session.run(step)
    assert session.run(w).tolist() == [2, -2]


def test_a_loss_that_nothing_can_lower_is_refused():
    optimizer = tf.train.GradientDescentOptimizer(0.1)
    with pytest.raises(ValueError, match="no variables"):
        optimizer.minimize(tf.constant(1.0))
    w = tf.Variable(1.0, name="w")
    with pytest.raises(ValueError, match=r"No gradients provided for any variable \(w:0\)"):
        optimizer.minimize(tf.stop_gradient(w))
    with pytest.raises(ValueError, match="floating"):
        optimizer.minimize(tf.cast(w, tf.int32))
