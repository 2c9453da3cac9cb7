"""Distributions of one real number."""

import math
from typing import Any, Self

import graphdiff as tf
from graphdiff.compat.distributions.base import Distribution, checked
from graphdiff.graph import convert_matching

LOG_ROOT_TWO_PI = 0.5 * math.log(2 * math.pi)


class _LocationAndScale(Distribution):
    def __init__(
        self, loc: Any, scale: Any, validate_args: bool = False, allow_nan_stats: bool = True, name: str | None = None
    ) -> None:
        self.loc, scale = convert_matching(loc, scale)
        self.scale = checked(scale, validate_args, lambda x: x > 0, "scale must be positive")
        super().__init__(self.loc.dtype, self.loc + self.scale, name or type(self).__name__)

    def _standardised(self, value: Any) -> tf.Tensor:
        return (value - self.loc) / self.scale

    def mean(self) -> tf.Tensor:
        return self._for_each(self.loc)

    def mode(self) -> tf.Tensor:
        return self.mean()

    def variance(self) -> tf.Tensor:
        return tf.square(self.stddev())


class Normal(_LocationAndScale):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        return tf.random_normal(self._with_batch(leading), self.loc, self.scale, self.dtype, seed)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return -0.5 * tf.square(self._standardised(value)) - (LOG_ROOT_TWO_PI + tf.log(self.scale))

    def cdf(self, value: Any) -> tf.Tensor:
        """The probability of a sample up to `value`."""
        return 0.5 * tf.erfc(-math.sqrt(0.5) * self._standardised(value))

    def quantile(self, value: Any) -> tf.Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * tf.math.ndtri(tf.convert_to_tensor(value, self.dtype))

    def stddev(self) -> tf.Tensor:
        return self._for_each(self.scale)

    def entropy(self) -> tf.Tensor:
        return 0.5 + LOG_ROOT_TWO_PI + tf.log(self.stddev())

    def _kl_divergence(self, other: Self) -> tf.Tensor:
        log_ratio = 2 * (tf.log(self.scale) - tf.log(other.scale))
        return 0.5 * (tf.square(other._standardised(self.loc)) + tf.expm1(log_ratio) - log_ratio)


class Laplace(_LocationAndScale):
    """The distribution whose density falls as `exp(-abs(x - loc) / scale)`."""

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        # The difference of two exponential values. Unlike the inverse of the cdf, it is never infinite.
        pair = tf.log1p(-tf.random_uniform(tf.concat([[2], self._with_batch(leading)], 0), dtype=self.dtype, seed=seed))
        return self.loc + self.scale * (pair[0] - pair[1])

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        return -abs(self._standardised(value)) - tf.log(2 * self.scale)

    def cdf(self, value: Any) -> tf.Tensor:
        """The probability of a sample up to `value`."""
        z = self._standardised(value)
        return 0.5 - 0.5 * tf.sign(z) * tf.expm1(-abs(z))

    def stddev(self) -> tf.Tensor:
        return self._for_each(math.sqrt(2) * self.scale)

    def entropy(self) -> tf.Tensor:
        return self._for_each(1 + tf.log(2 * self.scale))


class Uniform(Distribution):
    """The uniform distribution from `low` up to `high`."""

    def __init__(
        self,
        low: Any = 0.0,
        high: Any = 1.0,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Uniform",
    ) -> None:
        self.low, high = convert_matching(low, high)
        self.high = checked(high, validate_args, lambda x: x > self.low, "low must be less than high")
        self._width = self.high - self.low
        super().__init__(self.low.dtype, self._width, name)

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        return tf.random_uniform(self._with_batch(leading), self.low, self.high, self.dtype, seed)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        inside = tf.where_v2(tf.is_nan(value), value, -tf.log(self._width))
        return tf.where_v2((value < self.low) | (value >= self.high), tf.constant(-math.inf, self.dtype), inside)

    def cdf(self, value: Any) -> tf.Tensor:
        """The probability of a sample up to `value`."""
        return tf.clip_by_value((value - self.low) / self._width, 0, 1)

    def mean(self) -> tf.Tensor:
        return (self.low + self.high) / 2

    def variance(self) -> tf.Tensor:
        return tf.square(self._width) / 12

    def entropy(self) -> tf.Tensor:
        return tf.log(self._width)
