"""Convolutions and pools as layers."""

from typing import Any

import numpy as np

import graphdiff as tf
from graphdiff.compat.keras.layers.base import Layer, known_extent
from graphdiff.compat.keras.layers.core import ZEROS, Affine, channels_first

_SIZES = ("kernel_size", "strides", "dilation_rate")


class _Windowed(Layer):
    rank: int
    data_format: str | None
    padding: str

    def _per_axis(self, name: str, value: Any) -> tuple[int, ...]:
        values = (value,) * self.rank if np.ndim(value) == 0 else tuple(value)
        if len(values) != self.rank:
            raise ValueError(f"layer '{self.name}': {name} must be one integer or {self.rank}, not {value!r}")
        return tuple(map(int, values))

    @property
    def _layout(self) -> str:
        space = "DHW"[-self.rank :]
        return f"NC{space}" if channels_first(self.data_format) else f"N{space}C"

    def _channels(self, shape: Any) -> int:
        if tf.TensorShape(shape).ndims not in (None, self.rank + 2):
            raise ValueError(f"layer '{self.name}' takes inputs of rank {self.rank + 2}, not of shape {shape}")
        return known_extent(shape, self, self._layout.index("C"))


class _Filtering(Affine, _Windowed):
    """What all convolutions share. A subclass makes its kernels in `build`, and applies them in `_convolve`."""

    filters: int
    kernel_size: tuple[int, ...]
    strides: tuple[int, ...]
    dilation_rate: tuple[int, ...]

    def _keep(self, arguments: dict[str, Any]) -> None:
        sizes = {name: self._per_axis(name, arguments.get(name, 1)) for name in _SIZES}
        super()._keep(arguments | sizes)

    def call(self, inputs: Any) -> tf.Tensor:
        return self._finish(self._convolve(inputs), "NCHW" if channels_first(self.data_format) else None)

    def _convolve(self, inputs: tf.Tensor) -> tf.Tensor:
        raise NotImplementedError


class _Conv(_Filtering):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self._keep(locals())

    def build(self, input_shape: Any) -> None:
        self.kernel = self._weight("kernel", [*self.kernel_size, self._channels(input_shape), self.filters])
        self._add_bias(self.filters)
        self.built = True

    def _convolve(self, inputs: tf.Tensor) -> tf.Tensor:
        padding, dilations = self.padding.upper(), self.dilation_rate
        if padding == "CAUSAL" and self.rank == 1:
            reach = dilations[0] * (self.kernel_size[0] - 1)
            inputs, padding = tf.pad(inputs, [[reach * (axis == "W"), 0] for axis in self._layout]), "VALID"
        return tf.nn.convolution(inputs, self.kernel, padding, self.strides, dilations, None, self._layout)


class Conv1D(_Conv):
    """A convolution along one axis, with a bias and an activation. `padding` is "valid", "same" or "causal"."""

    rank = 1


class Conv2D(_Conv):
    """A convolution of images, with a bias and an activation."""

    rank = 2


class Conv3D(_Conv):
    """A convolution of volumes, with a bias and an activation."""

    rank = 3


class _ConvTranspose(_Filtering):
    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self._keep(locals())

    def build(self, input_shape: Any) -> None:
        self.kernel = self._weight("kernel", [*self.kernel_size, self.filters, self._channels(input_shape)])
        self._add_bias(self.filters)
        self.built = True

    def _convolve(self, inputs: tf.Tensor) -> tf.Tensor:
        layout, padding, strides = self._layout, self.padding.upper(), self.strides
        extents: list[Any] = [tf.shape(inputs)[k] if n is None else n for k, n in enumerate(inputs.shape.as_list())]
        extents[layout.index("C")] = self.filters
        for letter, size, stride in zip("DHW"[-self.rank :], self.kernel_size, strides, strict=True):
            axis = layout.index(letter)
            extents[axis] = extents[axis] * stride + (max(size - stride, 0) if padding == "VALID" else 0)
        transpose = tf.nn.conv2d_transpose if self.rank == 2 else tf.nn.conv3d_transpose
        return transpose(inputs, self.kernel, extents, strides, padding, layout)


class Conv2DTranspose(_ConvTranspose):
    """The transpose of a convolution of images, which enlarges them by `strides`."""

    rank = 2


class Conv3DTranspose(_ConvTranspose):
    """The transpose of a convolution of volumes, which enlarges them by `strides`."""

    rank = 3


class SeparableConv2D(_Filtering):
    """A convolution of each channel by itself, and then a 1x1 convolution that mixes them."""

    rank = 2
    depth_multiplier: int

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: str = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = None,
        pointwise_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self._keep(locals())

    def build(self, input_shape: Any) -> None:
        channels, copies = self._channels(input_shape), self.depth_multiplier
        window = self.kernel_size
        self.depthwise_kernel = self._weight("depthwise_kernel", [*window, channels, copies], "depthwise")
        self.pointwise_kernel = self._weight("pointwise_kernel", [1, 1, channels * copies, self.filters], "pointwise")
        self._add_bias(self.filters)
        self.built = True

    def _convolve(self, inputs: tf.Tensor) -> tf.Tensor:
        steps = dict(zip("HW", self.strides, strict=True))
        kernels, strides = (self.depthwise_kernel, self.pointwise_kernel), [steps.get(axis, 1) for axis in self._layout]
        rate = self.dilation_rate
        return tf.nn.separable_conv2d(inputs, *kernels, strides, self.padding.upper(), rate, data_format=self._layout)


class _Pooling(_Windowed):
    kind: str

    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: str = "valid",
        data_format: str | None = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = self._per_axis("pool_size", pool_size)
        self.strides = self._per_axis("strides", pool_size if strides is None else strides)
        self.padding, self.data_format = padding, data_format

    def call(self, inputs: Any) -> tf.Tensor:
        pool = getattr(tf.nn, f"{self.kind}_pool{self.rank}d")
        return pool(inputs, self.pool_size, self.strides, self.padding.upper(), self._layout)


def _pooling(name: str, kind: str, rank: int) -> type[_Pooling]:
    doc = f"The {'maximum' if kind == 'max' else 'mean'} of each {rank}-dimensional window."
    return type(name, (_Pooling,), {"kind": kind, "rank": rank, "__doc__": doc})


MaxPooling1D, MaxPooling2D, MaxPooling3D = (_pooling(f"MaxPooling{n}D", "max", n) for n in (1, 2, 3))
AveragePooling1D, AveragePooling2D, AveragePooling3D = (_pooling(f"AveragePooling{n}D", "avg", n) for n in (1, 2, 3))


class GlobalAveragePooling2D(Layer):
    """The mean of each channel of each image."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = data_format

    def call(self, inputs: Any) -> tf.Tensor:
        images = tf.ensure_shape(inputs, [None] * 4)
        return tf.reduce_mean(images, [2, 3] if channels_first(self.data_format) else [1, 2])
