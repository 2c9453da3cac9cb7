"""`tf.layers`, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphdiff as tf
from tests.support.expected import names

IMAGES = np.random.default_rng(0).normal(size=(2, 4, 4, 3)).astype(np.float32)
ROWS = IMAGES.reshape(-1, 3)
ONES = tf.ones_initializer()


def test_dense_layers_are_named_and_shared_by_variable_scope(session):
    outputs = []
    for reuse in False, True:
        with tf.variable_scope("net", reuse=reuse):
            hidden = tf.layers.dense(IMAGES, 5, tf.tanh, kernel_regularizer=tf.contrib.layers.l2_regularizer(0.2))
            outputs.append(tf.layers.dense(hidden, 1, use_bias=False))
    assert names(tf.trainable_variables()) == ["net/dense/kernel", "net/dense/bias", "net/dense_1/kernel"]
    session.run(tf.global_variables_initializer())
    (w, _, v), ys, penalty = session.run([tf.trainable_variables(), outputs, tf.losses.get_regularization_loss()])
    assert_allclose(ys, [np.tanh(IMAGES @ w) @ v] * 2, atol=1e-5)
    assert_allclose(penalty, 0.1 * np.sum(w**2), rtol=1e-5)


def test_windows_have_the_right_values_and_static_shapes(session):
    x = tf.placeholder_with_default(IMAGES, [None, 4, 4, 3])
    blocks, summed = IMAGES.reshape(2, 2, 2, 2, 2, 3), IMAGES.sum(-1, keepdims=True)
    checks = [
        (tf.layers.conv2d(x, 1, 2, 2, kernel_initializer=ONES), blocks.sum((2, 4, 5))[..., None]),
        (
            tf.layers.separable_conv2d(x, 1, 2, 2, depthwise_initializer=ONES, pointwise_initializer=ONES),
            blocks.sum((2, 4, 5))[..., None],
        ),
        (tf.layers.conv2d_transpose(x, 1, 2, 2, kernel_initializer=ONES), summed.repeat(2, 1).repeat(2, 2)),
        (tf.layers.conv1d(x[:, 0], 1, 4, padding="causal", kernel_initializer=ONES), summed[:, 0].cumsum(1)),
        (tf.layers.max_pooling2d(x, 2, 2), blocks.max((2, 4))),
        (tf.layers.average_pooling2d(x, 2, 2), blocks.mean((2, 4))),
        (tf.layers.flatten(x), IMAGES.reshape(2, -1)),
        (tf.contrib.layers.conv2d(x, 1, 1, weights_initializer=ONES), np.maximum(summed, 0)),
    ]
    session.run(tf.global_variables_initializer())
    for actual, (tensor, expected) in zip(session.run([y for y, _ in checks]), checks, strict=True):
        assert tensor.shape.as_list() == [None, *expected.shape[1:]]
        assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(("values", "correction"), [(ROWS, 0), (IMAGES, 1)], ids=["rows", "images"])
def test_batch_normalization_follows_the_batch_only_while_training(session, values, correction):
    training = tf.placeholder(tf.bool)
    y = tf.layers.batch_normalization(values, momentum=0.75, training=training, name="norm")
    always = tf.layers.batch_normalization(values, training=True, trainable=False)
    assert len(tf.get_collection(tf.GraphKeys.UPDATE_OPS)) == 2
    step = [y, always, tf.get_collection(tf.GraphKeys.UPDATE_OPS)]
    session.run(tf.global_variables_initializer())
    for trained in session.run(step, {training: True})[:2]:
        assert_allclose(trained, (values - ROWS.mean(0)) / np.sqrt(ROWS.var(0) + 1e-3), atol=1e-5)
    mean, variance = 0.25 * ROWS.mean(0), 0.75 + 0.25 * ROWS.var(0, ddof=correction)
    for _ in range(2):
        assert_allclose(session.run(step, {training: False})[0], (values - mean) / np.sqrt(variance + 1e-3), atol=1e-5)


def test_dropout_drops_only_while_training(session):
    training = tf.placeholder(tf.bool, [])
    y = tf.layers.dropout(tf.ones([400], tf.float64), 0.75, training=training, seed=1)
    assert set(session.run(y, {training: False})) == {1}
    dropped = session.run(y, {training: True})
    assert set(dropped) == {0, 4} and 0.7 < dropped.mean() < 1.3


def test_bad_arguments_are_named():
    with pytest.raises(ValueError, match="needs to know axis -1"):
        tf.layers.dense(tf.placeholder(tf.float32, [2, None]), 1)
    with pytest.raises(ValueError, match="rank 4"):
        tf.layers.conv2d(ROWS, 1, 1)
    with pytest.raises(ValueError, match="unknown activation 'rulu'"):
        tf.keras.layers.Dense(1, "rulu")
    with pytest.raises(TypeError, match="floating or complex"):
        tf.layers.dense([[1, 2]], 1)
    with pytest.raises(NotImplementedError, match="renorm"):
        tf.layers.batch_normalization(ROWS, renorm=True)
