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

    def get_shape(self) -> tf.TensorShape:
        """What is known of `dense_shape` before a run."""
        return tf.TensorShape(tf.get_static_value(self.dense_shape, partial=True))

    shape = property(get_shape)


def to_dense(
    sp_input: SparseTensor, default_value: Any = None, validate_indices: bool = True, name: str | None = None
) -> tf.Tensor:
    """The whole tensor. The indices may be in any order, so `validate_indices` changes nothing."""
    background = tf.convert_to_tensor(0 if default_value is None else default_value, preferred_dtype=sp_input.dtype)
    whole = tf.fill(sp_input.dense_shape, tf.cast(background, sp_input.dtype))
    return tf.tensor_scatter_nd_update(whole, sp_input.indices, sp_input.values, name)


def sparse_to_dense(
    sparse_indices: Any,
    output_shape: Any,
    sparse_values: Any,
    default_value: Any = 0,
    validate_indices: bool = True,
    name: str | None = None,
) -> tf.Tensor:
    """`to_dense`, where one value may serve all places, and the indices into a vector need no axis of their own."""
    indices = tf.reshape(sparse_indices, [-1, tf.size(output_shape)])
    values = tf.broadcast_to(sparse_values, tf.shape(indices)[:1])
    return to_dense(SparseTensor(indices, values, output_shape), default_value, validate_indices, name)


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
