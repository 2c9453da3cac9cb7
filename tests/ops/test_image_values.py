"""Resizing, on pixels whose right values can be worked out by hand."""

import numpy as np

import graphdiff as tf
from tests.support.fed import evaluate


def test_resizing_a_ramp(session):
    def outputs(x):
        images = [
            tf.image.resize_bilinear(x, [1, 6]),
            tf.image.resize_bilinear(x, [1, 5], align_corners=True),
            tf.image.resize_bilinear(x, [1, 6], half_pixel_centers=True),
            tf.image.resize_nearest_neighbor(x, [1, 5], align_corners=True),
            tf.image.resize_images(x[0], [1, 2], tf.image.ResizeMethod.AREA),
            tf.image.resize_images(x, [1, 6], tf.image.ResizeMethod.BICUBIC),
        ]
        assert [image.dtype for image in images[2:4]] == [tf.float32, tf.int32]
        return [tf.reshape(image, [-1]) for image in images]

    expected = [
        [0, 6, 12, 18, 24, 24],
        [0, 6, 12, 18, 24],
        [0, 3, 9, 15, 21, 24],
        [0, 12, 12, 24, 24],
        [4, 20],
        [0, 4.875, 12, 19.125, 24, 25.125],
    ]
    for value, wanted in zip(evaluate(session, outputs, np.int32([[[[0], [12], [24]]]])), expected, strict=True):
        np.testing.assert_allclose(value, wanted, rtol=1e-6)


def test_resizing_can_keep_proportions(graph):
    assert tf.image.resize(tf.ones([4, 8, 3]), [6, 6], preserve_aspect_ratio=True).shape == [3, 6, 3]
