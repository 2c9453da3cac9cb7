"""Layers that only apply a function."""

from collections.abc import Callable
from typing import Any

import graphdiff as tf
from graphdiff.compat.keras import activations
from graphdiff.compat.keras.layers.base import Layer


class Lambda(Layer):
    """`function(inputs, **arguments)`."""

    def __init__(self, function: Callable[..., Any], *, arguments: dict[str, Any] | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.function, self.arguments = function, arguments or {}

    def call(self, inputs: Any) -> Any:
        return self.function(inputs, **self.arguments)


class Activation(Lambda):
    """An activation, given as a function or by name."""

    def __init__(self, activation: Any, **kwargs: Any) -> None:
        super().__init__(activations.get(activation), **kwargs)


class ReLU(Lambda):
    """`keras.activations.relu`."""

    def __init__(
        self, max_value: float | None = None, negative_slope: float = 0.0, threshold: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(lambda x: activations.relu(x, negative_slope, max_value, threshold), **kwargs)


class LeakyReLU(Lambda):
    """`x` above 0, and `alpha * x` below."""

    def __init__(self, alpha: float = 0.3, **kwargs: Any) -> None:
        super().__init__(lambda x: tf.nn.leaky_relu(x, alpha), **kwargs)


class Concatenate(Lambda):
    """Joins a list of tensors along `axis`."""

    def __init__(self, axis: int = -1, **kwargs: Any) -> None:
        super().__init__(lambda parts: tf.concat(parts, axis), **kwargs)
