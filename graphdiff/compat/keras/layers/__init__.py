"""Layers that own their variables, whatever the variable scope: `tf.keras.layers`."""

from graphdiff import _surface
from graphdiff.compat.keras.layers.base import Layer
from graphdiff.compat.keras.layers.core import Dense, Dropout, Embedding, Flatten, InputLayer, Reshape
from graphdiff.compat.keras.layers.functions import Activation, Concatenate, Lambda, LeakyReLU, ReLU
from graphdiff.compat.keras.layers.normalization import BatchNormalization, LayerNormalization
from graphdiff.compat.keras.layers.windows import (
    AveragePooling1D,
    AveragePooling2D,
    AveragePooling3D,
    Conv1D,
    Conv2D,
    Conv2DTranspose,
    Conv3D,
    Conv3DTranspose,
    GlobalAveragePooling2D,
    MaxPooling1D,
    MaxPooling2D,
    MaxPooling3D,
    SeparableConv2D,
)

MaxPool2D = MaxPooling2D

__all__ = _surface.exported(globals())
