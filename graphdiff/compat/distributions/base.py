"""What all distributions share."""

from collections.abc import Callable
from typing import Any, Self

import graphdiff as tf


class Distribution:
    """A batch of distributions. A sample has the shape `sample_shape + batch_shape + event_shape`.

    `validate_args` checks the parameters in each run. `allow_nan_stats` changes nothing: every statistic here exists.
    """

    def __init__(self, dtype: Any, batch: tf.Tensor, name: str, event_shape: Any = ()) -> None:
        """`batch` is any tensor with an element for each distribution."""
        self.dtype, self.name, self._batch = tf.as_dtype(dtype), name, batch
        self.batch_shape, self.event_shape = batch.shape, tf.TensorShape(event_shape)

    def batch_shape_tensor(self) -> tf.Tensor:
        """`batch_shape`, as it is in a run."""
        return tf.shape(self._batch)

    def sample(self, sample_shape: Any = (), seed: int | None = None, name: str = "sample") -> tf.Tensor:
        """Random values. Those of a continuous distribution are differentiable in its parameters."""
        with tf.name_scope(f"{self.name}/{name}", values=[self._batch]):
            leading = tf.reshape(tf.convert_to_tensor(sample_shape, preferred_dtype=tf.int32), [-1])
            return self._sample(tf.to_int32(leading), seed)

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        raise NotImplementedError(f"{self.name} does not define sample")

    def _with_batch(self, leading: tf.Tensor) -> tf.Tensor:
        return tf.concat([leading, self.batch_shape_tensor()], 0)

    def _for_each(self, statistic: tf.Tensor) -> tf.Tensor:
        return statistic * tf.ones_like(self._batch, statistic.dtype)

    def log_prob(self, value: Any, name: str = "log_prob") -> tf.Tensor:
        """The logarithm of the density, or of the probability."""
        with tf.name_scope(f"{self.name}/{name}", values=[self._batch]):
            return self._log_prob(tf.convert_to_tensor(value, preferred_dtype=self.dtype))

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError(f"{self.name} does not define log_prob")

    def prob(self, value: Any, name: str = "prob") -> tf.Tensor:
        """The density, or the probability."""
        return tf.exp(self.log_prob(value), name)

    def mean(self) -> tf.Tensor:
        """The expected value."""
        raise NotImplementedError(f"{self.name} does not define mean")

    def mode(self) -> tf.Tensor:
        """The likeliest value."""
        raise NotImplementedError(f"{self.name} does not define mode")

    def variance(self) -> tf.Tensor:
        """The variance of each element."""
        raise NotImplementedError(f"{self.name} does not define variance")

    def stddev(self) -> tf.Tensor:
        """The standard deviation of each element."""
        return tf.sqrt(self.variance())

    def entropy(self) -> tf.Tensor:
        """The entropy, in nats."""
        raise NotImplementedError(f"{self.name} does not define entropy")

    def kl_divergence(self, other: "Distribution", name: str = "kl_divergence") -> tf.Tensor:
        """The Kullback-Leibler divergence from a distribution of the same class."""
        if not isinstance(other, type(self)):
            raise NotImplementedError(f"there is no KL divergence of {self.name} from {other.name}")
        with tf.name_scope(name, values=[self._batch]):
            return self._kl_divergence(other)

    def _kl_divergence(self, other: Self) -> tf.Tensor:
        raise NotImplementedError(f"{self.name} does not define kl_divergence")

    def cross_entropy(self, other: "Distribution") -> tf.Tensor:
        """The entropy, plus the divergence from `other`."""
        return self.entropy() + self.kl_divergence(other)


def kl_divergence(
    distribution_a: Distribution, distribution_b: Distribution, allow_nan_stats: bool = True, name: str | None = None
) -> tf.Tensor:
    """`distribution_a.kl_divergence(distribution_b)`. Without `allow_nan_stats`, a NaN fails the run."""
    divergence = distribution_a.kl_divergence(distribution_b, name or "KullbackLeibler")
    return checked(divergence, not allow_nan_stats, lambda x: ~tf.is_nan(x), "a KL divergence is NaN")


def checked(x: tf.Tensor, validate: bool, holds: Callable[[tf.Tensor], tf.Tensor], message: str) -> tf.Tensor:
    """`x`, which with `validate` fails the run unless `holds` is true for all of it."""
    if not validate:
        return x
    with tf.control_dependencies([tf.Assert(tf.reduce_all(holds(x)), [message])]):
        return tf.identity(x)
