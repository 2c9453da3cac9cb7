"""`tf.keras`, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphdiff as tf
from graphdiff.compat.alias.modules import Alias
from tests.support.expected import names

layers = tf.keras.layers
ROWS = np.random.default_rng(0).normal(size=(32, 3)).astype(np.float32)


def test_keras_layers_own_their_weights_and_losses(session):
    class Net(tf.keras.Model):
        def __init__(self):
            super().__init__()
            penalty = tf.keras.regularizers.L1L2(0.5, 2)
            self.stack = [tf.keras.layers.Dense(2, "relu", kernel_initializer="ones", kernel_regularizer=penalty)]

        def call(self, x):
            return self.stack[0](x)

    net, rows = Net(), ROWS.astype(np.float64)
    with tf.variable_scope("", reuse=True):
        y = net(rows)
    assert net.trainable_variables == tf.trainable_variables()
    assert names(net.weights) == ["net/dense/kernel", "net/dense/bias"]
    labels = np.tile([0.0, 2.0], (len(rows), 1))
    losses = [
        tf.keras.losses.CategoricalCrossentropy(from_logits=True)(labels, y),
        tf.keras.losses.MeanAbsolutePercentageError()([2.0, 4.0], [[1.0], [5.0]]),
    ]
    session.run(tf.global_variables_initializer())
    assert_allclose(session.run([*net.losses, *losses]), [15, 2 * np.log(2), 37.5])


def test_a_layer_that_is_frozen_after_it_is_built_is_not_trained_with_its_model():
    class Pair(tf.keras.Model):
        def __init__(self):
            super().__init__()
            self.first, self.second = tf.keras.layers.Dense(2), tf.keras.layers.Dense(1)

        def call(self, x):
            return self.second(self.first(x))

    model = Pair()
    model(tf.zeros([1, 3]))
    model.first.trainable = False
    assert model.trainable_weights == [model.second.kernel, model.second.bias]
    assert model.non_trainable_weights == [model.first.kernel, model.first.bias]


def test_a_sequential_trains_when_its_caller_or_the_learning_phase_says_so(session):
    first = layers.Dense(3, kernel_initializer="identity", input_dim=3)
    model = tf.keras.Sequential([first, layers.BatchNormalization(momentum=0.5), layers.LeakyReLU(0.1)])
    assert names(model.weights)[:3] == ["dense/kernel", "dense/bias", "batch_normalization/gamma"]
    assert model.count_params() == 24 and not tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    trained, feed = model(ROWS, training=True), {model.input: ROWS}
    session.run(tf.global_variables_initializer())
    by_batch, by_averages = (ROWS - ROWS.mean(0)) / np.sqrt(ROWS.var(0) + 1e-3), ROWS / np.sqrt(1.001)
    by_batch, by_averages = (np.maximum(x, 0.1 * x) for x in (by_batch, by_averages))
    assert_allclose(session.run([trained, model.output], feed), [by_batch, by_averages], atol=1e-5)
    assert_allclose(session.run(model.output, feed | {tf.keras.backend.learning_phase(): 1}), by_batch, atol=1e-5)
    assert_allclose(session.run(model.updates[-2]), ROWS.mean(0) / 2, atol=1e-6)


def test_a_sequential_is_built_on_request_or_by_its_first_call(session):
    built = tf.keras.Sequential([layers.Dense(2)])
    built.build([None, 3])
    assert built.count_params() == 8
    table = layers.Embedding(32, 3, tf.constant_initializer(ROWS))
    model = tf.keras.Sequential([table, layers.LayerNormalization(), layers.Reshape([-1]), layers.ReLU(1.0)])
    y = model(tf.placeholder_with_default([[4, 9]], [None, 2]))
    assert y.shape.as_list() == [None, 6]
    session.run(tf.global_variables_initializer())
    rows = ROWS[[4, 9]].T
    expected = ((rows - rows.mean(0)) / np.sqrt(rows.var(0) + 1e-3)).T.reshape(1, 6)
    assert_allclose(session.run(y), expected.clip(0, 1), atol=1e-5)


def test_the_rest_of_keras_is_refused_with_what_to_use():
    x = tf.constant(ROWS)
    with pytest.raises(NotImplementedError, match="Sequential"):
        tf.keras.Model(inputs=x, outputs=x)
    with pytest.raises(NotImplementedError, match="train"):
        tf.keras.Sequential().compile("adam")
    with pytest.raises(AttributeError, match="dynamic_rnn"):
        Alias("tensorflow", tf).keras.layers.LSTM(2)
