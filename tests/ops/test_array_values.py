"""Indexing, padding, sorting and selecting, on other dtypes and on empty and wrong inputs."""

import numpy as np
import pytest

import graphdiff as tf
from tests.session.conftest import programs  # noqa: F401
from tests.support.derivatives import uniform
from tests.support.fed import evaluate

A = uniform((4, 5))


def assert_all_equal(actual, expected):
    for value, wanted in zip(actual, expected, strict=True):
        assert np.shape(value) == np.shape(wanted)
        np.testing.assert_array_equal(value, wanted)


def test_offsets_and_indices_are_not_compiled_in(programs, session):  # noqa: F811
    x, i = tf.placeholder(tf.float64, [None, 5]), tf.placeholder(tf.int32, [])
    outputs = [x[i], x[1:, -i], tf.slice(x, [i, 1], [2, -1]), tf.roll(x, i, 1), tf.gather(x, i, axis=1)]
    (grad,) = tf.gradients(x[i], x)
    for k in range(3):
        expected = [A[k], A[1:, -k], A[k : k + 2, 1:], np.roll(A, k, 1), A[:, k], np.outer(np.eye(4)[k], np.ones(5))]
        assert_all_equal(session.run([*outputs, grad], {x: A, i: k}), expected)
    assert len(programs) == 1


def test_the_gradient_of_gathered_rows_is_sparse(session):
    x = tf.constant(A)
    (grad,) = tf.gradients(tf.gather(x, [[3, 0], [3, 1]]), x)
    assert isinstance(grad, tf.IndexedSlices) and grad.values.shape == [4, 5]
    assert_all_equal(session.run(grad), [np.ones((4, 5)), [3, 0, 3, 1], [4, 5]])


@pytest.mark.parametrize(
    "build",
    [
        lambda x, i: tf.gather(x, i),
        lambda x, i: tf.gather(x, -i, axis=1),
        lambda x, i: x[i],
        lambda x, i: x[-1 - i],
        lambda x, i: tf.slice(x, [0, i], [1, 2]),
        lambda x, i: tf.gather_nd(x, [[0, i + 1]]),
        lambda x, i: tf.scatter_nd([[i]], x[:1], [4, 5]),
        lambda x, i: tf.tensor_scatter_nd_update(x, [[1, -i]], [0]),
        lambda x, i: tf.reverse_sequence(x, [0, 1, 2, i + 2], 1),
        lambda x, i: tf.pad(x, [[i, 0], [0, 0]], "REFLECT"),
        lambda x, i: tf.dynamic_partition(x, i, 2),
        lambda x, i: tf.dynamic_stitch([-i], [x]),
        lambda x, i: tf.nn.top_k(x, i + 2),
    ],
)
def test_an_index_out_of_range_names_the_line(session, build):
    with pytest.raises(tf.errors.InvalidArgumentError, match=rf"test_array_values.py:{build.__code__.co_firstlineno}"):
        evaluate(session, build, A, np.int32(4))


@pytest.mark.parametrize(
    "error, build",
    [
        (TypeError, lambda x: tf.gather(x, x)),
        (TypeError, lambda x: tf.one_hot([1], 3, 1, 0.0)),
        (TypeError, lambda x: tf.nn.top_k(x, index_type=tf.float32)),
        (ValueError, lambda x: tf.roll(x, 1, 2)),
        (ValueError, lambda x: tf.gather(x, [[0]] * 4, axis=0, batch_dims=1)),
        (ValueError, lambda x: tf.gather_nd(x, [[0, 0, 0]])),
        (ValueError, lambda x: tf.scatter_nd([[0]], x, [4, 5])),
        (ValueError, lambda x: tf.pad(x, [[0, 0], [1, 1]], "WRAP")),
        (ValueError, lambda x: tf.tile(x, [2])),
        (ValueError, lambda x: tf.reverse(x, [1, -1])),
        (ValueError, lambda x: tf.repeat(x, [1, 2], 0)),
        (ValueError, lambda x: tf.boolean_mask(x, [True])),
        (ValueError, lambda x: tf.sort(x, direction="up")),
    ],
)
def test_wrong_arguments_are_refused_at_once(graph, error, build):
    with pytest.raises(error):
        build(tf.constant(A))


def test_empty_tensors_and_their_gradients(session):
    def outputs(x):
        ys = [tf.gather(x, [1, 1], axis=1), tf.pad(x, [[1, 0], [0, 1]]), tf.tile(x, [2, 2]), tf.roll(x, 1, 0)]
        ys += [tf.sort(x, 0), x[x > 0], tf.scatter_nd(np.zeros((0, 1), int), x, [2, 5])]
        return [*ys, *tf.gradients(ys, x)]

    shapes = [(0, 2), (1, 6), (0, 10), (0, 5), (0, 5), (0,), (2, 5), (0, 5)]
    assert_all_equal(evaluate(session, outputs, np.zeros((0, 5))), map(np.zeros, shapes))


