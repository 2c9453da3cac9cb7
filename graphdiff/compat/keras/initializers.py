"""Initialisers: `tf.keras.initializers`. They are those of `tf.initializers`, some with a smaller default spread."""

from typing import Any

from graphdiff import initializers as _core
from graphdiff.compat.keras.lookup import look_up
from graphdiff.initializers import glorot_normal, glorot_uniform, he_normal, he_uniform, lecun_normal, lecun_uniform
from graphdiff.ops.state.initializers import Constant, Identity, Initializer, Ones, Orthogonal, VarianceScaling, Zeros

__all__ = ["Constant", "Identity", "Initializer", "Ones", "Orthogonal", "RandomNormal", "RandomUniform"]
__all__ += ["TruncatedNormal", "VarianceScaling", "Zeros", "constant", "get", "glorot_normal", "glorot_uniform"]
__all__ += ["he_normal", "he_uniform", "identity", "lecun_normal", "lecun_uniform", "normal", "ones", "orthogonal"]
__all__ += ["random_normal", "random_uniform", "truncated_normal", "uniform", "zeros"]
__all__ += ["GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform", "LecunNormal", "LecunUniform"]


class RandomUniform(_core.random_uniform):
    """Uniform values."""

    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(minval, maxval, seed, dtype)


class RandomNormal(_core.random_normal):
    """Normal values."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(mean, stddev, seed, dtype)


class TruncatedNormal(_core.truncated_normal):
    """Normal values within two deviations of the mean."""

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: Any = None, dtype: Any = "float32") -> None:
        super().__init__(mean, stddev, seed, dtype)


constant, identity, ones, orthogonal, zeros = Constant, Identity, Ones, Orthogonal, Zeros
normal = random_normal = RandomNormal
uniform = random_uniform = RandomUniform
truncated_normal = TruncatedNormal
GlorotNormal, HeNormal, LecunNormal = glorot_normal, he_normal, lecun_normal
GlorotUniform, HeUniform, LecunUniform = glorot_uniform, he_uniform, lecun_uniform


def get(identifier: Any) -> Any:
    """An initialiser from its name, its class, itself or `None`."""
    found = look_up(identifier, globals(), "initializer")
    return found() if isinstance(identifier, str | type) else found
