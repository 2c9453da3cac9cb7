import numpy as np
import pytest
from scipy.special import expit, log_softmax

import graphdiff as tf
from graphdiff.losses import Reduction
from tests.support.derivatives import uniform

X, LABELS, WEIGHTS = uniform((3, 4), -3, 3), np.eye(4)[[2, 0, 2]], np.array([[2.0], [0.0], [0.5]])


def assert_all_close(session, pairs, feeds=None):
    for value, (_, expected) in zip(session.run([loss for loss, _ in pairs], feeds), pairs, strict=True):
        np.testing.assert_allclose(value, expected, rtol=1e-5, atol=1e-6)


def test_each_loss_is_its_formula(session):
    error, p, smoothed = abs(X - LABELS), expit(X), 0.8 * LABELS + 0.1
    each = {"reduction": Reduction.NONE}
    pairs = [
        (tf.losses.absolute_difference(LABELS, X, **each), error),
        (tf.losses.mean_squared_error(LABELS, X, **each), error**2),
        (tf.losses.huber_loss(LABELS, X, delta=2, **each), np.where(error < 2, error**2 / 2, 2 * error - 2)),
        (tf.losses.hinge_loss(LABELS, X, **each), np.maximum(1 - np.where(LABELS, X, -X), 0)),
        (tf.losses.log_loss(LABELS, p, **each), -np.log(np.where(LABELS, p, 1 - p))),
        (
            tf.losses.sigmoid_cross_entropy(LABELS, X, label_smoothing=0.2, **each),
            -smoothed * np.log(p) - (1 - smoothed) * np.log(1 - p),
        ),
        (
            tf.losses.softmax_cross_entropy(LABELS, X, label_smoothing=0.2, **each),
            -((0.8 * LABELS + 0.05) * log_softmax(X, 1)).sum(1),
        ),
    ]
    assert_all_close(session, pairs)


@pytest.mark.parametrize(("weights", "divisors"), [(WEIGHTS, [1, 10, 12, 8]), (0.5, [1, 6, 12, 12]), (0.0, [1] * 4)])
def test_reductions_divide_by_what_they_name(session, weights, divisors):
    x = tf.placeholder(tf.float32, [None, 4])
    reductions = Reduction.SUM, Reduction.MEAN, Reduction.SUM_OVER_BATCH_SIZE, Reduction.SUM_BY_NONZERO_WEIGHTS
    losses = [tf.losses.compute_weighted_loss(x, weights, reduction=reduction) for reduction in reductions]
    assert_all_close(session, list(zip(losses, np.sum(X * weights) / divisors, strict=True)), {x: X})


def test_an_empty_batch_has_no_loss(session):
    assert session.run(tf.losses.mean_squared_error(np.zeros((0, 4)), np.zeros((0, 4)))) == 0


@pytest.mark.parametrize("known", [True, False])
def test_classes_and_weights_may_be_columns(session, known):
    values = np.array([[2], [0], [2]]), X, WEIGHTS
    feeds = {tf.placeholder(v.dtype, v.shape if known else None): v for v in values}
    expected = -(LABELS * log_softmax(X, 1) * WEIGHTS).sum() / 2
    assert_all_close(session, [(tf.losses.sparse_softmax_cross_entropy(*feeds), expected)], feeds)


def test_weights_of_a_lower_rank_are_refused_in_the_run_too(session):
    weights = tf.placeholder(tf.float32)
    loss = tf.losses.compute_weighted_loss(np.float32([[1, 2], [3, 4]]), weights)
    assert [session.run(loss, {weights: value}) for value in (2, [[1], [0]])] == [5, 1.5]
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be a scalar or have the rank"):
        session.run(loss, {weights: [1, 0]})


def test_losses_are_collected_by_scope(session):
    first = tf.losses.compute_weighted_loss([1.0, 3.0], scope="first")
    tf.losses.compute_weighted_loss(100.0, loss_collection=None)
    tf.losses.add_loss(tf.constant(10.0))
    none = tf.losses.get_regularization_loss()
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, tf.constant(0.5))
    assert tf.losses.get_losses("first") == [first]
    totals = [none, tf.losses.get_regularization_loss(), tf.losses.get_total_loss(), tf.losses.get_total_loss(False)]
    assert session.run(totals) == [0, 0.5, 12.5, 12]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"labels": None}, "None"),
        ({"labels": LABELS[:, :1]}, "do not fit"),
        ({"weights": np.ones(4)}, "must be a scalar or have the rank"),
        ({"weights": np.ones((2, 4))}, "cannot be broadcast"),
        ({"reduction": "mean"}, "reduction must be one of"),
    ],
)
def test_bad_arguments(arguments, words):
    with pytest.raises(ValueError, match=words):
        tf.losses.mean_squared_error(**{"labels": LABELS, "predictions": X} | arguments)
