"""Reductions, norms and segments on empty, extreme and wrong inputs."""

import numpy as np
import pytest

import graphdiff as tf
from tests.support.derivatives import uniform, uniform_complex
from tests.support.fed import evaluate

NAN, INF = np.nan, np.inf


def test_reductions_of_nothing(session):
    expected = {"sum": 0, "prod": 1, "max": -INF, "min": INF, "mean": NAN, "logsumexp": -INF, "euclidean_norm": 0}
    results = evaluate(
        session, lambda x: [getattr(tf.math, f"reduce_{name}")(x, 1) for name in expected], np.zeros((1, 0))
    )
    np.testing.assert_array_equal(np.ravel(results), list(expected.values()))


def test_logsumexp_of_extreme_values(session):
    x = np.array([[1000, 1000], [-INF, 3], [-INF, -INF], [INF, 0], [NAN, 0]])
    actual = evaluate(session, lambda x: tf.reduce_logsumexp(x, reduction_indices=1, keep_dims=True), x)
    np.testing.assert_allclose(actual, [[1000 + np.log(2)], [3], [-INF], [INF], [NAN]])


def test_narrow_dtypes_are_averaged_in_wide_ones(session):
    def averages(halves, small):
        return [tf.reduce_mean(halves), tf.math.l2_normalize(halves)[0], tf.reduce_mean(small)]

    assert evaluate(session, averages, np.full(4096, 300, np.float16), np.int8([-100, -101])) == [300, 1 / 64, -100]


def test_argmax_takes_the_first_extreme_and_passes_over_nan(session):
    x = np.float32([[1, 3, 3, 1], [NAN, 2, 5, NAN]])
    results = evaluate(session, lambda x: [tf.argmax(x, 1), tf.argmin(x, dimension=-1)], x)
    np.testing.assert_array_equal(results, [[1, 2], [0, 1]])


def test_count_nonzero_sees_imaginary_parts_and_nan(session):
    assert evaluate(session, tf.count_nonzero, np.complex64([1j, 0, NAN, -0.0])) == 2


def test_norms_of_complex_matrices(session):
    z, orders = uniform_complex((3, 2, 4)), ["fro", 2, 1, INF]
    results = evaluate(session, lambda z: [tf.norm(z, order, (2, 0), keepdims=True) for order in orders], z)
    assert [result.dtype.kind for result in results] == ["c", "c", "f", "f"]
    np.testing.assert_allclose(results, [np.linalg.norm(z, order, (2, 0), keepdims=True) for order in orders])


def test_the_spectral_norm_of_unknown_rank(session):
    x, a = tf.placeholder(tf.float64), uniform((3, 2, 4))
    for keepdims in (False, True):
        actual = session.run(tf.norm(x, 2, [-1, 0], keepdims), {x: a})
        np.testing.assert_allclose(actual, np.linalg.norm(a, 2, (2, 0), keepdims), strict=True)


def test_euclidean_norm_of_integers_rounds_down(session):
    assert evaluate(session, tf.math.reduce_euclidean_norm, np.int32([3, 5])) == 5


def test_clipping_keeps_slices_and_none(session):
    slices = tf.IndexedSlices(tf.constant([[3.0]]), tf.constant([1]), tf.constant([2, 1]))
    (sparse, missing, dense), length = tf.clip_by_global_norm([slices, None, tf.constant(4.0)], 1)
    assert missing is None
    np.testing.assert_allclose(session.run([sparse.values[0, 0], dense, length]), [0.6, 0.8, 5], 1e-6)


def test_clipping_to_extreme_limits(session):
    def clipped(x):
        return [tf.clip_by_norm(x, INF), tf.clip_by_norm(0 * x, 0), tf.clip_by_global_norm([x, x * INF], 1)[0][0]]

    np.testing.assert_array_equal(evaluate(session, clipped, np.float32([3, 4])), [[3, 4], [0, 0], [NAN, NAN]])


def test_segment_extremes_of_infinite_and_empty_segments(session):
    def extremes(x, ids):
        return [tf.segment_max(x, ids), -tf.segment_min(-x, ids), tf.unsorted_segment_max(x, ids, 3)]

    lowest = np.finfo(np.float32).min
    results = evaluate(session, extremes, np.float32([-INF, -2, -1]), np.int32([0, 2, 2]))
    np.testing.assert_array_equal(results, [[-INF, 0, -1], [-INF, 0, -1], [lowest, lowest, -1]])


@pytest.mark.parametrize(
    ("function", "ids", "message"),
    [
        (tf.segment_sum, [1, 0], "sorted"),
        (lambda x, ids: tf.unsorted_segment_sum(x, ids, 2), [0, 2], "not below"),
        (lambda x, ids: tf.bincount(ids, x), [0, -1], "negative"),
    ],
)
def test_bad_ids_fail_the_run(session, function, ids, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        evaluate(session, function, uniform((2,)), np.int32(ids))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: tf.reduce_sum(x, 2), "out of range"),
        (lambda x: tf.reduce_sum(x, [1, -1]), "twice"),
        (lambda x: tf.reduce_sum(x, 0, reduction_indices=0), "not both"),
        (lambda x: tf.argmax(x[:0]), "empty"),
        (lambda x: tf.norm(x, "fro"), "not a norm of vectors"),
        (lambda x: tf.norm(x, 3, [0, 1]), "not a norm of matrices"),
        (lambda x: tf.norm(x, axis=1.0), "axis must be"),
        (lambda x: tf.norm(tf.to_int32(x)), "floating or complex"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build(tf.placeholder(tf.float32, [2, 3]))
