"""Metrics, and the small functions that are made of other ops, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import graphdiff as tf
from tests.support.expected import assert_values

IMAGES = np.random.default_rng(0).normal(size=(2, 4, 3, 2))


def test_small_functions_have_numpys_values(session):
    tall, ridge, flat = IMAGES[0, ..., 0], 0.5 * np.eye(3), IMAGES.reshape(2, -1)
    wide, target, singular = tall.T, IMAGES[1, :, :, 0], np.ones((4, 3))
    variation = sum(abs(np.diff(IMAGES, axis=axis)).sum((1, 2, 3)) for axis in (1, 2))
    pairs = [
        (tf.matrix_solve_ls(tall, target, 0.5), np.linalg.solve(wide @ tall + ridge, wide @ target)),
        (tf.linalg.lstsq(tf.placeholder_with_default(wide, [None, None]), ridge), np.linalg.pinv(wide) / 2),
        (tf.linalg.lstsq(singular, target, fast=False), np.linalg.pinv(singular) @ target),
        (tf.saturate_cast([-3e10, 1.5, 3e10], tf.uint8), [0, 1, 255]),
        (tf.confusion_matrix([1, 1, 0], [0, 0, 0]), [[1, 0], [2, 0]]),
        (tf.sparse_to_dense([2, 0], [3], 5, -1), [5, -1, 5]),
        (tf.nn.crelu([[2.0, -3.0]]), [[2, 0, 0, 3]]),
        (tf.image.crop_to_bounding_box(tf.image.flip_up_down(IMAGES), 1, 0, 2, 1), IMAGES[:, 2:0:-1, :1]),
        (tf.layers.flatten(tf.image.per_image_standardization(IMAGES)), ((flat.T - flat.mean(1)) / flat.std(1)).T),
        (tf.image.total_variation(IMAGES), variation),
    ]
    assert_values(session, pairs, atol=1e-12)


def test_random_crops_and_flips_reach_every_case(session):
    crop, flipped = tf.random_crop(tf.range(4), [2], seed=1), tf.image.random_flip_left_right([[[0], [1]]], seed=1)
    crops, flips = zip(*(session.run([crop, flipped]) for _ in range(40)), strict=True)
    assert set(map(tuple, crops)) == {(0, 1), (1, 2), (2, 3)}
    assert {tuple(x.ravel()) for x in flips} == {(0, 1), (1, 0)}


def test_metrics_average_over_runs_until_they_are_reset(session):
    labels = tf.placeholder(tf.float32, [None])
    guesses = tf.ones_like(labels)[:, None]
    metrics = [tf.metrics.mean(labels, labels), tf.metrics.accuracy(labels, tf.to_int64(guesses))]
    values, updates = zip(*metrics, tf.metrics.root_mean_squared_error(labels, guesses), strict=True)
    session.run(tf.local_variables_initializer())
    assert session.run(updates, {labels: [1]}) == (1, 1, 0)
    assert_allclose(session.run(updates, {labels: [1, 4]}), [3, 2 / 3, 3**0.5], rtol=1e-6)
    assert_allclose(session.run(values), [3, 2 / 3, 3**0.5], rtol=1e-6)
    session.run(tf.local_variables_initializer())
    assert session.run(values) == (0, 0, 0)


def test_files_raise_tensorflows_errors_and_are_not_overwritten_unasked(tmp_path):
    first, second = tmp_path / "a", tmp_path / "b"
    with pytest.raises(tf.errors.NotFoundError):
        tf.gfile.GFile(first)
    for path in first, second:
        with tf.io.gfile.GFile(path, "w") as file:
            file.write(path.name)
    with pytest.raises(tf.errors.AlreadyExistsError):
        tf.gfile.Rename(first, second)
    tf.io.gfile.copy(first, second, overwrite=True)
    assert second.read_text() == "a" and tf.gfile.Glob([second, tmp_path / "[a]"]) == [str(second), str(first)]
