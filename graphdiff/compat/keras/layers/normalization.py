"""Batch and layer normalisation."""

from typing import Any

import numpy as np

import graphdiff as tf
from graphdiff.compat.keras.layers.base import Layer, known_extent
from graphdiff.compat.keras.layers.core import ONES, ZEROS, when_training


def normalize_batch(
    x: tf.Tensor, axes: list[int], weights: list[Any], training: Any, epsilon: float, fused: bool
) -> tuple[tf.Tensor, Any, Any]:
    """`x` normalised for each index along `axes`, and the mean and variance for the moving averages to follow.

    `weights` are the scale and offset, or `None`, and the moving mean and variance. With `fused`, as in TensorFlow,
    the variance that is returned is unbiased.
    """
    gamma, beta, moving_mean, moving_variance = weights
    others = [axis for axis in range(len(x.shape)) if axis not in axes]
    if fused and len(x.shape) >= 4 and not tf.is_tensor(training):
        scale = tf.ones(moving_mean.shape, moving_mean.dtype) if gamma is None else gamma
        offset = tf.zeros(moving_mean.shape, moving_mean.dtype) if beta is None else beta
        space = "DHW"[2 - len(x.shape) :]
        layout = f"NC{space}" if axes == [1] else f"N{space}C"
        mean, variance = (None, None) if training else (moving_mean, moving_variance)
        y, mean, variance = tf.nn.fused_batch_norm(x, scale, offset, mean, variance, epsilon, layout, bool(training))
        return y, mean, variance
    wide = tf.cast(x, moving_mean.dtype)
    mean, variance = (tf.reshape(moment, moving_mean.shape) for moment in tf.nn.moments(wide, others))
    used = [when_training(training, mean, moving_mean), when_training(training, variance, moving_variance), beta, gamma]
    spread = [x.shape[axis] if axis in axes else 1 for axis in range(len(x.shape))]
    centre, width, offset, scale = (None if v is None else tf.reshape(v, spread) for v in used)
    y = tf.cast(tf.nn.batch_normalization(wide, centre, width, offset, scale, epsilon), x.dtype)
    if fused:
        count = tf.cast(tf.size(x) // moving_mean.shape.num_elements(), variance.dtype)
        variance *= count / tf.maximum(count - 1, 1)
    return y, mean, variance


def follow(average: tf.Variable, value: tf.Tensor, momentum: Any, training: Any) -> tf.Tensor:
    """The update that moves a moving average towards `value`, while `training`."""
    step = (average - value) * tf.cast(1.0 - momentum, average.dtype)
    return tf.assign_sub(average, when_training(training, step, tf.zeros_like(step)), name="AssignMovingAvg")


class BatchNormalization(Layer):
    """Normalises by the batch's moments while `training`, which may be a tensor, and otherwise by moving averages.

    Run its `updates` with each step: they move the averages. Those of `tf.layers` also join `GraphKeys.UPDATE_OPS`.
    """

    def __init__(
        self,
        axis: Any = -1,
        momentum: Any = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = ZEROS,
        gamma_initializer: Any = ONES,
        moving_mean_initializer: Any = ZEROS,
        moving_variance_initializer: Any = ONES,
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        renorm: bool = False,
        renorm_clipping: Any = None,
        renorm_momentum: float = 0.99,
        fused: bool | None = None,
        virtual_batch_size: None = None,
        adjustment: None = None,
        **kwargs: Any,
    ) -> None:
        if renorm or virtual_batch_size is not None or adjustment is not None:
            raise NotImplementedError("renorm, virtual_batch_size and adjustment are not supported")
        super().__init__(trainable, name, **kwargs)
        self.axis, self.momentum, self.epsilon, self.fused = axis, momentum, epsilon, fused
        self._gamma = (gamma_initializer, gamma_regularizer, True, gamma_constraint) if scale else None
        self._beta = (beta_initializer, beta_regularizer, True, beta_constraint) if center else None
        self._starts = (moving_mean_initializer, moving_variance_initializer)

    def build(self, input_shape: Any) -> None:
        extents = [known_extent(input_shape, self, int(axis)) for axis in np.ravel(self.axis)]
        rank = len(input_shape)
        self.axis = [int(axis) % rank for axis in np.ravel(self.axis)]
        can_fuse = rank in (4, 5) and self.axis in ([1], [rank - 1]) and self.dtype != "float64"
        self.fused = can_fuse and self.fused is not False
        by_axis = dict(zip(self.axis, extents, strict=True))
        shape = extents if len(extents) == 1 else [by_axis.get(axis, 1) for axis in range(rank)]
        dtype = "float32" if self.dtype == "float16" else self.dtype
        self.gamma = self._gamma and self.add_weight("gamma", shape, dtype, *self._gamma)
        self.beta = self._beta and self.add_weight("beta", shape, dtype, *self._beta)
        self.moving_mean = self.add_weight("moving_mean", shape, dtype, self._starts[0], trainable=False)
        self.moving_variance = self.add_weight("moving_variance", shape, dtype, self._starts[1], trainable=False)
        self.built = True

    def call(self, inputs: Any, training: Any = None) -> tf.Tensor:
        training = self._default_training() if training is None else training
        averages = [self.moving_mean, self.moving_variance]
        weights = [self.gamma, self.beta, *averages]
        outputs, *moments = normalize_batch(inputs, self.axis, weights, training, self.epsilon, bool(self.fused))
        if self.trainable and (tf.is_tensor(training) or training):
            self.add_update([follow(*pair, self.momentum, training) for pair in zip(averages, moments, strict=True)])
        return outputs


class LayerNormalization(Layer):
    """Normalises each sample over `axis`, and then scales and shifts it."""

    def __init__(
        self,
        axis: Any = -1,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = ZEROS,
        gamma_initializer: Any = ONES,
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.axis, self.epsilon = [int(one) for one in np.ravel(axis)], epsilon
        self._gamma = (gamma_initializer, gamma_regularizer, True, gamma_constraint) if scale else None
        self._beta = (beta_initializer, beta_regularizer, True, beta_constraint) if center else None

    def build(self, input_shape: Any) -> None:
        shape = [known_extent(input_shape, self, axis) for axis in self.axis]
        by_axis = {axis % len(input_shape): extent for axis, extent in zip(self.axis, shape, strict=True)}
        self._spread = [by_axis.get(axis, 1) for axis in range(len(input_shape))]
        self.gamma = self._gamma and self.add_weight("gamma", shape, None, *self._gamma)
        self.beta = self._beta and self.add_weight("beta", shape, None, *self._beta)
        self.built = True

    def call(self, inputs: Any) -> tf.Tensor:
        mean, variance = tf.nn.moments(inputs, self.axis, keepdims=True)
        offset, scale = (None if x is None else tf.reshape(x, self._spread) for x in (self.beta, self.gamma))
        return tf.nn.batch_normalization(inputs, mean, variance, offset, scale, self.epsilon)
