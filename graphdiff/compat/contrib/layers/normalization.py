"""`contrib`'s batch and layer normalisation."""

from typing import Any

import graphdiff as tf
from graphdiff.compat.contrib.framework import add_arg_scope
from graphdiff.compat.contrib.layers.weights import finish, model_variable
from graphdiff.compat.layers.core import ONES, ZEROS
from graphdiff.compat.layers.normalization import follow, normalize_batch

_STARTS = {"beta": ZEROS, "gamma": ONES, "moving_mean": ZEROS, "moving_variance": ONES}


@add_arg_scope
def batch_norm(
    inputs: Any,
    decay: Any = 0.999,
    center: bool = True,
    scale: bool = False,
    epsilon: float = 0.001,
    activation_fn: Any = None,
    param_initializers: dict[str, Any] | None = None,
    param_regularizers: dict[str, Any] | None = None,
    updates_collections: Any = tf.GraphKeys.UPDATE_OPS,
    is_training: Any = True,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    *,
    fused: bool | None = None,
    data_format: str = "NHWC",
    scope: Any = None,
) -> tf.Tensor:
    """Batch normalisation. With `updates_collections=None`, computing the result updates the moving averages."""
    with tf.variable_scope(scope, "BatchNorm", [inputs], reuse=reuse):
        x = tf.convert_to_tensor(inputs)
        if data_format not in ("NHWC", "NCHW") or not x.ndim:
            raise ValueError(f"batch_norm needs a known rank and NHWC or NCHW, not {x.shape} and {data_format!r}")
        axis, dtype = 1 if data_format == "NCHW" else x.ndim - 1, tf.float32 if x.dtype is tf.float16 else x.dtype

        def variable(name: str, trainable: bool = False) -> Any:
            start, penalty = (param_initializers or {}).get(name, _STARTS[name]), (param_regularizers or {}).get(name)
            options = {"initializer": start, "regularizer": penalty, "trainable": trainable}
            return model_variable(name, [x.shape[axis]], dtype, variables_collections, **options)

        beta, gamma = variable("beta", trainable) if center else None, variable("gamma", trainable) if scale else None
        averages = [variable("moving_mean"), variable("moving_variance")]
        fused = fused is not False and x.ndim in (2, 4) and dtype is tf.float32
        y, *moments = normalize_batch(x, [axis], [gamma, beta, *averages], is_training, epsilon, fused)
        if tf.is_tensor(is_training) or is_training:
            updates = [follow(*pair, decay, is_training) for pair in zip(averages, moments, strict=True)]
            for update in updates:
                tf.add_to_collections(updates_collections or (), update)
            if updates_collections is None:
                with tf.control_dependencies(updates):
                    y = tf.identity(y)
        return finish(y, activation_fn, outputs_collections)


@add_arg_scope
def layer_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    activation_fn: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    begin_norm_axis: int = 1,
    begin_params_axis: int = -1,
    scope: Any = None,
) -> tf.Tensor:
    """Normalises over the axes from `begin_norm_axis`, with a scale and offset over those from `begin_params_axis`."""
    with tf.variable_scope(scope, "LayerNorm", [inputs], reuse=reuse):
        x = tf.convert_to_tensor(inputs)
        if x.ndim is None or max(begin_norm_axis, begin_params_axis) >= x.ndim:
            raise ValueError(f"layer_norm: axes {begin_norm_axis} and {begin_params_axis} must be within {x.shape}")

        def variable(name: str) -> Any:
            options = {"initializer": _STARTS[name], "trainable": trainable}
            return model_variable(name, x.shape[begin_params_axis:], x.dtype, variables_collections, **options)

        beta, gamma = variable("beta") if center else None, variable("gamma") if scale else None
        mean, variance = tf.nn.moments(x, list(range(x.ndim))[begin_norm_axis:], keepdims=True)
        y = tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3 if x.dtype is tf.float16 else 1e-12)
        return finish(y, activation_fn, outputs_collections)
