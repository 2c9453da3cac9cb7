"""Losses that are weighted, reduced and added to a collection.

`weights` is a scalar, or has the rank of the losses and broadcasts to them. As in TensorFlow, every loss but the cross
entropies is worked out in float32.
"""

from typing import Any

from graphdiff.graph import (
    GraphKeys,
    Tensor,
    add_to_collection,
    constant,
    control_dependencies,
    convert_to_tensor,
    dtypes,
    get_collection,
    is_tensor,
    name_scope,
)
from graphdiff.ops.arrays.broadcasting import broadcast_like
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.shapes import rank, reshape, shape, shape_of, size, squeeze
from graphdiff.ops.effects.shape_assertions import assert_rank_in
from graphdiff.ops.math.arithmetic import absolute, add_n, div_no_nan, maximum, minimum, squared_difference
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import not_equal
from graphdiff.ops.math.powers import log
from graphdiff.ops.math.reductions import reduce_sum
from graphdiff.ops.nn.activations import relu
from graphdiff.ops.nn.cross_entropy import sigmoid_cross_entropy_with_logits, sparse_softmax_cross_entropy_with_logits
from graphdiff.ops.nn.softmax import softmax_cross_entropy_with_logits


class Reduction:
    """What the weighted losses are reduced to. A divisor of zero gives a loss of zero."""

    NONE = "none"
    """The weighted losses themselves."""
    SUM = "weighted_sum"
    MEAN = "weighted_mean"
    """Their sum over the sum of the weights."""
    SUM_OVER_BATCH_SIZE = "weighted_sum_over_batch_size"
    """Their sum over their number."""
    SUM_BY_NONZERO_WEIGHTS = SUM_OVER_NONZERO_WEIGHTS = "weighted_sum_by_nonzero_weights"
    """Their sum over the number of them whose weight is not zero."""

    @classmethod
    def all(cls) -> tuple[str, ...]:
        """Every reduction, once for each of its names."""
        return cls.NONE, cls.SUM, cls.MEAN, cls.SUM_OVER_BATCH_SIZE, *[cls.SUM_BY_NONZERO_WEIGHTS] * 2

    @classmethod
    def validate(cls, key: str) -> None:
        """Raises `ValueError` unless `key` is a reduction."""
        if key not in cls.all():
            raise ValueError(f"reduction must be one of {sorted(set(cls.all()))}, not {key!r}")


def add_loss(loss: Any, loss_collection: str | None = GraphKeys.LOSSES) -> None:
    """Adds a loss to a collection, unless that is `None`."""
    if loss_collection:
        add_to_collection(loss_collection, loss)


def get_losses(scope: str | None = None, loss_collection: str = GraphKeys.LOSSES) -> list[Tensor]:
    """The losses in a collection, or those whose names start with `scope`."""
    return get_collection(loss_collection, scope)


def get_regularization_losses(scope: str | None = None) -> list[Tensor]:
    """The regularisation losses, or those whose names start with `scope`."""
    return get_collection(GraphKeys.REGULARIZATION_LOSSES, scope)


def get_regularization_loss(scope: str | None = None, name: str = "total_regularization_loss") -> Tensor:
    """The sum of `get_regularization_losses`, or zero if there are none."""
    terms = get_regularization_losses(scope)
    return add_n(terms, name) if terms else constant(0.0)


def get_total_loss(
    add_regularization_losses: bool = True, name: str = "total_loss", scope: str | None = None
) -> Tensor:
    """The sum of the losses and the regularisation losses. Raises `ValueError` if there are none."""
    return add_n(get_losses(scope) + (get_regularization_losses(scope) if add_regularization_losses else []), name)


def _as(dtype: dtypes.DType, value: Any) -> Tensor:
    return cast(convert_to_tensor(value, preferred_dtype=dtype), dtype)


def _checked_weights(weights: Tensor, losses: Tensor) -> Tensor:
    """Weights of a lower rank would broadcast along the last axes, when a weight for each example was meant."""
    if weights.spec.rank == 0 or (weights.spec.rank is not None and weights.spec.rank == losses.spec.rank):
        return weights
    message = f"weights of shape {weights.shape} must be a scalar or have the rank of {losses.shape}."
    with control_dependencies([assert_rank_in(weights, [0, rank(losses)], message=message)]):
        return identity(weights)


def _divisor(losses: Tensor, weights: Tensor, reduction: str) -> Tensor:
    count = cast(size(losses, out_type=dtypes.int64), losses.dtype)
    if reduction == Reduction.SUM_OVER_BATCH_SIZE:
        return count
    shares = weights if reduction == Reduction.MEAN else cast(not_equal(weights, 0), losses.dtype)
    return shares * count if weights.spec.rank == 0 else reduce_sum(broadcast_like(shares, losses))


