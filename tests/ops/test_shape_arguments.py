"""Shapes and axes as programs really give them: from placeholders of unknown rank, as floats, and with `None`."""

import numpy as np
import pytest

import graphdiff as tf
from tests.support.derivatives import uniform

A = uniform((4, 3))


@pytest.mark.parametrize(
    ("build", "static", "actual"),
    [
        (lambda x, n: tf.zeros([n, 3]), [None, 3], (2, 3)),
        (lambda x, n: tf.ones([n, n]), [None, None], (2, 2)),
        (lambda x, n: tf.fill(tf.stack([2 * n, 3]), 1.0), [None, 3], (4, 3)),
        (lambda x, n: tf.zeros(tf.concat([[n], x.shape], 0)), [None, 4, 3], (2, 4, 3)),
        (lambda x, n: tf.zeros(tf.stack([5, n, 3])[::-1]), [3, None, 5], (3, 2, 5)),
        (lambda x, n: tf.random_normal([n, 3]), [None, 3], (2, 3)),
        (lambda x, n: tf.reshape(x, [n, -1, 2]), [None, None, 2], (2, 3, 2)),
        (lambda x, n: tf.tile(x, [n, 1]), [None, 3], (8, 3)),
        (lambda x, n: tf.slice(x, [1, 0], [n, 2]), [None, 2], (2, 2)),
        (lambda x, n: x[:n], [None, 3], (2, 3)),
        (lambda x, n: tf.pad(x, [n + tf.zeros([2], tf.int32)] * 2), [None, None], (8, 7)),
        (lambda x, n: tf.linspace(0.0, 1.0, n), [None], (2,)),
        (lambda x, n: tf.eye(3, batch_shape=[n]), [None, 3, 3], (2, 3, 3)),
    ],
)
def test_an_extent_of_unknown_rank_leaves_the_others_known(session, build, static, actual):
    n = tf.placeholder(tf.int32)
    y = build(tf.constant(A), n)
    assert y.shape.as_list() == static
    assert session.run(y, {n: 2}).shape == actual


def test_a_long_chain_of_joined_extents_needs_no_recursion():
    extents, nothing = tf.concat([[tf.placeholder(tf.int32)], [3]], 0), tf.zeros([0], tf.int32)
    for _ in range(1500):
        extents = tf.concat([nothing, extents], 0)
    assert tf.zeros(extents).shape.as_list() == [None, 3]


def test_extents_that_are_floats_are_truncated(session):
    x, n = tf.constant(A), tf.placeholder(tf.int32, [])
    expected = {
        tf.zeros([5 / 2, 3]): (2, 3),
        tf.ones([n / 2, 3]): (2, 3),
        tf.reshape(x, [n / 2, -1]): (2, 6),
        tf.reshape(x, np.array([2.0, 6.0])): (2, 6),
        tf.tile(x, np.ceil([1.5, 0.5])): (8, 3),
        tf.pad(x, [[n / 2, 0], [0, 0]]): (6, 3),
        tf.reduce_sum(x, np.array([])): (4, 3),
        tf.one_hot([0], np.float64(3)): (1, 3),
    }
    assert [value.shape for value in session.run(list(expected), {n: 5})] == list(expected.values())


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda x: tf.reshape(x, [None, 3]), TypeError),
        (lambda x: tf.reshape(x, [x.shape[0], 3]), TypeError),
        (lambda x: tf.zeros([None, 3]), TypeError),
        (lambda x: tf.reshape(x, x.shape), ValueError),
        (lambda x: tf.zeros(x.shape), ValueError),
    ],
)
def test_an_unknown_extent_points_to_tf_shape(build, error):
    with pytest.raises(error, match=r"tf\.shape"):
        build(tf.placeholder(tf.float32, [None, 3]))
