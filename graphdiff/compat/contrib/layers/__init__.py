"""Layers as functions, with a `scope` and an `activation_fn`: `tf.contrib.layers`."""

import sys as _sys

from graphdiff import _surface
from graphdiff.compat.contrib.layers.basic import (
    avg_pool2d,
    conv1d,
    conv2d,
    conv2d_transpose,
    conv3d,
    dropout,
    flatten,
    fully_connected,
    linear,
    max_pool2d,
    one_hot_encoding,
    repeat,
    softmax,
    stack,
)
from graphdiff.compat.contrib.layers.normalization import batch_norm, instance_norm, layer_norm
from graphdiff.compat.contrib.layers.weights import (
    apply_regularization,
    l1_l2_regularizer,
    l1_regularizer,
    l2_regularizer,
    sum_regularizer,
    variance_scaling_initializer,
    xavier_initializer,
)
from graphdiff.compat.namespaces import Namespace as _Namespace

convolution = convolution2d = conv2d
convolution2d_transpose, xavier_initializer_conv2d = conv2d_transpose, xavier_initializer

_views = dict.fromkeys(["initializers", "layers", "regularizers"], _sys.modules[__name__])
python = _Namespace("contrib.layers.python", layers=_Namespace("layers", _sys.modules[__name__], **_views))

__all__ = _surface.exported(globals())
