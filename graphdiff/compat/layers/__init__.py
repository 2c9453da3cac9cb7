"""Layers as classes and as functions, with variables from `tf.get_variable`: `tf.layers`."""

from typing import Any as _Any

from graphdiff import _surface
from graphdiff.compat.keras import layers as _keras
from graphdiff.compat.layers.scoping import ScopedLayer as Layer
from graphdiff.compat.layers.scoping import class_and_function as _both
from graphdiff.compat.layers.scoping import scoped as _scoped
from graphdiff.graph import convert_to_tensor as _convert_to_tensor

Dense, dense = _both(_keras.Dense)
Dropout, dropout = _both(_keras.Dropout)
BatchNormalization, batch_normalization = _both(_keras.BatchNormalization)
Conv1D, conv1d = _both(_keras.Conv1D)
Conv2D, conv2d = _both(_keras.Conv2D)
Conv3D, conv3d = _both(_keras.Conv3D)
Conv2DTranspose, conv2d_transpose = _both(_keras.Conv2DTranspose)
Conv3DTranspose, conv3d_transpose = _both(_keras.Conv3DTranspose)
SeparableConv2D, separable_conv2d = _both(_keras.SeparableConv2D)
MaxPooling1D, max_pooling1d = _both(_keras.MaxPooling1D)
MaxPooling2D, max_pooling2d = _both(_keras.MaxPooling2D)
MaxPooling3D, max_pooling3d = _both(_keras.MaxPooling3D)
AveragePooling1D, average_pooling1d = _both(_keras.AveragePooling1D)
AveragePooling2D, average_pooling2d = _both(_keras.AveragePooling2D)
AveragePooling3D, average_pooling3d = _both(_keras.AveragePooling3D)
Flatten = _scoped(_keras.Flatten)


def flatten(inputs: _Any, name: str | None = None, data_format: str = "channels_last") -> _Any:
    """Merges all axes but the first, with the channels varying fastest."""
    return Flatten(data_format, name=name)(_convert_to_tensor(inputs))


__all__ = _surface.exported(globals())
