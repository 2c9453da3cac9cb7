"""Softmax, cross entropies, normalisation, dropout and embeddings."""

import numpy as np
import pytest
from scipy.special import log_softmax

import graphdiff as tf
from tests.support.derivatives import uniform


def test_extreme_and_masked_logits_stay_finite(session):
    x = tf.placeholder(tf.float32, [None, 3])
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits([1, 2], x)
    logistic = tf.nn.sigmoid_cross_entropy_with_logits([1.0, 0.0], x[:, 1] * [1e4, -1e4])
    fetches = [tf.nn.softmax(x), loss, tf.gradients(loss, x)[0], logistic]
    values = session.run(fetches, {x: [[1e30, -1e30, 0], [-np.inf, -1, -1]]})
    expected = [[1, 0, 0], [0, 0.5, 0.5]], [2e30, np.log(2)], [[1, -1, 0], [0, 0.5, -0.5]], [1e34, 1e4]
    for value, wanted in zip(values, expected, strict=True):
        np.testing.assert_allclose(value, wanted, rtol=1e-6)


def test_labels_may_group_their_rows_differently_or_be_shared(session):
    logits, labels = uniform((6, 4)), np.eye(4)[[0, 3, 1, 1, 2, 0]]
    expected = -(labels * log_softmax(logits, 1)).sum(1)
    entropy = tf.nn.softmax_cross_entropy_with_logits
    cube = logits.reshape(2, 3, 4)
    fed, cubic = tf.placeholder(tf.float64), labels.reshape(2, 3, 4)
    fetches = [entropy(cubic, logits), entropy(fed, logits), entropy(labels, cube), entropy(labels[:1], cube)]
    *flat, grouped, shared = session.run(fetches, {fed: cubic})
    np.testing.assert_allclose(flat, [expected] * 2)
    np.testing.assert_allclose(grouped, expected.reshape(2, 3))
    np.testing.assert_allclose(shared, -log_softmax(cube, 2)[..., 0])


def test_only_the_second_version_differentiates_its_labels():
    labels, logits = tf.ones([2, 3]), tf.ones([2, 3])
    assert tf.gradients(tf.nn.softmax_cross_entropy_with_logits(labels, logits), labels) == [None]
    assert tf.gradients(tf.nn.softmax_cross_entropy_with_logits_v2(labels, logits), labels) != [None]


@pytest.mark.parametrize("label", [-1, 3, 2**32])
def test_a_class_out_of_range_fails_the_loss_and_its_gradient(session, label):
    logits, labels = tf.zeros([1, 3]), tf.placeholder(tf.int64, [1])
    loss = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)
    for fetch in loss, tf.gradients(loss, logits):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"outside the range \[0, 3\)"):
            session.run(fetch, {labels: [label]})


def test_a_large_mean_does_not_swamp_the_variance(session):
    x, values = tf.placeholder(tf.float32, [None, 1, 1, 2]), np.float32(uniform((100, 1, 1, 2)) + 1e4)
    fetches = tf.nn.moments(x, [0, 1, 2])[1], tf.nn.fused_batch_norm(x, [1, 1], [0, 0])[2]
    for ddof, variance in enumerate(session.run(fetches, {x: values})):
        np.testing.assert_allclose(variance, values.astype(float).var((0, 1, 2), ddof=ddof), rtol=1e-3)


def test_fused_batch_norm_keeps_a_tiny_epsilon_and_single_precision_statistics(session):
    x = np.float16([-1, 1]).reshape(2, 1, 1, 1) / 1024
    y, mean, variance = session.run(tf.nn.fused_batch_norm(x, [1], [0], epsilon=1e-12))
    assert (y.dtype, y.ravel().tolist()) == (np.float16, [-1, 1])
    assert (variance.dtype, mean.item(), variance.item()) == (np.float32, 0, 2 / 1024**2)


def test_op_types_are_tensorflows():
    x, v = tf.ones([1, 2, 2, 3]), tf.ones([3])
    ys = tf.nn.fused_batch_norm(x, v, v)[0], tf.nn.lrn(x), tf.nn.l2_loss(x), tf.nn.bias_add(x, v), tf.nn.softmax(x)
    assert [y.op.type for y in ys] == ["FusedBatchNormV3", "LRN", "L2Loss", "BiasAdd", "Softmax"]


def test_activations_have_their_names():
    assert [f.__name__ for f in (tf.nn.relu, tf.nn.relu6, tf.nn.softplus)] == ["relu", "relu6", "softplus"]


