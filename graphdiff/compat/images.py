"""Flips, crops and statistics for `tf.image`. An image is `[height, width, channels]`, alone or in a batch."""

from typing import Any

import graphdiff as tf

_ROWS, _COLUMNS, _WHOLE = -3, -2, [-3, -2, -1]


def _images(image: Any) -> tf.Tensor:
    image = tf.convert_to_tensor(image)
    if image.ndim not in (None, 3, 4):
        raise ValueError(f"expected an image or a batch of them, with 3 or 4 axes, not shape {image.shape}")
    return image


def flip_left_right(image: Any) -> tf.Tensor:
    """The columns in reverse order."""
    return tf.reverse(_images(image), [_COLUMNS])


def flip_up_down(image: Any) -> tf.Tensor:
    """The rows in reverse order."""
    return tf.reverse(_images(image), [_ROWS])


def random_flip_left_right(image: Any, seed: int | None = None) -> tf.Tensor:
    """`flip_left_right` for each image with probability one half."""
    image = _images(image)
    drawn = tf.random_uniform(tf.shape(image)[:_ROWS], seed=seed)
    return tf.where_v2(drawn[..., None, None, None] < 0.5, flip_left_right(image), image)


def crop_to_bounding_box(
    image: Any, offset_height: Any, offset_width: Any, target_height: Any, target_width: Any
) -> tf.Tensor:
    """A rectangle, which must lie inside the image."""
    image = _images(image)
    batch = (image.ndim or 3) - 3
    begin, size = [offset_height, offset_width, 0], [target_height, target_width, -1]
    return tf.slice(image, [0] * batch + begin, [-1] * batch + size)


def per_image_standardization(image: Any) -> tf.Tensor:
    """Each image with mean 0 and variance 1. A uniform one gives zeros."""
    image = _images(image)
    image = image if image.dtype.is_floating else tf.to_float(image)
    mean, variance = tf.nn.moments(image, _WHOLE, keepdims=True)
    size = tf.cast(tf.reduce_prod(tf.shape(image)[_ROWS:]), image.dtype)
    return (image - mean) * tf.rsqrt(tf.maximum(variance, 1 / size))


def total_variation(images: Any, name: str | None = None) -> tf.Tensor:
    """For each image, the sum of the absolute differences between neighbouring pixels."""
    x = _images(images)
    down, across = x[..., 1:, :, :] - x[..., :-1, :, :], x[..., 1:, :] - x[..., :-1, :]
    return tf.add(tf.reduce_sum(abs(down), _WHOLE), tf.reduce_sum(abs(across), _WHOLE), name)
