"""The decoder and the loss of unrolled language models: `tf.contrib.legacy_seq2seq`."""

from collections.abc import Sequence
from typing import Any

import graphdiff as tf

__all__ = ["rnn_decoder", "sequence_loss", "sequence_loss_by_example"]


def rnn_decoder(
    decoder_inputs: Sequence[Any], initial_state: Any, cell: Any, loop_function: Any = None, scope: Any = None
) -> tuple[list[Any], Any]:
    """The outputs and the last state. `loop_function(output, step)` replaces each input after the first."""
    outputs: list[Any] = []
    state = initial_state
    with tf.variable_scope(scope or "rnn_decoder") as opened:
        for step, inputs in enumerate(decoder_inputs):
            if loop_function is not None and outputs:
                with tf.variable_scope("loop_function", reuse=True):
                    inputs = loop_function(outputs[-1], step)
            output, state = cell(inputs, state)
            outputs.append(output)
            opened.reuse_variables()
    return outputs, state


def _cross_entropy(labels: Any, logits: Any) -> tf.Tensor:
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=tf.reshape(labels, [-1]), logits=logits)


def sequence_loss_by_example(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """Each row's weighted cross entropy, from lists that have an entry for each step."""
    loss = softmax_loss_function or _cross_entropy
    with tf.name_scope(name, "sequence_loss_by_example", logits):
        total = tf.add_n([loss(labels=y, logits=x) * w for x, y, w in zip(logits, targets, weights, strict=True)])
        return total / (tf.add_n(list(weights)) + 1e-12) if average_across_timesteps else total


def sequence_loss(
    logits: Sequence[Any],
    targets: Sequence[Any],
    weights: Sequence[Any],
    average_across_timesteps: bool = True,
    average_across_batch: bool = True,
    softmax_loss_function: Any = None,
    name: str | None = None,
) -> tf.Tensor:
    """The mean or the sum of `sequence_loss_by_example`."""
    losses = sequence_loss_by_example(logits, targets, weights, average_across_timesteps, softmax_loss_function)
    return (tf.reduce_mean if average_across_batch else tf.reduce_sum)(losses, name=name)
