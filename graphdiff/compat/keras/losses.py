"""Losses as objects that are called with `(y_true, y_pred)`: `tf.keras.losses`."""

from typing import Any

import graphdiff as tf
from graphdiff.compat.keras.backend import epsilon

__all__ = ["BinaryCrossentropy", "CategoricalCrossentropy", "Loss", "MeanAbsoluteError", "MeanAbsolutePercentageError"]
__all__ += ["MeanSquaredError", "mae", "mean_absolute_error", "mean_squared_error", "mse"]

_REDUCTIONS = {"auto": tf.reduce_mean, "sum_over_batch_size": tf.reduce_mean, "sum": tf.reduce_sum, "none": tf.identity}


class Loss:
    """A subclass's `call` gives the loss of each sample. They are weighted, and averaged unless `reduction` differs."""

    def __init__(self, reduction: str = "auto", name: str | None = None) -> None:
        if reduction not in _REDUCTIONS:
            raise ValueError(f"reduction must be one of {', '.join(_REDUCTIONS)}, not {reduction!r}")
        self.reduction, self.name = reduction, name

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        """The loss of each sample."""
        raise NotImplementedError(f"{type(self).__name__} does not define call")

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> tf.Tensor:
        with tf.name_scope(self.name, type(self).__name__, [y_pred, y_true]):
            y_pred = tf.convert_to_tensor(y_pred)
            y_true = tf.cast(y_true, y_pred.dtype)
            losses = self.call(_without_unit_axis(y_true, y_pred), _without_unit_axis(y_pred, y_true))
            if sample_weight is not None:
                weights = _without_unit_axis(tf.cast(sample_weight, losses.dtype), losses)
                losses *= weights[..., None] if _is_one_deeper(losses, weights) else weights
            return _REDUCTIONS[self.reduction](losses)


def _is_one_deeper(x: tf.Tensor, other: tf.Tensor) -> bool:
    return other.ndim is not None and x.ndim == other.ndim + 1


def _without_unit_axis(x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """A column meets a vector element by element, and is not broadcast against it."""
    return tf.squeeze(x, [-1]) if _is_one_deeper(x, other) and x.shape.as_list()[-1] == 1 else x


def mean_squared_error(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean of `(y_true - y_pred)**2` along the last axis."""
    y_pred = tf.convert_to_tensor(y_pred)
    return tf.reduce_mean(tf.squared_difference(tf.cast(y_true, y_pred.dtype), y_pred), -1)


def mean_absolute_error(y_true: Any, y_pred: Any) -> tf.Tensor:
    """The mean of `abs(y_true - y_pred)` along the last axis."""
    y_pred = tf.convert_to_tensor(y_pred)
    return tf.reduce_mean(abs(tf.cast(y_true, y_pred.dtype) - y_pred), -1)


mse, mae = mean_squared_error, mean_absolute_error


class MeanSquaredError(Loss):
    """The mean of `(y_true - y_pred)**2`."""

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return mean_squared_error(y_true, y_pred)


class MeanAbsoluteError(Loss):
    """The mean of `abs(y_true - y_pred)`."""

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return mean_absolute_error(y_true, y_pred)


class MeanAbsolutePercentageError(Loss):
    """The mean of `100 * abs((y_true - y_pred) / y_true)`."""

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        return 100 * tf.reduce_mean(abs((y_true - y_pred) / tf.maximum(abs(y_true), epsilon())), -1)


class BinaryCrossentropy(Loss):
    """The mean cross entropy of independent labels and of probabilities, or of logits."""

    def __init__(self, from_logits: bool = False, label_smoothing: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.from_logits, self.label_smoothing = from_logits, label_smoothing

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        y_true = y_true * (1 - self.label_smoothing) + self.label_smoothing / 2
        if self.from_logits or y_pred.op.type == "Sigmoid":
            logits = y_pred if self.from_logits else y_pred.op.inputs[0]
            return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=y_true, logits=logits), -1)
        yes = tf.clip_by_value(y_pred, epsilon(), 1 - epsilon())
        return -tf.reduce_mean(y_true * tf.log(yes + epsilon()) + (1 - y_true) * tf.log(1 - yes + epsilon()), -1)


class CategoricalCrossentropy(Loss):
    """The cross entropy of one-hot labels and of probabilities, or of logits."""

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str = "auto",
        name: str | None = None,
    ) -> None:
        super().__init__(reduction, name)
        self.from_logits, self.label_smoothing, self.axis = from_logits, label_smoothing, axis

    def call(self, y_true: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
        if self.label_smoothing:
            classes = tf.cast(tf.shape(y_true)[self.axis], y_true.dtype)
            y_true = y_true * (1 - self.label_smoothing) + self.label_smoothing / classes
        if self.from_logits or y_pred.op.type == "Softmax":
            logits = y_pred if self.from_logits else y_pred.op.inputs[0]
            return tf.nn.softmax_cross_entropy_with_logits_v2(y_true, logits, axis=self.axis)
        shares = y_pred / tf.reduce_sum(y_pred, self.axis, keepdims=True)
        return -tf.reduce_sum(y_true * tf.log(tf.clip_by_value(shares, epsilon(), 1 - epsilon())), self.axis)
