"""Dense layers, dropout and flattening."""

import math
from typing import Any

import graphdiff as tf
from graphdiff.compat.layers.base import Layer, ScopedLayer, known_extent

ZEROS, ONES = tf.zeros_initializer(), tf.ones_initializer()


def when_training(training: Any, value: Any, otherwise: Any) -> Any:
    """A selection, not a `cond`: both values are cheap, and the run stays free of branches."""
    if tf.is_tensor(training):
        return tf.where_v2(tf.cast(training, tf.bool), value, otherwise)
    return value if training else otherwise


class Affine(Layer):
    """What layers with a kernel, a bias and an activation share."""

    activation: Any
    use_bias: bool

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Make attributes of a constructor's arguments, but for those that the base class has taken."""
        taken = ("self", "kwargs", "__class__", "trainable", "name", "activity_regularizer")
        vars(self).update((key, value) for key, value in arguments.items() if key not in taken)
        self.activation = tf.keras.activations.get(self.activation)

    def _weight(self, name: str, shape: Any, prefix: str | None = None) -> Any:
        options = {
            key: getattr(self, f"{prefix or name}_{key}") for key in ("initializer", "regularizer", "constraint")
        }
        return self.add_weight(name, shape, **options)

    def _add_bias(self, size: int) -> None:
        self.bias = self._weight("bias", [size]) if self.use_bias else None

    def _finish(self, outputs: tf.Tensor, data_format: str | None = None) -> tf.Tensor:
        return self.activation(outputs if self.bias is None else tf.nn.bias_add(outputs, self.bias, data_format))


class KerasDense(Affine):
    """`activation(inputs @ kernel + bias)`, along the last axis."""

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self._keep(locals())
        self.units = int(units)

    def build(self, input_shape: Any) -> None:
        self.kernel = self._weight("kernel", [known_extent(input_shape, self), self.units])
        self._add_bias(self.units)
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        rank = inputs.shape.ndims
        if rank is not None and rank < 2:
            raise ValueError(f"layer '{self.name}' needs a batch axis, but its input has shape {inputs.shape}")
        inputs = tf.cast(inputs, self.kernel.dtype)
        return self._finish(
            tf.matmul(inputs, self.kernel) if rank in (2, None) else tf.tensordot(inputs, self.kernel, 1)
        )


class Dense(KerasDense, ScopedLayer):
    """`activation(inputs @ kernel + bias)`, along the last axis."""


class Dropout(ScopedLayer):
    """While `training`, which may be a tensor, zeroes a share `rate` of the elements and scales up the rest."""

    def __init__(
        self, rate: Any = 0.5, noise_shape: Any = None, seed: int | None = None, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def call(self, inputs: Any, training: Any = False) -> tf.Tensor:
        if not tf.is_tensor(self.rate) and not 0 <= self.rate < 1:
            raise ValueError(f"layer '{self.name}': rate must be in [0, 1), not {self.rate}")
        rate = self.rate if tf.is_tensor(self.rate) else tf.constant(self.rate, inputs.dtype)
        return tf.nn.dropout(inputs, None, self.noise_shape, self.seed, rate=when_training(training, rate, 0))


def channels_first(data_format: str) -> bool:
    if data_format.lower() not in ("channels_first", "channels_last"):
        raise ValueError(f"data_format must be 'channels_first' or 'channels_last', not {data_format!r}")
    return data_format.lower() == "channels_first"


class Flatten(ScopedLayer):
    """Merges all axes but the first, with the channels varying fastest."""

    def __init__(self, name: Any = None, data_format: str = "channels_last", **kwargs: Any) -> None:
        super().__init__(name=name, **kwargs)
        self.data_format = data_format

    def call(self, inputs: Any) -> tf.Tensor:
        if channels_first(self.data_format) and inputs.shape.ndims > 2:
            inputs = tf.transpose(inputs, [0, *range(2, inputs.shape.ndims), 1])
        rest = inputs.shape[1:]
        return tf.reshape(
            inputs, [-1, math.prod(rest.as_list())] if rest.is_fully_defined() else [tf.shape(inputs)[0], -1]
        )
