"""Recurrent cells. Their variables have TensorFlow's names and layout, so checkpoints cross over."""

from typing import Any, NamedTuple

import graphdiff as tf
from graphdiff.compat.keras.layers.base import known_extent
from graphdiff.compat.keras.layers.core import ONES, ZEROS
from graphdiff.compat.layers.scoping import ScopedLayer


class LSTMStateTuple(NamedTuple):
    """An LSTM's memory `c` and output `h`."""

    c: Any
    h: Any

    @property
    def dtype(self) -> tf.DType:
        """The dtype of both."""
        return self.c.dtype


def zeros_for(sizes: Any, batch_size: Any, dtype: Any) -> Any:
    """A batch of zeros for each size, which is an integer or a shape."""
    batch_size = tf.reshape(batch_size, []) if tf.is_tensor(batch_size) else batch_size
    return tf.nest.map_structure(lambda size: tf.zeros([batch_size, *tf.TensorShape(size).as_list()], dtype), sizes)


class RNNCell(ScopedLayer):
    """One step: `cell(inputs, state)` gives `(output, new_state)`.

    A subclass has `state_size` and `output_size`, and writes `call` or `__call__`.
    """

    state_size: Any
    output_size: Any

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Any:  # type: ignore[override]
        variables = tf.get_collection_ref(tf.GraphKeys.GLOBAL_VARIABLES)
        before = len(variables)
        result = super().__call__(inputs, state, scope=scope)
        # A cell's `call` may use `get_variable` or `tf.layers`, and what those make is among its weights too.
        self._weights += variables[before:]
        return result

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """A state of zeros."""
        with tf.name_scope(f"{type(self).__name__}ZeroState", values=[batch_size]):
            return zeros_for(self.state_size, batch_size, dtype)

    def get_initial_state(self, inputs: Any = None, batch_size: Any = None, dtype: Any = None) -> Any:
        """`zero_state`, for a batch like `inputs` if that is given."""
        if inputs is None:
            return self.zero_state(batch_size, dtype)
        return self.zero_state(tf.dimension_value(inputs.shape[0]) or tf.shape(inputs)[0], inputs.dtype)


class _Cell(RNNCell):
    """A cell that multiplies its input and its last output by one kernel."""

    def __init__(self, num_units: int, activation: Any, reuse: Any, name: Any, dtype: Any, **kwargs: Any) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse, **kwargs)
        self._num_units, self._activation = int(num_units), tf.keras.activations.get(activation or tf.tanh)

    @property
    def state_size(self) -> Any:
        """The width of the state, or of each of its parts."""
        return self._num_units

    @property
    def output_size(self) -> int:
        """The width of the output."""
        return self._num_units

    def _affine_weights(self, prefix: str, input_shape: Any, gates: int, kernel: Any = None, bias: Any = ZEROS) -> Any:
        if tf.TensorShape(input_shape).ndims != 2:
            raise ValueError(f"cell '{self.name}' takes inputs of shape [batch, features], not {input_shape}")
        rows, columns = known_extent(input_shape, self) + self.output_size, gates * self._num_units
        return (
            self.add_weight(f"{prefix}kernel", [rows, columns], initializer=kernel),
            self.add_weight(f"{prefix}bias", [columns], initializer=bias),
        )


def _affine(inputs: tf.Tensor, state: tf.Tensor, kernel: Any, bias: Any) -> tf.Tensor:
    return tf.nn.bias_add(tf.matmul(tf.concat([inputs, state], 1), kernel), bias)


class BasicRNNCell(_Cell):
    """`activation([inputs, state] @ kernel + bias)` is the output and the new state."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)

    def build(self, input_shape: Any) -> None:
        self._kernel, self._bias = self._affine_weights("", input_shape, 1)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        output = self._activation(_affine(inputs, state, self._kernel, self._bias))
        return output, output


class GRUCell(_Cell):
    """A gated recurrent unit, which resets the state before it multiplies it."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._initializers = kernel_initializer, bias_initializer

    def build(self, input_shape: Any) -> None:
        kernel, bias = self._initializers
        self._gates = self._affine_weights("gates/", input_shape, 2, kernel, bias or ONES)
        self._candidate = self._affine_weights("candidate/", input_shape, 1, kernel, bias or ZEROS)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Any:
        reset, keep = tf.split(tf.sigmoid(_affine(inputs, state, *self._gates)), 2, 1)
        output = keep * state + (1 - keep) * self._activation(_affine(inputs, reset * state, *self._candidate))
        return output, output


class LSTMCell(_Cell):
    """Long short-term memory, with optional peepholes, clipping and a projection of the output to `num_proj`."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: None = None,
        num_proj_shards: None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        if num_unit_shards is not None or num_proj_shards is not None:
            raise NotImplementedError("num_unit_shards and num_proj_shards are not supported: variables are whole")
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes, self._initializer, self._num_proj = use_peepholes, initializer, num_proj
        self._cell_clip, self._proj_clip = cell_clip, proj_clip
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> int:
        return self._num_proj or self._num_units

    def build(self, input_shape: Any) -> None:
        units, start = self._num_units, self._initializer
        self._kernel, self._bias = self._affine_weights("", input_shape, 4, start)
        gates = "fio" if self._use_peepholes else ""
        self._peepholes = {gate: self.add_weight(f"w_{gate}_diag", [units], initializer=start) for gate in gates}
        if self._num_proj:
            self._projection = self.add_weight("projection/kernel", [units, self._num_proj], initializer=start)
        self.built = True

    def _gate(self, name: str, logits: tf.Tensor, memory: tf.Tensor) -> tf.Tensor:
        return tf.sigmoid(logits + self._peepholes[name] * memory if self._peepholes else logits)

    def call(self, inputs: Any, state: Any) -> Any:
        c, h = state if self._state_is_tuple else tf.split(state, [self._num_units, self.output_size], 1)
        admit, update, forget, show = tf.split(_affine(inputs, h, self._kernel, self._bias), 4, 1)
        c = c * self._gate("f", forget + self._forget_bias, c) + self._gate("i", admit, c) * self._activation(update)
        c = _clipped(c, self._cell_clip)
        h = self._activation(c) * self._gate("o", show, c)
        if self._num_proj:
            h = _clipped(tf.matmul(h, self._projection), self._proj_clip)
        return h, LSTMStateTuple(c, h) if self._state_is_tuple else tf.concat([c, h], 1)


def _clipped(x: tf.Tensor, limit: float | None) -> tf.Tensor:
    return x if limit is None else tf.clip_by_value(x, -limit, limit)


class BasicLSTMCell(LSTMCell):
    """Long short-term memory."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        options = {"forget_bias": forget_bias, "state_is_tuple": state_is_tuple, "activation": activation}
        super().__init__(num_units, reuse=reuse, name=name, dtype=dtype, **options, **kwargs)
