"""Initialisers: functions from a shape and a dtype to a variable's first value."""

import math
from typing import Any, Self

import numpy as np

from graphdiff.graph import DType, Tensor, TensorShape, as_dtype, constant, dtypes
from graphdiff.ops.arrays.fills import ones, zeros
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.linalg.diagonals import matrix_diag_part
from graphdiff.ops.linalg.matrices import eye, matrix_transpose
from graphdiff.ops.linalg.spectra import qr
from graphdiff.ops.math.logic import where_v2
from graphdiff.ops.random.sampling import random_normal, random_uniform, truncated_normal

_TRUNCATED_STDDEV = 0.87962566103423978
"""Of a standard normal distribution that is cut off at -2 and 2."""


class Initializer:
    """The base class. A subclass writes `__call__`."""

    def __call__(self, shape: Any, dtype: Any = None, partition_info: None = None) -> Tensor:
        """A tensor of this shape, and of `dtype` or else the initialiser's own. Variables are never partitioned."""
        if partition_info is not None:
            raise NotImplementedError("partition_info is not supported: variables are never partitioned")
        return self._make(shape, self.dtype if dtype is None else as_dtype(dtype))

    dtype: DType = dtypes.float32

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__")

    def get_config(self) -> dict[str, Any]:
        """The arguments from which `from_config` makes the same initialiser."""
        return {key: value.name if isinstance(value, DType) else value for key, value in vars(self).items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        """An initialiser from what `get_config` gave."""
        return cls(**config)


def _floating(dtype: Any) -> DType:
    if not as_dtype(dtype).is_floating:
        raise ValueError(f"this initialiser needs a floating dtype, not {as_dtype(dtype).name}")
    return as_dtype(dtype)


def _extents(shape: Any) -> list[Any]:
    return TensorShape(shape).as_list()


class Zeros(Initializer):
    """Zeros."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return zeros(shape, dtype)


class Ones(Initializer):
    """Ones."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return ones(shape, dtype)


class Constant(Initializer):
    """A number, list or array, which fills the shape as in `tf.constant`."""

    def __init__(self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False) -> None:
        if not (np.isscalar(value) or isinstance(value, list | tuple | np.ndarray)):
            raise TypeError(f"constant_initializer takes a number, a list or an array, not {value!r}")
        self.value, self.dtype, self.verify_shape = value, as_dtype(dtype), verify_shape

    def __call__(
        self, shape: Any, dtype: Any = None, partition_info: None = None, verify_shape: bool | None = None
    ) -> Tensor:
        """The value in this shape, and in `dtype` or else the initialiser's own."""
        if verify_shape is None:
            return super().__call__(shape, dtype, partition_info)
        return Constant(self.value, self.dtype, verify_shape)(shape, dtype, partition_info)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return constant(self.value, dtype, shape, verify_shape=self.verify_shape)


class RandomUniform(Initializer):
    """Uniform values from `minval` up to `maxval`."""

    def __init__(
        self, minval: Any = 0.0, maxval: Any = None, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        self.minval, self.maxval, self.seed, self.dtype = minval, maxval, seed, as_dtype(dtype)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return random_uniform(shape, self.minval, self.maxval, dtype, self.seed)


class _Normal(Initializer):
    def __init__(
        self, mean: Any = 0.0, stddev: Any = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        self.mean, self.stddev, self.seed, self.dtype = mean, stddev, seed, _floating(dtype)


class RandomNormal(_Normal):
    """Normal values."""

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return random_normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(_Normal):
    """Normal values that lie within two standard deviations of the mean."""

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        return truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class UniformUnitScaling(Initializer):
    """Uniform values with a standard deviation of `factor` over the root of the number of inputs."""

    def __init__(self, factor: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        self.factor, self.seed, self.dtype = factor, seed, _floating(dtype)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        limit = math.sqrt(3 / max(1, math.prod(_extents(shape)[:-1]))) * self.factor
        return random_uniform(shape, -limit, limit, dtype, self.seed)


class VarianceScaling(Initializer):
    """Values whose variance is `scale` over the number of inputs of a unit, of its outputs, or the mean of the two.

    `mode` is "fan_in", "fan_out" or "fan_avg". `distribution` is "uniform", "untruncated_normal" or
    "truncated_normal", which "normal" also means.
    """

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        if scale <= 0:
            raise ValueError(f"scale must be positive, not {scale}")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"mode must be 'fan_in', 'fan_out' or 'fan_avg', not {mode!r}")
        if distribution.lower() not in ("normal", "uniform", "truncated_normal", "untruncated_normal"):
            allowed = "'uniform', 'truncated_normal' or 'untruncated_normal'"
            raise ValueError(f"distribution must be {allowed}, not {distribution!r}")
        self.scale, self.mode, self.distribution = scale, mode, distribution.lower()
        self.seed, self.dtype = seed, _floating(dtype)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        extents = _extents(shape) or [1]
        *window, inputs, outputs = extents * 2 if len(extents) == 1 else extents
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        stddev = math.sqrt(self.scale / max(1, fan * math.prod(window)))
        if self.distribution == "uniform":
            return random_uniform(shape, -math.sqrt(3) * stddev, math.sqrt(3) * stddev, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random_normal(shape, 0.0, stddev, dtype, self.seed)
        return truncated_normal(shape, 0.0, stddev / _TRUNCATED_STDDEV, dtype, self.seed)


class _Glorot(VarianceScaling):
    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", self.distribution, seed, dtype)

    def get_config(self) -> dict[str, Any]:
        """The arguments from which `from_config` makes the same initialiser."""
        return {"seed": self.seed, "dtype": self.dtype.name}


class GlorotUniform(_Glorot):
    """Uniform values with a variance of 2 / (inputs + outputs). It is the default of `get_variable`."""

    distribution = "uniform"


class GlorotNormal(_Glorot):
    """Truncated normal values with a variance of 2 / (inputs + outputs)."""

    distribution = "truncated_normal"


def he_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal values with a variance of 2 / inputs."""
    return VarianceScaling(2.0, "fan_in", "truncated_normal", seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform values with a variance of 2 / inputs."""
    return VarianceScaling(2.0, "fan_in", "uniform", seed)


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal values with a variance of 1 / inputs."""
    return VarianceScaling(1.0, "fan_in", "truncated_normal", seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform values with a variance of 1 / inputs."""
    return VarianceScaling(1.0, "fan_in", "uniform", seed)


class Orthogonal(Initializer):
    """`gain` times a random matrix with orthonormal rows or columns. All axes but the last count as its rows."""

    def __init__(self, gain: Any = 1.0, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        self.gain, self.seed, self.dtype = gain, seed, _floating(dtype)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        extents = _extents(shape)
        if len(extents) < 2:
            raise ValueError(f"an orthogonal initialiser needs at least two axes, not shape {extents}")
        rows, columns = math.prod(extents[:-1]), extents[-1]
        q, r = qr(random_normal([max(rows, columns), min(rows, columns)], dtype=dtype, seed=self.seed))
        # Without this, the factorisation's choice of signs would bias the draw.
        q = where_v2(matrix_diag_part(r) < 0, -q, q)
        return self.gain * reshape(matrix_transpose(q) if rows < columns else q, extents)


class Identity(Initializer):
    """`gain` times the identity matrix, which need not be square."""

    def __init__(self, gain: Any = 1.0, dtype: Any = dtypes.float32) -> None:
        self.gain, self.dtype = gain, _floating(dtype)

    def _make(self, shape: Any, dtype: DType) -> Tensor:
        extents = _extents(shape)
        if len(extents) != 2:
            raise ValueError(f"an identity initialiser needs two axes, not shape {extents}")
        return self.gain * eye(extents[0], extents[1], dtype=dtype)
