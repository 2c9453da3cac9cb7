"""The pieces of Keras that graph programs use: `tf.keras`."""

from graphdiff.compat.keras import activations, backend, initializers, layers, losses, models, regularizers
from graphdiff.compat.keras.models import Model, Sequential

__all__ = ["Model", "Sequential", "activations", "backend", "initializers", "layers", "losses", "models"]
__all__ += ["regularizers"]
