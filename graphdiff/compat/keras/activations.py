"""Activations: `tf.keras.activations`."""

from typing import Any

import graphdiff as tf
from graphdiff.compat.keras.lookup import look_up
from graphdiff.nn import selu, sigmoid, softmax, softplus, softsign, swish, tanh

__all__ = ["elu", "exponential", "get", "hard_sigmoid", "linear", "relu", "selu", "sigmoid", "softmax", "softplus"]
__all__ += ["softsign", "swish", "tanh"]


def linear(x: tf.Tensor) -> tf.Tensor:
    """`x` itself."""
    return x


def relu(x: tf.Tensor, alpha: float = 0.0, max_value: float | None = None, threshold: float = 0.0) -> tf.Tensor:
    """`x` above `threshold`, up to `max_value`, and `alpha * (x - threshold)` below it."""
    above = tf.where_v2(x > threshold, x, 0) if threshold else tf.nn.relu(x)
    if max_value is not None:
        above = tf.clip_by_value(above, 0, max_value)
    return above - alpha * tf.nn.relu(threshold - x) if alpha else above


def elu(x: tf.Tensor, alpha: float = 1.0) -> tf.Tensor:
    """`x` above 0, and `alpha * (exp(x) - 1)` below."""
    y = tf.nn.elu(x)
    return y if alpha == 1 else tf.where_v2(x > 0, y, alpha * y)


def exponential(x: tf.Tensor) -> tf.Tensor:
    """`exp(x)`."""
    return tf.exp(x)


def hard_sigmoid(x: tf.Tensor) -> tf.Tensor:
    """`0.2 * x + 0.5`, clipped to [0, 1]."""
    return tf.clip_by_value(0.2 * x + 0.5, 0, 1)


def get(identifier: Any) -> Any:
    """An activation from its name, a function or `None`."""
    return linear if identifier is None else look_up(identifier, globals(), "activation")
