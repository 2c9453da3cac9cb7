"""The functions that build convolutions.

Images are `[batch, *spatial, channels]`, or `[batch, channels, *spatial]` in a `data_format` that starts with "NC".
Filters are `[*taps, in_channels, out_channels]`. Strides and dilations are one number, one for each spatial axis, or
one for each axis. Padding is "SAME", "VALID", or the amounts before and after each axis.
"""

from typing import Any

from graphdiff.graph import Tensor, apply_op, convert_matching, convert_to_tensor, name_scope
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import expand_dims, squeeze
from graphdiff.ops.nn.convolution_ops import CONV2D, CONV3D, DEPTHWISE, Family
from graphdiff.ops.nn.window_arguments import height_axis, window_attrs

_FAMILIES = {1: CONV2D, 2: CONV2D, 3: CONV3D}


def _attrs(rank: int, strides: Any, padding: Any, data_format: Any, dilations: Any) -> dict[str, Any]:
    return window_attrs(rank, data_format, padding, strides=strides, dilations=dilations)


def _attrs_2d(strides: Any, padding: Any, data_format: Any, dilations: Any, use_cudnn_on_gpu: Any) -> dict[str, Any]:
    """The hint is kept because gradient functions that are copied from TensorFlow read it."""
    return _attrs(2, strides, padding, data_format, dilations) | {"use_cudnn_on_gpu": use_cudnn_on_gpu is not False}


def _convolve(rank: int, image: Any, kernel: Any, name: str | None, attrs: dict[str, Any]) -> Tensor:
    image, kernel = convert_matching(image, kernel)
    if rank > 1:
        return apply_op(_FAMILIES[rank].forward, [image, kernel], name, **attrs)
    with name_scope(name, "conv1d", [image]):
        height = height_axis(attrs)
        result = apply_op(CONV2D.forward, [expand_dims(image, height), expand_dims(kernel, 0)], **attrs)
        return squeeze(result, [height])


def _backprop_input(family: Family, sizes: Any, kernel: Any, grad: Any, name: str | None, attrs: Any) -> Tensor:
    grad, kernel = convert_matching(grad, kernel)
    return apply_op(family.backprop_input, [sizes, kernel, grad], name, **attrs)


def _backprop_filter(family: Family, image: Any, sizes: Any, grad: Any, name: str | None, attrs: Any) -> Tensor:
    image, grad = convert_matching(image, grad)
    return apply_op(family.backprop_filter, [image, sizes, grad], name, **attrs)


def conv1d(
    value: Any = None,
    filters: Any = None,
    stride: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool | None = None,
    data_format: str | None = None,
    name: str | None = None,
    input: Any = None,
    dilations: Any = None,
) -> Tensor:
    """Correlates `[batch, width, channels]` with a filter of shape `[width, in_channels, out_channels]`."""
    attrs = _attrs(1, stride, padding, data_format, dilations)
    return _convolve(1, renamed("input", input, "value", value), filters, name, attrs)


def conv2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """Correlates images with a filter of shape `[height, width, in_channels, out_channels]`.

    If the images have a multiple of `in_channels`, each group of channels gets its own share of the outputs.
    `use_cudnn_on_gpu` is a hint that changes nothing.
    """
    attrs = _attrs_2d(strides, padding, data_format, dilations, use_cudnn_on_gpu)
    return _convolve(2, input, renamed("filters", filters, "filter", filter), name, attrs)


