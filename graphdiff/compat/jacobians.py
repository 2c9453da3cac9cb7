"""`tensorflow.python.ops.parallel_for`: Jacobians, and loops whose trips are independent."""

from collections.abc import Callable
from typing import Any

import graphdiff as tf


def for_loop(
    loop_fn: Callable[[tf.Tensor], Any], loop_fn_dtypes: Any, iters: Any, parallel_iterations: Any = None
) -> Any:
    """`pfor`, whose results must have these dtypes."""
    results = pfor(loop_fn, iters)
    for result, dtype in zip(tf.nest.flatten(results), tf.nest.flatten(loop_fn_dtypes), strict=True):
        if result is not None and result.dtype != dtype:
            raise ValueError(f"loop_fn gives {result.dtype.name}, not {tf.as_dtype(dtype).name}")
    return results


def pfor(loop_fn: Callable[[tf.Tensor], Any], iters: Any, parallel_iterations: Any = None) -> Any:
    """The results of `loop_fn(i)` for each `i` below `iters`, stacked. A result that is `None` stays so."""
    with tf.name_scope("probe"):  # A loop must know its dtypes before its body is built.
        model = loop_fn(tf.constant(0))

    def present(results: Any) -> list[tf.Tensor]:
        return [tf.convert_to_tensor(x) for x in tf.nest.flatten(results) if x is not None]

    dtypes = [x.dtype for x in present(model)]
    stacks = iter(tf.map_fn(lambda i: present(loop_fn(i)), tf.range(iters), dtypes) if dtypes else ())
    return tf.nest.map_structure(lambda x: None if x is None else next(stacks), model)


def _shaped(x: tf.Tensor, outer: tf.Tensor, inner: Any, skipped: int) -> tf.Tensor:
    result = tf.reshape(x, tf.concat([tf.shape(outer), tf.shape(inner)[skipped:]], 0))
    result.set_shape(outer.shape.concatenate(inner.shape[skipped:]))
    return result


def jacobian(output: tf.Tensor, inputs: Any, use_pfor: bool = True, parallel_iterations: Any = None) -> Any:
    """For each of `inputs`, the derivatives of all of `output`, in the two shapes joined."""
    flat, xs = tf.reshape(output, [-1]), tf.nest.flatten(inputs)
    rows = pfor(lambda i: tf.gradients(flat[i], xs), tf.size(flat))
    results = [None if y is None else _shaped(y, output, x, 0) for y, x in zip(rows, xs, strict=True)]
    return tf.nest.pack_sequence_as(inputs, results)


def batch_jacobian(output: tf.Tensor, inp: tf.Tensor, use_pfor: bool = True, parallel_iterations: Any = None) -> Any:
    """The Jacobian of each row of `output` with respect to the same row of `inp`. Rows must not mix."""
    flat = tf.layers.flatten(output)
    columns = pfor(
        lambda i: tf.layers.flatten(tf.gradients(flat[:, i], inp, unconnected_gradients="zero")[0]), tf.shape(flat)[1]
    )
    return _shaped(tf.transpose(columns, [1, 0, 2]), output, inp, 1)
