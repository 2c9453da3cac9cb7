"""Layers as classes and as functions, with variables from `tf.get_variable`: `tf.layers`."""

from graphdiff import _surface
from graphdiff.compat.layers.base import ScopedLayer as Layer
from graphdiff.compat.layers.base import as_function as _as_function
from graphdiff.compat.layers.core import Dense, Dropout, Flatten
from graphdiff.compat.layers.normalization import BatchNormalization
from graphdiff.compat.layers.windows import (
    AveragePooling1D,
    AveragePooling2D,
    AveragePooling3D,
    Conv1D,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
    MaxPooling1D,
    MaxPooling2D,
    MaxPooling3D,
    SeparableConv2D,
)

dense, dropout, flatten, batch_normalization = map(_as_function, [Dense, Dropout, Flatten, BatchNormalization])
conv1d, conv2d, conv3d, separable_conv2d = map(_as_function, [Conv1D, Conv2D, Conv3D, SeparableConv2D])
conv2d_transpose, conv3d_transpose = map(_as_function, [Conv2DTranspose, Conv3DTranspose])
max_pooling1d, max_pooling2d, max_pooling3d = map(_as_function, [MaxPooling1D, MaxPooling2D, MaxPooling3D])
average_pooling1d, average_pooling2d, average_pooling3d = map(
    _as_function, [AveragePooling1D, AveragePooling2D, AveragePooling3D]
)

__all__ = _surface.exported(globals())
