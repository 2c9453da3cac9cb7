"""`tf.contrib.rnn`: the cells of `tf.nn.rnn_cell`, and two more."""

from typing import Any

import graphdiff as tf
from graphdiff.compat.contrib.layers import layer_norm
from graphdiff.compat.keras.layers.base import known_extent
from graphdiff.compat.rnn import rnn_cell
from graphdiff.compat.rnn.rnn_cell import *  # noqa: F403
from graphdiff.compat.rnn.rnn_cell import LSTMStateTuple, RNNCell
from graphdiff.compat.rnn.unrolling import static_bidirectional_rnn, static_rnn
from graphdiff.compat.rnn.wrappers import require_cell

__all__ = [*rnn_cell.__all__, "LayerNormBasicLSTMCell", "OutputProjectionWrapper", "static_bidirectional_rnn"]
__all__ += ["static_rnn"]


class OutputProjectionWrapper(RNNCell):
    """A cell, and then a dense layer on its output."""

    def __init__(self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None) -> None:
        super().__init__(_reuse=reuse)
        require_cell(cell)
        self._cell, self._activation = cell, tf.keras.activations.get(activation)
        self.state_size, self.output_size = cell.state_size, output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        return self._cell.zero_state(batch_size, dtype)

    def build(self, input_shape: Any) -> None:
        self._kernel = self.add_weight("kernel", [self._cell.output_size, self.output_size])
        self._bias = self.add_weight("bias", [self.output_size], initializer="zeros")
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        output, state = self._cell(inputs, state)
        return self._activation(tf.nn.xw_plus_b(output, self._kernel, self._bias)), state


class LayerNormBasicLSTMCell(RNNCell):
    """Long short-term memory, with each gate and the memory normalised, and dropout on what the memory takes in."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        *,
        activation: Any = tf.tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(_reuse=reuse)
        self.state_size, self.output_size = LSTMStateTuple(num_units, num_units), num_units
        self._forget_bias, self._activation, self._normalises = forget_bias, activation, layer_norm
        self._starts = {"gamma": norm_gain, "beta": norm_shift}
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def build(self, input_shape: Any) -> None:
        units = self.output_size
        self._kernel = self.add_weight("kernel", [known_extent(input_shape, self) + units, 4 * units])
        self._bias = None if self._normalises else self.add_weight("bias", [4 * units])
        for part in ["input", "transform", "forget", "output", "state"] if self._normalises else []:
            for name, start in self._starts.items():
                self.add_weight(f"{part}/{name}", [units], initializer=tf.constant_initializer(start))
        self.built = True

    def _normalised(self, x: tf.Tensor, part: str) -> tf.Tensor:
        return layer_norm(x, reuse=True, scope=part) if self._normalises else x

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = state
        logits = tf.matmul(tf.concat([inputs, h], 1), self._kernel)
        parts = tf.split(logits if self._bias is None else logits + self._bias, 4, 1)
        admit, update, forget, show = map(self._normalised, parts, ["input", "transform", "forget", "output"])
        update = tf.nn.dropout(self._activation(update), self._keep_prob, seed=self._seed)
        c = self._normalised(c * tf.sigmoid(forget + self._forget_bias) + tf.sigmoid(admit) * update, "state")
        h = self._activation(c) * tf.sigmoid(show)
        return h, LSTMStateTuple(c, h)
