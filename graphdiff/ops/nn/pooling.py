"""The functions that build pools. Their layouts, strides and padding are those of convolutions."""

from typing import Any

import numpy as np

from graphdiff.graph import Tensor, apply_op, convert_to_tensor, name_scope
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.shapes import expand_dims, squeeze
from graphdiff.ops.nn.window_arguments import height_axis, window_attrs


def _pool(
    op_type: str,
    rank: int,
    value: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: Any,
    name: str | None,
    dilations: Any = None,
) -> Tensor:
    attrs = window_attrs(rank, data_format, padding, ksize=ksize, strides=strides, dilations=dilations)
    x = convert_to_tensor(value)
    if rank > 1:
        return apply_op(op_type + "3D" * (rank == 3), [x], name, **attrs)
    with name_scope(name, "AvgPool1D" if op_type == "AvgPool" else "MaxPool1d", [x]):
        height = height_axis(attrs)
        return squeeze(apply_op(op_type, [expand_dims(x, height)], **attrs), [height])


def avg_pool(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The mean of each window of a batch of images. Padding does not count."""
    return _pool("AvgPool", 2, renamed("input", input, "value", value), ksize, strides, padding, data_format, name)


def max_pool(
    value: Any = None,
    ksize: Any = None,
    strides: Any = None,
    padding: Any = None,
    data_format: str = "NHWC",
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """The maximum of each window of a batch of images. On a tie, the first element gets the gradient."""
    return _pool("MaxPool", 2, renamed("input", input, "value", value), ksize, strides, padding, data_format, name)


def avg_pool1d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NWC", name: str | None = None
) -> Tensor:
    """`avg_pool` for `[batch, width, channels]`."""
    return _pool("AvgPool", 1, input, ksize, strides, padding, data_format, name)


def avg_pool3d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NDHWC", name: str | None = None
) -> Tensor:
    """`avg_pool` for `[batch, depth, height, width, channels]`."""
    return _pool("AvgPool", 3, input, ksize, strides, padding, data_format, name)


def max_pool1d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NWC", name: str | None = None
) -> Tensor:
    """`max_pool` for `[batch, width, channels]`."""
    return _pool("MaxPool", 1, input, ksize, strides, padding, data_format, name)


def max_pool2d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """The same as `max_pool`."""
    return _pool("MaxPool", 2, input, ksize, strides, padding, data_format, name or "MaxPool2d")


def max_pool3d(
    input: Any, ksize: Any, strides: Any, padding: Any, data_format: str = "NDHWC", name: str | None = None
) -> Tensor:
    """`max_pool` for `[batch, depth, height, width, channels]`."""
    return _pool("MaxPool", 3, input, ksize, strides, padding, data_format, name)


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    padding: Any,
    dilation_rate: Any = None,
    strides: Any = None,
    name: str | None = None,
    data_format: str | None = None,
    dilations: Any = None,
) -> Tensor:
    """An "AVG" or "MAX" pool over as many spatial axes as `window_shape` has, with strides of 1 by default."""
    if pooling_type not in ("AVG", "MAX"):
        raise ValueError(f"pooling_type must be 'AVG' or 'MAX', not {pooling_type!r}")
    op_type, dilations = f"{pooling_type.title()}Pool", renamed("dilations", dilations, "dilation_rate", dilation_rate)
    name = name or f"{pooling_type.lower()}_pool"
    return _pool(op_type, np.size(window_shape), input, window_shape, strides, padding, data_format, name, dilations)
