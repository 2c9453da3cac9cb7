"""Products with sparse matrices."""

import numpy as np
import pytest

import graphdiff as tf


def test_a_sparse_product_and_its_gradient_are_those_of_the_dense_one(session):
    sparse, dense = tf.SparseTensor([[0, 2], [1, 0]], [2.0, 3.0], [2, 3]), np.array([[0, 0, 2], [3, 0, 0]])
    b, values = tf.placeholder(tf.float32, [None, 2]), np.arange(6).reshape(3, 2)
    product = tf.sparse_tensor_dense_matmul(sparse, b)
    back = tf.sparse.sparse_dense_matmul(sparse, product, adjoint_a=True)
    fetches = [tf.sparse.to_dense(sparse), product, back, tf.gradients(product, sparse.values)[0]]
    expected = [dense, dense @ values, dense.T @ dense @ values, [9, 1]]
    for actual, wanted in zip(session.run(fetches, {b: values}), expected, strict=True):
        np.testing.assert_array_equal(actual, wanted)
    with pytest.raises(tf.errors.InvalidArgumentError, match="inner dimensions"):
        session.run(product, {b: np.ones((4, 2))})
