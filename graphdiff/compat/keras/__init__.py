"""The few pieces of Keras that graph programs use: `tf.keras`."""

from graphdiff.compat.keras import activations, backend, initializers, layers, losses, regularizers
from graphdiff.compat.keras.layers import Model

__all__ = ["Model", "activations", "backend", "initializers", "layers", "losses", "regularizers"]
