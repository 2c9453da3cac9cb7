"""Recurrent cells and their drivers, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import graphdiff as tf

cells = tf.nn.rnn_cell
INPUTS, LENGTHS = np.random.default_rng(0).normal(size=(2, 4, 3)), [4, 2]


def plain(x, state, kernel, bias):
    return [np.tanh(np.r_[x, state[0]] @ kernel + bias)]


def gru(x, state, gates, gates_bias, kernel, bias):
    reset, keep = np.split(expit(np.r_[x, state[0]] @ gates + gates_bias), 2)
    return [keep * state[0] + (1 - keep) * np.tanh(np.r_[x, reset * state[0]] @ kernel + bias)]


def lstm(x, state, kernel, bias):
    admit, update, forget, show = np.split(np.r_[x, state[0]] @ kernel + bias, 4)
    memory = state[1] * expit(forget + 1) + expit(admit) * np.tanh(update)
    return [np.tanh(memory) * expit(show), memory]


def unrolled(step, weights, order):
    outputs = np.zeros((2, 4, 2))
    for row, length in enumerate(LENGTHS):
        state = np.zeros((2, 2))
        for time in range(length)[::order]:
            state = step(INPUTS[row, time], state, *weights)
            outputs[row, time] = state[0]
    return outputs


@pytest.mark.parametrize(("cell", "step"), [(cells.BasicRNNCell, plain), (cells.GRUCell, gru), (cells.LSTMCell, lstm)])
def test_looped_and_unrolled_cells_agree_with_numpy_in_both_directions(session, cell, step):
    pair, x = (cell(2), cell(2)), tf.placeholder_with_default(INPUTS, [None, None, 3])
    looped, _ = tf.nn.bidirectional_dynamic_rnn(*pair, x, LENGTHS, dtype=tf.float64)
    steps, *_ = tf.nn.static_bidirectional_rnn(*pair, tf.unstack(x, 4, 1), dtype=tf.float64, sequence_length=LENGTHS)
    ys = [tf.concat(looped, 2), tf.stack(steps, 1)]
    assert ys[0].shape.as_list()[1:] == [None, 4]
    session.run(tf.global_variables_initializer())
    outputs, grads, weights = session.run([ys, [tf.gradients(y, x) for y in ys], [one.weights for one in pair]])
    expected = np.concatenate([unrolled(step, weights[0], 1), unrolled(step, weights[1], -1)], 2)
    assert_allclose(outputs, [expected] * 2, atol=1e-12)
    assert_allclose(*grads, atol=1e-12)


def test_stacked_cells_have_tensorflows_variable_names():
    stack = cells.MultiRNNCell([cells.DropoutWrapper(cells.BasicLSTMCell(2), 0.5), cells.GRUCell(2)])
    _, state = tf.nn.dynamic_rnn(stack, INPUTS, dtype=tf.float64)
    assert isinstance(state[0], cells.LSTMStateTuple)
    kernels = [x.op.name.removeprefix("rnn/multi_rnn_cell/") for x in stack.weights[::2]]
    assert kernels == [
        "cell_0/basic_lstm_cell/kernel",
        *(f"cell_1/gru_cell/{x}/kernel" for x in ("gates", "candidate")),
    ]


def test_variational_dropout_keeps_one_mask_and_spares_the_memory(session):
    options = {"output_keep_prob": 0.5, "state_keep_prob": 0.5, "dtype": tf.float64, "seed": 1}
    cell = cells.DropoutWrapper(cells.BasicLSTMCell(32), variational_recurrent=True, **options)
    run = tf.nn.dynamic_rnn(cell, INPUTS, dtype=tf.float64)
    session.run(tf.global_variables_initializer())
    outputs, state = session.run(run)
    dropped = outputs == 0
    assert 0 < dropped.mean() < 1 and (dropped == dropped[0, 0]).all()
    assert state.c.all() and not state.h.all()


def test_a_cell_counts_the_variables_that_its_call_makes():
    class Plain(cells.RNNCell):
        state_size = output_size = 2

        def call(self, inputs, state):
            return (tf.layers.dense(tf.concat([inputs, state], 1), 2),) * 2

    cell = Plain()
    tf.nn.static_rnn(cell, [INPUTS[:, 0]] * 2, cell.zero_state(tf.constant([2]), tf.float64))
    assert [x.op.name for x in cell.trainable_weights] == ["rnn/plain/dense/kernel", "rnn/plain/dense/bias"]
