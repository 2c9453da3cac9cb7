"""Layers that own their variables, whatever the variable scope: `tf.keras.layers`."""

from graphdiff.compat.layers.base import Layer
from graphdiff.compat.layers.core import KerasDense

__all__ = ["Dense", "Layer"]


class Dense(KerasDense):
    """`activation(inputs @ kernel + bias)`, along the last axis."""


class Model(Layer):
    """A layer made of layers, to subclass. It has no `compile` or `fit`: train it with `tf.train`."""

    def __init__(self, name: str | None = None, trainable: bool = True, dtype: str | None = None) -> None:
        super().__init__(trainable, name, dtype)
