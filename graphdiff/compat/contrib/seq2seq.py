"""The loss of language models: `tf.contrib.seq2seq`."""

from typing import Any

import graphdiff as tf

__all__ = ["sequence_loss"]


def sequence_loss(
    logits: Any,
    targets: Any,
    weights: Any,
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    *,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """The weighted cross entropy of `[batch, time, classes]` logits. An average divides by the sum of its weights."""
    with tf.name_scope(name, "sequence_loss", [logits, targets, weights]):
        logits = tf.ensure_shape(logits, [None] * 3)
        loss = softmax_loss_function or tf.nn.sparse_softmax_cross_entropy_with_logits
        losses = loss(labels=tf.reshape(targets, [-1]), logits=tf.reshape(logits, [-1, tf.shape(logits)[2]]))
        weights = tf.convert_to_tensor(weights, losses.dtype)
        weighted = tf.reshape(losses, tf.shape(logits)[:2]) * weights
        axes = [axis for axis, averaged in enumerate([average_across_batch, average_across_timesteps]) if averaged]
        return tf.div_no_nan(tf.reduce_sum(weighted, axes), tf.reduce_sum(weights, axes)) if axes else weighted
