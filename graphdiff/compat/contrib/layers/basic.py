"""`contrib`'s dense, convolutional and pooling layers, over those of `tf.layers`."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import graphdiff as tf
from graphdiff.compat import layers
from graphdiff.compat.contrib.framework import add_arg_scope
from graphdiff.compat.contrib.layers.weights import finish, model_collections, xavier_initializer
from graphdiff.compat.keras.layers.core import ZEROS
from graphdiff.graph.nest import as_list

_XAVIER = xavier_initializer()
_NAMES = {"kernel": "weights", "bias": "biases"}
_CONVOLUTIONS: dict[int | None, Any] = {3: layers.Conv1D, 4: layers.Conv2D, 5: layers.Conv3D}


def _format(data_format: str | None) -> str:
    if data_format not in (None, "NWC", "NHWC", "NDHWC", "NCW", "NCHW", "NCDHW"):
        raise ValueError(f"data_format must be one such as 'NHWC' or 'NCHW', not {data_format!r}")
    return "channels_first" if data_format and data_format.startswith("NC") else "channels_last"


def _affine(
    layer: Callable[..., Any],
    default_scope: str,
    inputs: Any,
    activation_fn: Any = tf.nn.relu,
    normalizer_fn: Any = None,
    normalizer_params: dict[str, Any] | None = None,
    weights_initializer: Any = _XAVIER,
    weights_regularizer: Any = None,
    biases_initializer: Any = ZEROS,
    biases_regularizer: Any = None,
    reuse: Any = None,
    variables_collections: Any = None,
    outputs_collections: Any = None,
    trainable: bool = True,
    scope: Any = None,
) -> tf.Tensor:
    def renamed(getter: Callable[..., Any], name: str, *args: Any, **kwargs: Any) -> Any:
        prefix, slash, short = name.rpartition("/")
        short = _NAMES.get(short, short)
        kwargs["collections"] = model_collections(short, variables_collections)
        return getter(prefix + slash + short, *args, **kwargs)

    with tf.variable_scope(scope, default_scope, [inputs], reuse=reuse, custom_getter=renamed) as opened:
        outputs = layer(
            use_bias=normalizer_fn is None and biases_initializer is not None,
            kernel_initializer=weights_initializer,
            kernel_regularizer=weights_regularizer,
            bias_initializer=biases_initializer,
            bias_regularizer=biases_regularizer,
            trainable=trainable,
            name=opened.name,
            _scope=opened,
        )(tf.convert_to_tensor(inputs))
        if normalizer_fn is not None:
            outputs = normalizer_fn(outputs, **normalizer_params or {})
        return finish(outputs, activation_fn, outputs_collections)


@add_arg_scope
def fully_connected(inputs: Any, num_outputs: int, *args: Any, **kwargs: Any) -> tf.Tensor:
    """A dense layer, then `normalizer_fn` or a bias, then `activation_fn`, which is ReLU by default."""
    return _affine(partial(layers.Dense, num_outputs), "fully_connected", inputs, *args, **kwargs)


def _convolution(name: str) -> Callable[..., tf.Tensor]:
    """Each name is a function of its own, since `arg_scope` tells them apart."""

    def convolve(
        inputs: Any,
        num_outputs: int,
        kernel_size: Any,
        stride: Any = 1,
        padding: str = "SAME",
        data_format: str | None = None,
        rate: Any = 1,
        *args: Any,
        **kwargs: Any,
    ) -> tf.Tensor:
        """A convolution along as many axes as the input has. Its further arguments are those of `fully_connected`."""
        inputs = tf.convert_to_tensor(inputs)
        if inputs.ndim not in _CONVOLUTIONS:
            raise ValueError(f"{name} takes inputs with 3, 4 or 5 axes, not of shape {inputs.shape}")
        layer = partial(
            _CONVOLUTIONS[inputs.ndim], num_outputs, kernel_size, stride, padding, _format(data_format), rate
        )
        return _affine(layer, "Conv", inputs, *args, **kwargs)

    convolve.__name__ = name
    return add_arg_scope(convolve)


conv1d, conv2d, conv3d = map(_convolution, ["convolution1d", "convolution2d", "convolution3d"])


@add_arg_scope
def conv2d_transpose(
    inputs: Any,
    num_outputs: int,
    kernel_size: Any,
    stride: Any = 1,
    padding: str = "SAME",
    data_format: str | None = None,
    *args: Any,
    **kwargs: Any,
) -> tf.Tensor:
    """A transposed convolution. Its further arguments are those of `fully_connected`."""
    layer = partial(layers.Conv2DTranspose, num_outputs, kernel_size, stride, padding, _format(data_format))
    return _affine(layer, "Conv2d_transpose", inputs, *args, **kwargs)


@add_arg_scope
def linear(inputs: Any, num_outputs: int, *args: Any, **kwargs: Any) -> tf.Tensor:
    """`fully_connected` with no activation."""
    return fully_connected(inputs, num_outputs, *args, **{"activation_fn": None} | kwargs)


def _pool(layer: Any, default_scope: str) -> Callable[..., tf.Tensor]:
    def pool(
        inputs: Any,
        kernel_size: Any,
        stride: Any = 2,
        padding: str = "VALID",
        data_format: str | None = None,
        outputs_collections: Any = None,
        scope: str | None = None,
    ) -> tf.Tensor:
        pooled = layer(inputs, kernel_size, stride, padding, _format(data_format), scope or default_scope)
        return finish(pooled, None, outputs_collections)

    pool.__doc__, pool.__name__ = layer.__doc__, default_scope
    return add_arg_scope(pool)


max_pool2d, avg_pool2d = _pool(layers.max_pooling2d, "MaxPool2D"), _pool(layers.average_pooling2d, "AvgPool2D")


@add_arg_scope
def dropout(
    inputs: Any,
    keep_prob: Any = 0.5,
    noise_shape: Any = None,
    is_training: Any = True,
    outputs_collections: Any = None,
    scope: str | None = None,
    seed: int | None = None,
) -> tf.Tensor:
    """Dropout while `is_training`, which may be a tensor."""
    dropped = layers.dropout(inputs, 1 - keep_prob, noise_shape, seed, is_training, scope or "Dropout")
    return finish(dropped, None, outputs_collections)


@add_arg_scope
def flatten(inputs: Any, outputs_collections: Any = None, scope: str | None = None) -> tf.Tensor:
    """Merges all axes but the first."""
    return finish(layers.flatten(inputs, scope or "Flatten"), None, outputs_collections)


@add_arg_scope
def softmax(logits: Any, scope: str | None = None) -> tf.Tensor:
    """The softmax along the last axis."""
    return tf.nn.softmax(logits, name=scope)


@add_arg_scope
def one_hot_encoding(
    labels: Any,
    num_classes: int,
    on_value: Any = 1.0,
    off_value: Any = 0.0,
    outputs_collections: Any = None,
    scope: str | None = None,
) -> tf.Tensor:
    """`tf.one_hot`."""
    return finish(tf.one_hot(labels, num_classes, on_value, off_value, name=scope), None, outputs_collections)


def _chain(default_scope: str, inputs: Any, layer: Any, calls: Sequence[Any], scope: Any, kwargs: Any) -> tf.Tensor:
    with tf.variable_scope(scope, default_scope, [inputs]):
        for number, args in enumerate(calls, 1):
            inputs = layer(inputs, *args, **kwargs, scope=f"{scope or getattr(layer, '__name__', 'layer')}_{number}")
    return inputs


def repeat(inputs: Any, repetitions: int, layer: Any, *args: Any, scope: str | None = None, **kwargs: Any) -> tf.Tensor:
    """`layer` several times over, each time with new variables."""
    return _chain("Repeat", inputs, layer, [args] * repetitions, scope, kwargs)


def stack(inputs: Any, layer: Any, stack_args: Sequence[Any], scope: str | None = None, **kwargs: Any) -> tf.Tensor:
    """`layer` once for each argument, or tuple of arguments, in `stack_args`."""
    return _chain("Stack", inputs, layer, [as_list(args) for args in stack_args], scope, kwargs)
