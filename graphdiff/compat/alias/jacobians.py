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
    return tf.vectorized_map(loop_fn, tf.range(iters), warn=False)


def jacobian(output: tf.Tensor, inputs: Any, use_pfor: bool = True, parallel_iterations: Any = None) -> Any:
    """`tf.jacobian` for each of `inputs`, or `None` for one that `output` does not depend on."""
    xs = tf.nest.flatten(inputs)
    pairs = zip(xs, tf.gradients(output, xs), strict=True)
    return tf.nest.pack_sequence_as(inputs, [None if grad is None else tf.jacobian(output, x) for x, grad in pairs])


def batch_jacobian(output: tf.Tensor, inp: tf.Tensor, use_pfor: bool = True, parallel_iterations: Any = None) -> Any:
    """`tf.batch_jacobian`."""
    return tf.batch_jacobian(output, inp)
