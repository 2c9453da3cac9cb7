"""Averages over many runs: `tf.metrics`.

Each function gives the value so far, and an update that takes in one batch and gives the new value. The sums are local
variables, so `tf.local_variables_initializer` starts them afresh.
"""

from typing import Any

import graphdiff as tf
from graphdiff.graph import convert_matching

__all__ = ["accuracy", "mean", "mean_absolute_error", "mean_squared_error", "root_mean_squared_error"]

Metric = tuple[tf.Tensor, tf.Tensor]


def _running_mean(values: Any, weights: Any, scope: str) -> Metric:
    with tf.variable_scope(None, scope, [values, weights]):
        values = tf.to_float(values)
        weights = tf.to_float(1 if weights is None else weights)
        if values.ndim and weights.ndim:
            weights = weights[..., None] if weights.ndim == values.ndim - 1 else _without_unit_axis(weights, values)
        weights = tf.broadcast_to(weights, tf.shape(values))
        collections = [tf.GraphKeys.LOCAL_VARIABLES, tf.GraphKeys.METRIC_VARIABLES]
        total, count = (tf.Variable(lambda: 0.0, False, collections, name=name) for name in ("total", "count"))
        sums = tf.assign_add(total, tf.reduce_sum(values * weights)), tf.assign_add(count, tf.reduce_sum(weights))
        return tf.div_no_nan(total, count, "value"), tf.div_no_nan(*sums, "update_op")


def _without_unit_axis(x: tf.Tensor, other: tf.Tensor) -> tf.Tensor:
    """A column meets a vector element by element, and is not broadcast against it."""
    is_column = other.ndim is not None and x.ndim == other.ndim + 1 and x.shape[-1:].is_compatible_with([1])
    return tf.squeeze(x, [-1]) if is_column else x


def _paired(labels: Any, predictions: Any) -> tuple[tf.Tensor, tf.Tensor]:
    predictions, labels = convert_matching(predictions, labels)
    labels, predictions = _without_unit_axis(labels, predictions), _without_unit_axis(predictions, labels)
    labels.shape.assert_is_compatible_with(predictions.shape)
    return labels, predictions


def _collected(metric: Metric, metrics_collections: Any, updates_collections: Any) -> Metric:
    tf.add_to_collections(metrics_collections or (), metric[0])
    tf.add_to_collections(updates_collections or (), metric[1])
    return metric


def mean(
    values: Any,
    weights: Any = None,
    metrics_collections: Any = None,
    updates_collections: Any = None,
    name: str | None = None,
) -> Metric:
    """The weighted mean of all the values."""
    return _collected(_running_mean(values, weights, name or "mean"), metrics_collections, updates_collections)


def _comparison(default_name: str, doc: str, measure: Any, finish: Any = lambda x: x) -> Any:
    def metric(
        labels: Any,
        predictions: Any,
        weights: Any = None,
        metrics_collections: Any = None,
        updates_collections: Any = None,
        name: str | None = None,
    ) -> Metric:
        value, update = _running_mean(measure(*_paired(labels, predictions)), weights, name or default_name)
        return _collected((finish(value), finish(update)), metrics_collections, updates_collections)

    metric.__name__, metric.__doc__ = default_name, doc
    return metric


def _are_equal(labels: tf.Tensor, predictions: tf.Tensor) -> tf.Tensor:
    return tf.equal(labels, tf.cast(predictions, labels.dtype))


accuracy = _comparison("accuracy", "The share of the predictions that equal their labels.", _are_equal)
mean_absolute_error = _comparison("mean_absolute_error", "The mean absolute error.", lambda a, b: abs(a - b))
mean_squared_error = _comparison("mean_squared_error", "The mean squared error.", tf.squared_difference)
root_mean_squared_error = _comparison(
    "root_mean_squared_error", "The root of the mean squared error.", tf.squared_difference, tf.sqrt
)
