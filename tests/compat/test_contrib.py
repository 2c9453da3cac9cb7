"""`tf.contrib`, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit, log_softmax

import graphdiff as tf
from tests.support.expected import assert_values, names

slim = tf.contrib.slim
IMAGES = np.random.default_rng(0).normal(size=(2, 4, 4, 3)).astype(np.float32)
ROWS = IMAGES.reshape(-1, 3)
ONES = tf.ones_initializer()


def normalised(x, axis, epsilon):
    return (x - x.mean(axis, keepdims=True)) / np.sqrt(x.var(axis, keepdims=True) + epsilon)


def test_contrib_layers_take_defaults_from_arg_scope(session):
    options = {"normalizer_fn": slim.batch_norm, "normalizer_params": {"updates_collections": None, "decay": 0.5}}
    with slim.arg_scope([slim.fully_connected], activation_fn=None, weights_initializer=ONES, **options):
        y = slim.stack(ROWS, slim.fully_connected, [1], scope="fc")
    scoped = ["weights", "BatchNorm/beta", "BatchNorm/moving_mean", "BatchNorm/moving_variance"]
    assert names(slim.get_model_variables("fc")) == [f"fc/fc_1/{name}" for name in scoped]
    others = [slim.layer_norm(ROWS), tf.contrib.metrics.accuracy([1, 2, 3], [1, 0, 3], [1.0, 2.0, 5.0])]
    session.run(tf.global_variables_initializer())
    normed, (by_row, accuracy), sums = *session.run([y, others]), ROWS.sum(1, keepdims=True)
    assert_allclose(normed, (sums - sums.mean()) / np.sqrt(sums.var() + 1e-3), atol=1e-5)
    assert_allclose(session.run(slim.get_variables(suffix="moving_mean")[0]), sums.mean() / 2, atol=1e-6)
    assert_allclose(by_row, (ROWS - sums / 3) / ROWS.std(1, keepdims=True), atol=1e-4)
    assert accuracy == 0.75


def test_a_product_of_unknown_rank_is_normalised_as_a_matrix(session):
    x = tf.placeholder(tf.float32)
    y = slim.batch_norm(tf.matmul(x, tf.eye(3)) + tf.ones([3]))
    with pytest.raises(ValueError, match="needs a known rank"):
        slim.batch_norm(x)
    session.run(tf.global_variables_initializer())
    assert_allclose(session.run(y, {x: ROWS}), normalised(ROWS, 0, 1e-3), atol=1e-5)
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(y, {x: IMAGES})


def test_a_debiased_moving_mean_is_right_after_one_step(session):
    training = tf.placeholder(tf.bool, [])
    y = slim.batch_norm(ROWS, is_training=training, updates_collections=None, zero_debias_moving_mean=True)
    (mean,) = slim.get_variables(suffix="moving_mean")
    session.run(tf.global_variables_initializer())
    for trains, expected in (False, 0), (True, ROWS.mean(0)):
        session.run(y, {training: trains})
        assert_allclose(session.run(mean), expected, atol=1e-4)


def test_convolutions_norms_penalties_and_losses(session):
    penalty, logits, targets = slim.l1_l2_regularizer(0.5, 2.0), IMAGES[0], np.tile([0, 2], (4, 2))
    weights = np.tri(4, dtype=np.float32)
    losses = -np.take_along_axis(log_softmax(logits, -1), targets[..., None], -1)[..., 0] * weights
    line = slim.conv2d(IMAGES[0], 1, 1, weights_initializer=ONES, weights_regularizer=penalty)
    pairs = [
        (line, np.maximum(IMAGES[0].sum(-1, keepdims=True), 0)),
        (tf.losses.get_regularization_loss(), 3 * 0.5 + 3),
        (slim.instance_norm(IMAGES), normalised(IMAGES, (1, 2), 1e-6)),
        (slim.instance_norm(IMAGES, data_format="NCHW"), normalised(IMAGES, (2, 3), 1e-6)),
        (tf.contrib.seq2seq.sequence_loss(logits, targets, weights), losses.sum() / 10),
        (tf.contrib.seq2seq.sequence_loss(logits, targets, weights, False), losses.sum(0) / weights.sum(0)),
    ]
    assert slim.model_analyzer.analyze_vars(slim.get_variables_to_restore(exclude=["Instance"])) == (4, 16)
    session.run(tf.global_variables_initializer())
    assert_values(session, pairs, atol=1e-5)


def test_a_normalised_lstm_with_a_projected_output(session):
    cell = tf.contrib.rnn.OutputProjectionWrapper(tf.contrib.rnn.LayerNormBasicLSTMCell(4, norm_gain=2.0), 1)
    outputs, _ = tf.nn.dynamic_rnn(cell, IMAGES[0], dtype=tf.float32)
    session.run(tf.global_variables_initializer())
    actual, (projection, _, kernel, *_) = session.run([outputs, cell.weights])
    c = h = np.zeros((4, 4))
    for time in range(4):
        gates = np.split(np.hstack([IMAGES[0, :, time], h]) @ kernel, 4, 1)
        admit, update, forget, show = (2 * normalised(gate, 1, 0) for gate in gates)
        c = 2 * normalised(c * expit(forget + 1) + expit(admit) * np.tanh(update), 1, 0)
        h = np.tanh(c) * expit(show)
        assert_allclose(actual[:, time], h @ projection, atol=1e-3)


def test_graph_replace_unrolls_descent_and_differentiates_through_it(session):
    replace = tf.contrib.graph_editor.graph_replace
    w, target = tf.Variable(1.0), tf.constant(3.0)
    loss = tf.square(w - target)
    step = {w.value(): w - 0.25 * tf.gradients(loss, w)[0]}
    unrolled = replace(loss, replace(step, step))
    session.run(w.initializer)
    assert session.run([unrolled, *tf.gradients(unrolled, target)]) == [4 / 16, 4 / 16]
    with pytest.raises(NotImplementedError, match="cannot copy If"):
        replace(tf.cond(loss > 0, lambda: loss, lambda: -loss), step)
    with pytest.raises(ValueError, match="no target depends"):
        replace(target, step)


def test_nadam_looks_ahead_and_adamw_decays_the_rows_that_it_moves(session):
    ahead, decayed = tf.Variable([1.0, 2.0]), tf.Variable([1.0, 2.0])
    optimizers = tf.contrib.opt.NadamOptimizer(0.1), tf.contrib.opt.AdamWOptimizer(0.25, 0.1)
    steps = [optimizers[0].minimize(3 * ahead), optimizers[1].minimize(3 * tf.gather(decayed, [1, 1]))]
    session.run(tf.global_variables_initializer())
    for _ in range(2):
        session.run(steps)
    # With a constant gradient, Adam steps by its rate. Nadam's mean is one step further on than its correction.
    moved = sum(0.1 * (1 - 0.9 ** (step + 1)) / (1 - 0.9**step) for step in (1, 2))
    assert_allclose(session.run([ahead, decayed]), [[1 - moved, 2 - moved], [1, 1.4 * 0.75 - 0.1]], rtol=1e-5)
