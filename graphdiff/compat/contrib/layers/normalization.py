"""`contrib`'s batch, layer and instance normalisation."""

from typing import Any

import graphdiff as tf
from graphdiff.compat.contrib.framework import add_arg_scope
from graphdiff.compat.contrib.layers.weights import finish, model_variable
from graphdiff.compat.extras import assign_moving_average
from graphdiff.compat.keras.layers.core import ONES, ZEROS
from graphdiff.compat.keras.layers.normalization import follow, normalize_batch

_STARTS = {"beta": ZEROS, "gamma": ONES, "moving_mean": ZEROS, "moving_variance": ONES}


def _with_rank(inputs: Any) -> tf.Tensor:
    """Until TensorFlow 1.14, anything times a matrix was known to be a matrix, and programs normalised it as one.

    `matmul` now leaves that rank open, so it is assumed here, where nothing else could work, and checked in the run.
    """
    x = product = tf.convert_to_tensor(inputs)
    while product.ndim is None and product.op.type in ("AddV2", "BiasAdd", "Relu", "Tanh"):
        product = next(term for term in product.op.inputs if term.ndim is None)
    if x.ndim is None and product.op.type == "BatchMatMulV2" and product.op.inputs[1].ndim == 2:
        return tf.ensure_shape(x, [None, product.op.inputs[1].shape[0 if product.op.get_attr("adj_y") else 1]])
    return x


def _channel_axis(layer: str, x: tf.Tensor, data_format: str) -> int:
    if data_format not in ("NHWC", "NCHW") or not x.ndim:
        raise ValueError(f"{layer} needs a known rank and NHWC or NCHW, not {x.shape} and {data_format!r}")
    return 1 if data_format == "NCHW" else x.ndim - 1


def _follow_unbiased(average: tf.Variable, value: tf.Tensor, decay: Any, training: Any) -> tf.Tensor:
    def update() -> tf.Tensor:
        return assign_moving_average(average, value, decay)

    return tf.cond(training, update, average.read_value) if tf.is_tensor(training) else update()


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
    zero_debias_moving_mean: bool = False,
    scope: Any = None,
    renorm: bool = False,
) -> tf.Tensor:
    """Batch normalisation. With `updates_collections=None`, computing the result updates the moving averages."""
    if renorm:
        raise NotImplementedError("renorm is not supported")
    with tf.variable_scope(scope, "BatchNorm", [inputs], reuse=reuse):
        x = _with_rank(inputs)
        axis, dtype = _channel_axis("batch_norm", x, data_format), tf.float32 if x.dtype is tf.float16 else x.dtype

        def variable(name: str, trainable: bool = False) -> Any:
            start, penalty = (param_initializers or {}).get(name, _STARTS[name]), (param_regularizers or {}).get(name)
            options = {"initializer": start, "regularizer": penalty, "trainable": trainable}
            return model_variable(name, [x.shape[axis]], dtype, variables_collections, **options)

        beta, gamma = variable("beta", trainable) if center else None, variable("gamma", trainable) if scale else None
        averages = [variable("moving_mean"), variable("moving_variance")]
        fused = fused is not False and x.ndim in (2, 4) and dtype is tf.float32
        y, *moments = normalize_batch(x, [axis], [gamma, beta, *averages], is_training, epsilon, fused)
        if tf.is_tensor(is_training) or is_training:
            follow_mean = _follow_unbiased if zero_debias_moving_mean else follow
            updates = [
                follow_mean(averages[0], moments[0], decay, is_training),
                follow(averages[1], moments[1], decay, is_training),
            ]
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
        x = _with_rank(inputs)
        if x.ndim is None or max(begin_norm_axis, begin_params_axis) >= x.ndim:
            raise ValueError(f"layer_norm: axes {begin_norm_axis} and {begin_params_axis} must be within {x.shape}")

        def variable(name: str) -> Any:
            options = {"initializer": _STARTS[name], "trainable": trainable}
            return model_variable(name, x.shape[begin_params_axis:], x.dtype, variables_collections, **options)

        beta, gamma = variable("beta") if center else None, variable("gamma") if scale else None
        mean, variance = tf.nn.moments(x, list(range(x.ndim))[begin_norm_axis:], keepdims=True)
        y = tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3 if x.dtype is tf.float16 else 1e-12)
        return finish(y, activation_fn, outputs_collections)


@add_arg_scope
def instance_norm(
    inputs: Any,
    center: bool = True,
    scale: bool = True,
    epsilon: float = 1e-6,
    activation_fn: Any = None,
    param_initializers: dict[str, Any] | None = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    data_format: str = "NHWC",
    scope: Any = None,
) -> tf.Tensor:
    """Normalises each channel of each image."""
    with tf.variable_scope(scope, "InstanceNorm", [inputs], reuse=reuse):
        x = tf.convert_to_tensor(inputs)
        channels = _channel_axis("instance_norm", x, data_format)

        def variable(name: str) -> tf.Tensor:
            options = {"initializer": (param_initializers or {}).get(name, _STARTS[name]), "trainable": trainable}
            weight = model_variable(name, [x.shape[channels]], x.dtype, variables_collections, **options)
            return tf.reshape(weight, [-1] + [1] * (len(x.shape) - 1 - channels))

        beta, gamma = variable("beta") if center else None, variable("gamma") if scale else None
        mean, variance = tf.nn.moments(x, [axis for axis in range(1, len(x.shape)) if axis != channels], keepdims=True)
        y = tf.nn.batch_normalization(x, mean, variance, beta, gamma, epsilon)
        return finish(y, activation_fn, outputs_collections)
