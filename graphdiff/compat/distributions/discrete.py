"""Distributions over classes."""

from typing import Any, Self

import graphdiff as tf
from graphdiff.compat.distributions.base import Distribution, checked


def _require_one(logits: Any, probs: Any) -> None:
    if (logits is None) == (probs is None):
        raise ValueError("give either logits or probs, and not both")


def _expected(probs: tf.Tensor, values: tf.Tensor) -> tf.Tensor:
    """`probs * values`, where a class that never comes adds nothing, even with an infinite value."""
    return probs * tf.where_v2(probs > 0, values, 0)


class Bernoulli(Distribution):
    """1 with the probability `probs`, or `sigmoid(logits)`, and otherwise 0."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Bernoulli",
    ) -> None:
        _require_one(logits, probs)
        if probs is None:
            self.logits = tf.convert_to_tensor(logits)
            self.probs = tf.sigmoid(self.logits)
        else:
            probs = tf.convert_to_tensor(probs)
            self.probs = checked(probs, validate_args, lambda p: (p >= 0) & (p <= 1), "probs must be in [0, 1]")
            self.logits = tf.log(self.probs) - tf.log1p(-self.probs)
        self._log_yes, self._log_no = tf.log_sigmoid(self.logits), tf.log_sigmoid(-self.logits)
        super().__init__(dtype, self.probs, name)

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        drawn = tf.random_uniform(self._with_batch(leading), dtype=self.probs.dtype, seed=seed)
        return tf.cast(drawn < self.probs, self.dtype)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        # As in TensorFlow, a value between 0 and 1 mixes the two cases: programs pass the grey levels of pixels.
        yes = tf.cast(value, self.probs.dtype)
        return tf.math.multiply_no_nan(self._log_yes, yes) + tf.math.multiply_no_nan(self._log_no, 1 - yes)

    def mean(self) -> tf.Tensor:
        return tf.identity(self.probs)

    def mode(self) -> tf.Tensor:
        return tf.cast(self.probs > 0.5, self.dtype)

    def variance(self) -> tf.Tensor:
        return self.probs * (1 - self.probs)

    def entropy(self) -> tf.Tensor:
        return -_expected(self.probs, self._log_yes) - _expected(tf.sigmoid(-self.logits), self._log_no)

    def _kl_divergence(self, other: Self) -> tf.Tensor:
        yes = _expected(self.probs, self._log_yes - other._log_yes)
        return yes + _expected(tf.sigmoid(-self.logits), self._log_no - other._log_no)


class Categorical(Distribution):
    """A class's index, with the probabilities `probs`, or `softmax(logits)`, along the last axis."""

    def __init__(
        self,
        logits: Any = None,
        probs: Any = None,
        dtype: Any = tf.int32,
        validate_args: bool = False,
        allow_nan_stats: bool = True,
        name: str = "Categorical",
    ) -> None:
        _require_one(logits, probs)
        if probs is None:
            self.logits = tf.convert_to_tensor(logits)
            self.probs = tf.nn.softmax(self.logits)
        else:
            probs = checked(tf.convert_to_tensor(probs), validate_args, lambda p: p >= 0, "probs must not be negative")
            self.probs = checked(probs, validate_args, _sums_to_one, "probs must sum to 1")
            self.logits = tf.log(self.probs)
        self.event_size = tf.shape(self.logits)[-1]
        self._log_probs = tf.nn.log_softmax(self.logits)
        super().__init__(dtype, self.logits[..., 0], name)

    def _sample(self, leading: tf.Tensor, seed: int | None) -> tf.Tensor:
        rows = tf.reshape(self.logits, [-1, self.event_size])
        drawn = tf.transpose(tf.multinomial(rows, tf.reduce_prod(leading), seed))
        return tf.cast(tf.reshape(drawn, self._with_batch(leading)), self.dtype)

    def _log_prob(self, value: tf.Tensor) -> tf.Tensor:
        classes = tf.to_int32(value) + tf.zeros_like(self._batch, tf.int32)
        logits = self.logits + tf.zeros_like(classes, self.logits.dtype)[..., None]
        return -tf.nn.sparse_softmax_cross_entropy_with_logits(labels=classes, logits=logits)

    def mode(self) -> tf.Tensor:
        return tf.cast(tf.argmax(self.logits, -1), self.dtype)

    def entropy(self) -> tf.Tensor:
        return -tf.reduce_sum(_expected(self.probs, self._log_probs), -1)

    def _kl_divergence(self, other: Self) -> tf.Tensor:
        return tf.reduce_sum(_expected(tf.exp(self._log_probs), self._log_probs - other._log_probs), -1)


def _sums_to_one(probs: tf.Tensor) -> tf.Tensor:
    return abs(tf.reduce_sum(probs, -1) - 1) < 1e-5