def test_a_rectifier_does_not_hide_an_infinite_gradient(session):
    x, seed = tf.constant([-1.0, -1, 1, 7]), tf.placeholder(tf.float32, [4])
    grads = [tf.gradients(f(x), x, seed)[0] for f in (tf.nn.relu, tf.nn.relu6)]
    found = session.run(grads, {seed: [2, np.inf, np.inf, np.inf]})
    np.testing.assert_array_equal(found, [[0, np.nan, np.inf, np.inf], [0, np.nan, np.inf, np.nan]])


def test_dropout_keeps_the_mean_and_its_gradient_has_the_same_mask(session):
    x, keep_prob = tf.ones([200, 100]), tf.placeholder(tf.float32)
    y = tf.nn.dropout(x, keep_prob, seed=1)
    fetches = [y, tf.gradients(y, x)[0], tf.nn.dropout(x, rate=0.5, noise_shape=[tf.Dimension(None), 1], seed=2)]
    value, grad, by_row = session.run(fetches, {keep_prob: 0.8})
    np.testing.assert_allclose(np.unique(value), [0, 1.25], rtol=1e-6)
    assert abs(value.mean() - 1) < 0.02 and (value == grad).all()
    assert np.unique(by_row.sum(1)).tolist() == [0, 200]
    assert (session.run(fetches, {keep_prob: 0.8})[0] != value).any()
    assert (session.run(fetches, {keep_prob: [1]})[0] == 1).all()


@pytest.mark.parametrize(
    ("strategy", "shares"),
    [("mod", [range(10)]), ("mod", [[0, 3, 6, 9], [1, 4, 7], [2, 5, 8]]), ("div", [range(4), [4, 5, 6], [7, 8, 9]])],
)
def test_embeddings_are_clipped_and_have_sparse_gradients(session, strategy, shares):
    table, ids = uniform((10, 3)), np.array([[9, 0, 4], [3, 4, 7]])
    shards = [tf.constant(table[list(rows)]) for rows in shares]
    fed = tf.placeholder(tf.int64, [None, 3])
    plain, clipped = (tf.nn.embedding_lookup(shards, fed, strategy, max_norm=limit) for limit in (None, 1.0))
    grads = tf.gradients(plain, shards)
    assert all(isinstance(grad, tf.IndexedSlices) for grad in grads) and clipped.shape.as_list() == [None, 3, 3]
    value, *dense = session.run([clipped, *map(tf.convert_to_tensor, grads)], {fed: ids})
    np.testing.assert_allclose(value, table[ids] / np.maximum(np.linalg.norm(table[ids], axis=2, keepdims=True), 1))
    for rows, grad in zip(shares, dense, strict=True):
        np.testing.assert_array_equal(grad[:, 0], np.bincount(ids.ravel())[list(rows)])
    for bad in -1, 10:
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(plain, {fed: [[0, 1, bad]]})


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda x: tf.nn.softmax(x, 2), tf.errors.InvalidArgumentError, "axis 2 is out of range"),
        (lambda x: tf.nn.softmax(tf.to_int32(x)), TypeError, "floating"),
        (lambda x: tf.nn.softmax_cross_entropy_with_logits(logits=x), ValueError, "both labels and logits"),
        (lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits([[0], [1]], x), ValueError, r"shape \[2\]"),
        (lambda x: tf.nn.sigmoid_cross_entropy_with_logits(x[0], x), ValueError, "same shape"),
        (lambda x: tf.nn.bias_add(x, [1.0]), ValueError, "3 channels, but the bias has 1"),
        (lambda x: tf.nn.bias_add(x, tf.to_double(x[0])), ValueError, "float64"),
        (lambda x: tf.nn.fused_batch_norm(x[None, None], [1], [0]), ValueError, "3 channels, but the scale has 1"),
        (lambda x: tf.nn.fused_batch_norm(x[None, None], x[0], x[0], is_training=False), ValueError, "must be given"),
        (lambda x: tf.nn.dropout(x, 0.0), ValueError, "rate must be in"),
        (lambda x: tf.nn.dropout(x, rate=[0.5]), ValueError, "a number or a scalar tensor"),
        (lambda x: tf.nn.dropout(x, 0.5, noise_shape=[3, 3]), ValueError, "cannot be broadcast"),
        (lambda x: tf.nn.embedding_lookup([], [0]), ValueError, "at least one table"),
    ],
)
def test_bad_arguments_fail_while_the_graph_is_built(build, error, words):
    with pytest.raises(error, match=words):
        build(tf.placeholder(tf.float32, [2, 3]))
