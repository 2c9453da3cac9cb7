"""Functions of TensorFlow's that are a few other ops, and that graphdiff itself has no use for."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import graphdiff as tf
from graphdiff.graph import convert_matching


def zero_fraction(value: Any, name: str | None = None) -> tf.Tensor:
    """The share of the elements that are zero."""
    return tf.reduce_mean(tf.to_float(tf.equal(value, 0)), name=name)


def crelu(features: Any, name: str | None = None, axis: int = -1) -> tf.Tensor:
    """The positive and the negative parts, side by side along `axis`."""
    features = tf.convert_to_tensor(features)
    return tf.nn.relu(tf.concat([features, -features], axis), name)


def accumulate_n(inputs: Sequence[Any], shape: Any = None, tensor_dtype: Any = None, name: Any = None) -> tf.Tensor:
    """`add_n`, of tensors that must have this shape and dtype."""
    return tf.ensure_shape(tf.add_n([tf.convert_to_tensor(x, tensor_dtype) for x in inputs]), shape, name)


def saturate_cast(value: Any, dtype: Any, name: str | None = None) -> tf.Tensor:
    """`cast`, which takes a value outside the range of `dtype` to the nearest limit."""
    value, dtype = tf.convert_to_tensor(value), tf.as_dtype(dtype)
    low, high = float(dtype.min) > float(value.dtype.min), float(dtype.max) < float(value.dtype.max)
    result = tf.cast(value, dtype)
    if low:
        result = tf.where_v2(value <= value.dtype.as_numpy_dtype(dtype.min), tf.constant(dtype.min, dtype), result)
    if high:
        result = tf.where_v2(value >= value.dtype.as_numpy_dtype(dtype.max), tf.constant(dtype.max, dtype), result)
    return tf.identity(result, name)


def confusion_matrix(
    labels: Any,
    predictions: Any,
    num_classes: Any = None,
    dtype: Any = tf.int32,
    name: str | None = None,
    weights: Any = None,
) -> tf.Tensor:
    """How often each label, a row, met each prediction, a column."""
    pairs = tf.stack([tf.reshape(tf.to_int32(x), [-1]) for x in (labels, predictions)], 1)
    size = tf.reduce_max(pairs) + 1 if num_classes is None else tf.to_int32(num_classes)
    counts = tf.ones_like(pairs[:, 0], dtype) if weights is None else tf.reshape(tf.cast(weights, dtype), [-1])
    return tf.scatter_nd(pairs, counts, [size, size], name)


def random_crop(value: Any, size: Any, seed: int | None = None, name: str | None = None) -> tf.Tensor:
    """A block of shape `size`, from a random place."""
    size = tf.to_int32(size)
    places = tf.maximum(tf.shape(value) - size + 1, 1)
    begin = tf.random_uniform(tf.shape(size), maxval=tf.int32.max, dtype=tf.int32, seed=seed) % places
    return tf.slice(value, begin, size, name)


def matrix_solve_ls(matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: Any = None) -> tf.Tensor:
    """The least-squares solution of least norm, with a ridge penalty.

    `fast` solves the normal equations, and needs full rank. Otherwise it uses `pinv`, and there is no penalty.
    """
    matrix, rhs = convert_matching(matrix, rhs)
    if not fast:
        return tf.matmul(pinv(matrix), rhs, name=name)

    def solve(gram: tf.Tensor, target: tf.Tensor) -> tf.Tensor:
        ridge = tf.cast(tf.convert_to_tensor(l2_regularizer, preferred_dtype=tf.float64), gram.dtype)
        return tf.cholesky_solve(tf.cholesky(gram + ridge * tf.eye(tf.shape(gram)[-1], dtype=gram.dtype)), target)

    def tall() -> tf.Tensor:
        return solve(tf.matmul(matrix, matrix, adjoint_a=True), tf.matmul(matrix, rhs, adjoint_a=True))

    def wide() -> tf.Tensor:
        return tf.matmul(matrix, solve(tf.matmul(matrix, matrix, adjoint_b=True), rhs), adjoint_a=True)

    with tf.name_scope(name, "matrix_solve_ls", [matrix]):
        is_tall = tf.shape(matrix)[-2] >= tf.shape(matrix)[-1]
        known = tf.get_static_value(is_tall)
        return tf.cond(is_tall, tall, wide) if known is None else tall() if known else wide()


lstsq = matrix_solve_ls


def pinv(a: Any, rcond: Any = None, *, name: str | None = None) -> tf.Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero."""
    with tf.name_scope(name, "pinv", [a]):
        values, left, right = tf.svd(a)
        if rcond is None:
            longer = tf.cast(tf.reduce_max(tf.shape(a)[-2:]), values.dtype)
            rcond = 10 * np.finfo(values.dtype.as_numpy_dtype).eps * longer
        cutoff = rcond * tf.reduce_max(values, -1)
        inverses = tf.div_no_nan(tf.ones_like(values), tf.where_v2(values > cutoff[..., None], values, 0))
        return tf.matmul(right * tf.cast(inverses, right.dtype)[..., None, :], left, adjoint_b=True)