def conv3d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NDHWC",
    dilations: Any = (1, 1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """Correlates volumes with a filter of shape `[depth, height, width, in_channels, out_channels]`."""
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return _convolve(3, input, renamed("filters", filters, "filter", filter), name, attrs)


def convolution(
    input: Any,
    filter: Any = None,
    padding: Any = None,
    strides: Any = None,
    dilation_rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """`conv1d`, `conv2d` or `conv3d`, as the rank of the filter decides."""
    image, kernel = convert_matching(input, renamed("filters", filters, "filter", filter))
    ranks = [kernel.spec.rank, len(data_format) if data_format else None, image.spec.rank]
    rank = next((rank - 2 for rank in ranks if rank is not None), None)
    if rank is None:
        raise ValueError("convolution needs a data_format, or a filter or an input of known rank")
    dilations = renamed("dilations", dilations, "dilation_rate", dilation_rate)
    return _convolve(rank, image, kernel, name or "convolution", _attrs(rank, strides, padding, data_format, dilations))


def atrous_conv2d(value: Any, filters: Any, rate: Any, padding: Any, name: str | None = None) -> Tensor:
    """`conv2d` with the filter's taps `rate` apart."""
    return conv2d(value, filters, 1, padding, dilations=rate, name=name or "convolution")


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Tensor:
    """The transpose of the `conv1d` that takes `output_shape`. The filter is `[width, out_channels, in_channels]`."""
    attrs = _attrs(1, strides, padding, data_format, dilations)
    x, kernel = convert_matching(input, filters)
    with name_scope(name, "conv1d_transpose", [x]):
        height, sizes = height_axis(attrs), convert_to_tensor(output_shape)
        sizes = concat([sizes[: height + 1], [1], sizes[height + 1 :]], 0)
        result = _backprop_input(CONV2D, sizes, expand_dims(kernel, 0), expand_dims(x, height), None, attrs)
        return squeeze(result, [height])


def conv2d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The transpose of the `conv2d` that takes `output_shape`. The filter ends in `out_channels, in_channels`."""
    x, kernel = renamed("input", input, "value", value), renamed("filters", filters, "filter", filter)
    attrs = _attrs_2d(strides, padding, data_format, dilations, True)
    return _backprop_input(CONV2D, output_shape, kernel, x, name or "conv2d_transpose", attrs)


def conv3d_transpose(
    value: Any = None,
    filter: Any = None,
    output_shape: Any = None,
    strides: Any = None,
    padding: Any = "SAME",
    data_format: str = "NDHWC",
    name: str | None = None,
    input: Any = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The transpose of the `conv3d` that takes `output_shape`. The filter ends in `out_channels, in_channels`."""
    x, kernel = renamed("input", input, "value", value), renamed("filters", filters, "filter", filter)
    attrs = _attrs(3, strides, padding, data_format, dilations)
    return _backprop_input(CONV3D, output_shape, kernel, x, name or "conv3d_transpose", attrs)


def conv2d_backprop_input(
    input_sizes: Any,
    filter: Any = None,
    out_backprop: Any = None,
    strides: Any = None,
    padding: Any = None,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
    filters: Any = None,
) -> Tensor:
    """The gradient of `conv2d` for its input, whose shape, or just height and width, is `input_sizes`."""
    attrs = _attrs_2d(strides, padding, data_format, dilations, use_cudnn_on_gpu)
    kernel = renamed("filters", filters, "filter", filter)
    return _backprop_input(CONV2D, input_sizes, kernel, out_backprop, name, attrs)


def conv2d_backprop_filter(
    input: Any,
    filter_sizes: Any,
    out_backprop: Any,
    strides: Any,
    padding: Any,
    use_cudnn_on_gpu: bool = True,
    data_format: str = "NHWC",
    dilations: Any = (1, 1, 1, 1),
    name: str | None = None,
) -> Tensor:
    """The gradient of `conv2d` for its filter, whose shape is `filter_sizes`."""
    attrs = _attrs_2d(strides, padding, data_format, dilations, use_cudnn_on_gpu)
    return _backprop_filter(CONV2D, input, filter_sizes, out_backprop, name, attrs)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """Correlates each channel with its own filters, from a filter of shape `[height, width, channels, multiplier]`."""
    attrs = _attrs(2, strides, padding, data_format, renamed("dilations", dilations, "rate", rate))
    return apply_op(DEPTHWISE.forward, convert_matching(input, filter), name or "depthwise", **attrs)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    rate: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """`depthwise_conv2d`, then a filter of shape `[1, 1, channels * multiplier, out_channels]` to mix the channels."""
    image, depthwise, pointwise = convert_matching(input, depthwise_filter, pointwise_filter)
    if not pointwise.shape.is_compatible_with([1, 1, None, None]):
        raise ValueError(f"pointwise_filter must have a height and a width of 1, not shape {pointwise.shape}")
    with name_scope(name, "separable_conv2d", [image]) as scope:
        filtered = depthwise_conv2d(image, depthwise, strides, padding, rate, None, data_format, dilations)
        return _convolve(2, filtered, pointwise, scope, _attrs(2, 1, "VALID", data_format, 1))
