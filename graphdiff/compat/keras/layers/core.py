"""Dense layers, embeddings, dropout and changes of shape."""

import math
from typing import Any

import graphdiff as tf
from graphdiff.compat.keras import activations, backend
from graphdiff.compat.keras.layers.base import Layer, known_extent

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
        self.activation = activations.get(self.activation)

    def _weight(self, name: str, shape: Any, prefix: str | None = None) -> Any:
        options = {
            key: getattr(self, f"{prefix or name}_{key}") for key in ("initializer", "regularizer", "constraint")
        }
        return self.add_weight(name, shape, **options)

    def _add_bias(self, size: int) -> None:
        self.bias = self._weight("bias", [size]) if self.use_bias else None

    def _finish(self, outputs: tf.Tensor, data_format: str | None = None) -> tf.Tensor:
        return self.activation(outputs if self.bias is None else tf.nn.bias_add(outputs, self.bias, data_format))


class Dense(Affine):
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
        if tf.as_dtype(self.dtype or backend.floatx()).kind not in "fc":
            raise TypeError(f"layer '{self.name}' takes floating or complex inputs, not {self.dtype}: use tf.cast")
        self.kernel = self._weight("kernel", [known_extent(input_shape, self), self.units])
        self._add_bias(self.units)
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        rank = inputs.shape.ndims
        if rank is not None and rank < 2:
            raise ValueError(f"layer '{self.name}' needs a batch axis, but its input has shape {inputs.shape}")
        inputs = tf.cast(inputs, self.kernel.dtype)
        product = tf.matmul(inputs, self.kernel) if rank in (2, None) else tf.tensordot(inputs, self.kernel, 1)
        return self._finish(product)


class Embedding(Layer):
    """A row of `output_dim` trainable numbers for each integer below `input_dim`."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        embeddings_initializer: Any = "uniform",
        embeddings_regularizer: Any = None,
        activity_regularizer: Any = None,
        embeddings_constraint: Any = None,
        *,
        input_length: int | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        if input_length is not None:
            kwargs["input_shape"] = [input_length]
        super().__init__(dtype=dtype or backend.floatx(), activity_regularizer=activity_regularizer, **kwargs)
        self.input_dim, self.output_dim = input_dim, output_dim
        self._options = (embeddings_initializer, embeddings_regularizer, True, embeddings_constraint)

    def build(self, input_shape: Any) -> None:
        self.embeddings = self.add_weight("embeddings", [self.input_dim, self.output_dim], None, *self._options)
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        return tf.nn.embedding_lookup(self.embeddings, inputs if inputs.dtype.is_integer else tf.to_int32(inputs))


class Dropout(Layer):
    """While `training`, which may be a tensor, zeroes a share `rate` of the elements and scales up the rest."""

    def __init__(
        self, rate: Any = 0.5, noise_shape: Any = None, seed: int | None = None, name: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def call(self, inputs: Any, training: Any = None) -> tf.Tensor:
        training = self._default_training() if training is None else training
        if not tf.is_tensor(training) and not training:
            return tf.identity(inputs)
        if not tf.is_tensor(self.rate) and not 0 <= self.rate < 1:
            raise ValueError(f"layer '{self.name}': rate must be in [0, 1), not {self.rate}")
        rate = self.rate if tf.is_tensor(self.rate) else tf.constant(self.rate, inputs.dtype)
        return tf.nn.dropout(inputs, None, self.noise_shape, self.seed, rate=when_training(training, rate, 0))


def channels_first(data_format: str | None) -> bool:
    """Whether a `data_format` puts the channels right after the batch."""
    if data_format is not None and data_format.lower() not in ("channels_first", "channels_last"):
        raise ValueError(f"data_format must be 'channels_first' or 'channels_last', not {data_format!r}")
    return data_format is not None and data_format.lower() == "channels_first"


class Flatten(Layer):
    """Merges all axes but the first, with the channels varying fastest."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = data_format

    def call(self, inputs: Any) -> tf.Tensor:
        if channels_first(self.data_format) and (inputs.ndim or 0) > 2:
            inputs = tf.transpose(inputs, [0, *range(2, inputs.ndim), 1])
        width = inputs.shape[1:].num_elements()
        if width:
            return tf.reshape(inputs, [-1, width])
        extents = tf.shape(inputs)
        return tf.reshape(inputs, [extents[0], tf.reduce_prod(extents[1:])])


class Reshape(Layer):
    """Gives each sample the shape `target_shape`, in which one extent may be -1."""

    def __init__(self, target_shape: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_shape = tuple(map(int, target_shape))

    def call(self, inputs: Any) -> tf.Tensor:
        extents, size = self.target_shape, inputs.shape[1:].num_elements()
        if size is not None:
            rest = math.prod(extent for extent in extents if extent != -1)
            extents = tuple(size // max(rest, 1) if extent == -1 else extent for extent in extents)
            if math.prod(extents) != size:
                raise ValueError(f"layer '{self.name}' cannot turn samples of {inputs.shape} into {self.target_shape}")
        return tf.reshape(inputs, [tf.shape(inputs)[0], *extents])


class InputLayer(Layer):
    """Gives a `Sequential` the shape of its input, so that it makes its variables at once."""

    def __init__(self, input_shape: Any = None, batch_size: Any = None, dtype: Any = None, name: Any = None) -> None:
        shape = None if input_shape is None else [batch_size, *input_shape]
        super().__init__(name=name, dtype=dtype, batch_input_shape=shape)
