"""Sparse matrices that are built in the graph and multiply dense ones: `tf.sparse`."""

from typing import Any

import graphdiff as tf

__all__ = ["SparseTensor", "sparse_dense_matmul", "to_dense"]


class SparseTensor:
    """`values` at the places that the rows of `indices` give, and zero elsewhere. It cannot be fed or fetched."""

    def __init__(self, indices: Any, values: Any, dense_shape: Any) -> None:
        self.indices, self.dense_shape = tf.cast(indices, tf.int64), tf.cast(dense_shape, tf.int64)
        self.values = tf.convert_to_tensor(values)
        self.indices.shape.assert_is_compatible_with(self.values.shape.concatenate(self.dense_shape.shape))
        self.dtype = self.values.dtype


def to_dense(sp_input: SparseTensor, *, name: str | None = None) -> tf.Tensor:
    """The whole tensor. Values at the same place are added."""
    return tf.scatter_nd(sp_input.indices, sp_input.values, sp_input.dense_shape, name)


def sparse_dense_matmul(
    sp_a: SparseTensor, b: Any, adjoint_a: bool = False, adjoint_b: bool = False, name: str | None = None
) -> tf.Tensor:
    """The product of a sparse matrix and a dense one."""
    with tf.name_scope(name, "SparseTensorDenseMatMul", [sp_a.values]):
        b, outer = tf.convert_to_tensor(b, sp_a.dtype), int(adjoint_a)
        b = tf.linalg.adjoint(b) if adjoint_b else tf.ensure_shape(b, [None, None])
        places = tf.unstack(sp_a.indices, 2, axis=1)
        inner = tf.shape(b, out_type=tf.int64)[0]
        with tf.control_dependencies([tf.assert_equal(sp_a.dense_shape[1 - outer], inner, message="inner dimensions")]):
            terms = (tf.conj(sp_a.values) if adjoint_a else sp_a.values)[:, None] * tf.gather(b, places[1 - outer])
        return tf.unsorted_segment_sum(terms, places[outer], sp_a.dense_shape[outer])


sparse_tensor_dense_matmul, sparse_tensor_to_dense = sparse_dense_matmul, to_dense