def test_sorting_is_stable_and_does_not_overflow(session):
    def outputs(x, small):
        return [tf.argsort(x), tf.argsort(x, direction="DESCENDING"), tf.nn.top_k(x, 2).indices, tf.sort(small)]

    actual = evaluate(session, outputs, np.int32([3, -(2**31), 7, 3, 3]), np.uint8([255, 0, 9]))
    assert_all_equal(actual, [[1, 0, 3, 4, 2], [2, 0, 3, 4, 1], [2, 0], [0, 9, 255]])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int32", "uint32", "int64"])
def test_the_largest_elements_among_ties_and_extremes(session, dtype):
    if np.dtype(dtype).kind == "f":
        ladder = np.array([np.nan, np.inf, 2, np.finfo(dtype).tiny, 0, -1, -3, -np.inf], dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        ladder = np.array([high, high - 1, 9, 8, 7, low + 2, low + 1, low], dtype)
    rungs = np.random.default_rng(0).integers(8, size=(3, 40))
    x = ladder[rungs]
    x[:, ::2] = np.where((x == 0) | (x != x), -x, x)[:, ::2]  # The sign of a zero or a NaN does not count.
    counts = [0, 1, 7, 40]
    actual = evaluate(session, lambda x: [tf.nn.top_k(x, k).indices for k in counts], x)
    assert_all_equal(actual, [np.argsort(rungs, stable=True)[:, :k] for k in counts])


def test_scattered_extremes_pass_over_an_update_of_nan(session):
    def outputs(x, updates):
        return [f(x, [[0], [0], [1]], updates) for f in (tf.tensor_scatter_nd_max, tf.tensor_scatter_nd_min)]

    actual = evaluate(session, outputs, np.float32([1, np.nan]), np.float32([np.nan, 7, 5]))
    assert_all_equal(actual, [[7, np.nan], [1, np.nan]])


def test_stacking_plain_values(session):
    numbers, arrays = session.run([tf.stack([1, 2.5]), tf.stack([A, A])])
    np.testing.assert_array_equal(numbers, np.float32([1, 2.5]), strict=True)
    np.testing.assert_array_equal(arrays, np.stack([A, A]), strict=True)


def test_linspace_has_its_ends_even_if_one_is_infinite(session):
    assert session.run(tf.linspace(0.0, np.inf, 3)).tolist() == [0, np.inf, np.inf]


def test_places_in_an_order(session):
    def outputs(rows, values, scores):
        places = [tf.searchsorted(rows, values, side) for side in ("left", "right")]
        return [*places, tf.nn.in_top_k(scores, [0, 2, 3, 0], 1)]

    scores = np.float32([[2, 2, 1], [3, 2, 1], [1, 2, 3], [9, np.nan, 0]])
    actual = evaluate(session, outputs, np.int32([[1, 3, 3, 5, 8]]), np.int32([[0, 3, 8, 9]]), scores)
    assert_all_equal(actual, [[[0, 1, 4, 5]], [[0, 3, 5, 5]], [True, False, False, False]])


def test_marks(session):
    def outputs(n):
        return [tf.one_hot(n, 2, 5, -1, axis=0), tf.sequence_mask(n), tf.eye(n[0], 3, [1], tf.bool)]

    expected = [[[-1, 5, -1], [-1, -1, -1]], [[1, 1], [0, 0], [0, 0]], np.eye(2, 3)[None]]
    assert_all_equal(evaluate(session, outputs, np.int32([2, 0, -1])), expected)


def test_strings(session):
    words = tf.constant(["b", "a", "b"])
    actual = session.run([tf.gather(words, [1]), tf.pad(words, [[1, 0]]), *tf.unique_with_counts(words)])
    assert_all_equal(actual, [[b"a"], [b"", b"b", b"a", b"b"], [b"b", b"a"], [0, 1, 0], [2, 1]])


def test_an_overwritten_slice_of_a_stitch_gets_no_gradient(session):
    x = tf.constant([1.0, 2.0, 3.0])
    stitched = tf.dynamic_stitch([[1, 0], [1]], [x[:2], x[2:]])
    assert_all_equal(session.run([stitched, *tf.gradients(stitched, x)]), [[2, 3], [0, 1, 1]])


def test_static_shapes(graph):
    x = tf.placeholder(tf.float32, [None, 3, 4])
    assert tf.repeat(x, [1, 0, 4], 1).shape.as_list() == [None, 5, 4]
    assert tf.tensordot(x, tf.ones([4, 2]), 1).shape.as_list() == [None, 3, 2]
    assert tf.boolean_mask(x, [True, False, True], axis=1).shape.as_list() == [None, None, 4]
    assert tf.broadcast_static_shape(x.shape, [2, 1, 1, 1]).as_list() == [2, None, 3, 4]
    assert tf.get_static_value(tf.broadcast_dynamic_shape([3, 1], [2, 1, 4])).tolist() == [2, 3, 4]


def test_shuffling_keeps_the_rows_and_varies_their_order(session):
    shuffled = tf.random_shuffle(np.arange(40).reshape(20, 2), seed=1)
    first, second = session.run(shuffled), session.run(shuffled)
    assert (first != second).any()
    np.testing.assert_array_equal(first[first[:, 0].argsort()].ravel(), np.arange(40))