def compute_weighted_loss(
    losses: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """`losses * weights`, reduced, and added to `loss_collection`."""
    Reduction.validate(reduction)
    with name_scope(scope, "weighted_loss", [losses, weights]):
        given = convert_to_tensor(losses)
        losses = given if given.dtype is dtypes.float64 else cast(given, dtypes.float32)
        weights = _checked_weights(_as(losses.dtype, weights), losses)
        loss = losses * broadcast_like(weights, losses)
        if reduction != Reduction.NONE:
            loss = reduce_sum(loss)
        if reduction not in (Reduction.NONE, Reduction.SUM):
            loss = div_no_nan(loss, _divisor(losses, weights, reduction), "value")
        loss = cast(loss, given.dtype)
        add_loss(loss, loss_collection)
        return loss


def _pair(labels: Any, predictions: Any, dtype: dtypes.DType | None = dtypes.float32) -> tuple[Tensor, Tensor]:
    """Both in `dtype`, or else in that of the predictions. Their shapes must agree."""
    if labels is None or predictions is None:
        raise ValueError("neither the labels nor the predictions may be None")
    predictions = convert_to_tensor(predictions) if dtype is None else _as(dtype, predictions)
    labels = _as(predictions.dtype, labels)
    if not labels.shape.is_compatible_with(predictions.shape):
        raise ValueError(f"labels of shape {labels.shape} do not fit predictions of shape {predictions.shape}")
    return labels, predictions


def absolute_difference(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted loss of `|predictions - labels|`."""
    with name_scope(scope, "absolute_difference", [predictions, labels]) as scope:
        labels, predictions = _pair(labels, predictions)
        return compute_weighted_loss(absolute(predictions - labels), weights, scope, loss_collection, reduction)


def mean_squared_error(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted loss of `(predictions - labels) ** 2`."""
    with name_scope(scope, "mean_squared_error", [predictions, labels]) as scope:
        losses = squared_difference(*_pair(labels, predictions))
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def huber_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    delta: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted loss of half the squared error, which goes on as a straight line beyond an error of `delta`."""
    with name_scope(scope, "huber_loss", [predictions, labels]) as scope:
        labels, predictions = _pair(labels, predictions)
        error, delta = predictions - labels, _as(dtypes.float32, delta)
        slope = minimum(maximum(error, -delta), delta)
        return compute_weighted_loss(slope * (error - 0.5 * slope), weights, scope, loss_collection, reduction)


def log_loss(
    labels: Any,
    predictions: Any,
    weights: Any = 1.0,
    epsilon: Any = 1e-7,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted cross entropy of predicted probabilities with `labels`. `epsilon` keeps the logarithms finite."""
    with name_scope(scope, "log_loss", [predictions, labels]) as scope:
        labels, predictions = _pair(labels, predictions)
        losses = -labels * log(predictions + epsilon) - (1 - labels) * log(1 - predictions + epsilon)
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def hinge_loss(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted loss of how far the logits fall short of 1 for a label of 1, and of -1 for a label of 0."""
    with name_scope(scope, "hinge_loss", [logits, labels]) as scope:
        labels, logits = _pair(labels, logits)
        return compute_weighted_loss(relu(1 - (2 * labels - 1) * logits), weights, scope, loss_collection, reduction)


def _smoothed(labels: Tensor, smoothing: Any, classes: Any) -> Tensor:
    if not is_tensor(smoothing) and smoothing <= 0:
        return labels
    smoothing = _as(labels.dtype, smoothing)
    return labels * (1 - smoothing) + smoothing / cast(classes, labels.dtype)


def sigmoid_cross_entropy(
    multi_class_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted `nn.sigmoid_cross_entropy_with_logits`. `label_smoothing` moves the labels toward a half."""
    with name_scope(scope, "sigmoid_cross_entropy_loss", [logits, multi_class_labels]) as scope:
        labels, logits = _pair(multi_class_labels, logits, None)
        losses = sigmoid_cross_entropy_with_logits(_smoothed(labels, label_smoothing, 2), logits, "xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def softmax_cross_entropy(
    onehot_labels: Any,
    logits: Any,
    weights: Any = 1.0,
    label_smoothing: Any = 0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted `nn.softmax_cross_entropy_with_logits`. `label_smoothing` moves the labels toward equal shares."""
    with name_scope(scope, "softmax_cross_entropy_loss", [logits, onehot_labels]) as scope:
        labels, logits = _pair(onehot_labels, logits, None)
        labels = _smoothed(labels, label_smoothing, shape(labels)[-1])
        losses = softmax_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)


def sparse_softmax_cross_entropy(
    labels: Any,
    logits: Any,
    weights: Any = 1.0,
    scope: str | None = None,
    loss_collection: str | None = GraphKeys.LOSSES,
    reduction: str = Reduction.SUM_BY_NONZERO_WEIGHTS,
) -> Tensor:
    """The weighted `nn.sparse_softmax_cross_entropy_with_logits`. Labels and weights may end in an axis of extent 1."""
    if labels is None or logits is None:
        raise ValueError("neither the labels nor the logits may be None")
    with name_scope(scope, "sparse_softmax_cross_entropy_loss", [logits, labels]) as scope:
        labels, logits, weights = map(convert_to_tensor, (labels, logits, weights))
        if None in (labels.spec.rank, logits.spec.rank):
            labels = reshape(labels, shape_of(logits)[:-1])
        elif labels.spec.rank == logits.spec.rank:
            labels = squeeze(labels, [-1])
        losses = sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits, name="xentropy")
        if weights.spec.rank != 0 and None in (weights.spec.rank, losses.spec.rank):
            weights = reshape(weights, shape_of(weights)[: rank(losses)])
        elif weights.spec.rank and weights.spec.rank - 1 == losses.spec.rank:
            weights = squeeze(weights, [-1])
        return compute_weighted_loss(losses, weights, scope, loss_collection, reduction)
