"""Activations: `tf.keras.activations`."""

from typing import Any

import graphdiff as tf
from graphdiff.compat.keras.lookup import look_up
from graphdiff.nn import elu, relu, selu, sigmoid, softmax, softplus, softsign, swish, tanh

__all__ = ["elu", "get", "linear", "relu", "selu", "sigmoid", "softmax", "softplus", "softsign", "swish", "tanh"]


def linear(x: tf.Tensor) -> tf.Tensor:
    """`x` itself."""
    return x


def get(identifier: Any) -> Any:
    """An activation from its name, a function or `None`."""
    return linear if identifier is None else look_up(identifier, globals(), "activation")
