"""`tf.contrib.metrics`."""

from typing import Any

import graphdiff as tf

__all__ = ["accuracy"]


def accuracy(predictions: Any, labels: Any, weights: Any = None, name: str | None = None) -> tf.Tensor:
    """The weighted share of integer or boolean predictions that equal their labels."""
    with tf.name_scope(name, "accuracy", [predictions, labels]):
        labels = tf.convert_to_tensor(labels)
        if not (labels.dtype.is_integer or labels.dtype.is_bool):
            raise ValueError(f"accuracy takes integer or boolean labels, not {labels.dtype.name}")
        right = tf.to_float(tf.equal(predictions, labels))
        if weights is None:
            return tf.reduce_mean(right)
        return tf.reduce_sum(right * weights) / tf.reduce_sum(tf.ones_like(right) * weights)
