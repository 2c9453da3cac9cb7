"""The convolution and its two backward ops, which are each other's derivatives, in any number of dimensions.

Each is one product over a view of windows, so no input is unfolded in memory.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    are_compatible,
    format_dims,
    merge_dims,
    register_op,
)
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.nn.window_arguments import paddings, spatial_part
from graphdiff.ops.nn.windows import Phase, Sweep, count_windows, fold, interleave, sweep, unfold

Labels = list[str]


def _labels(prefix: str, count: int) -> Labels:
    return [f"{prefix}{axis}" for axis in range(count)]


def _arranged(x: ir.Value, labels: Labels, order: Labels) -> ir.Value:
    """`x` with its axes in `order`. A label that it lacks becomes an axis of extent 1."""
    extents = dict(zip(labels, x.shape, strict=True))
    moved = ir.transpose(x, [labels.index(label) for label in order if label in extents])
    return ir.reshape(moved, [extents.get(label, 1) for label in order])


def _product(left: ir.Value, left_labels: Labels, right: ir.Value, right_labels: Labels, result: Labels) -> ir.Value:
    """Multiplies group by group along the axis "group", and sums over the labels that `result` lacks."""
    depth = [label for label in right_labels if label not in result]
    rows = [label for label in result if label not in right_labels]
    columns = [label for label in result if label not in left_labels]
    extents = dict(zip(left_labels + right_labels, left.shape + right.shape, strict=True))
    if extents["group"] == 1 or extents["in"] > 1:
        left = _arranged(left, left_labels, ["group", *rows, *depth])
        right = _arranged(right, right_labels, ["group", *depth, *columns])
        return _arranged(ir.contract(left, right, 1, len(depth)), ["group", *rows, *columns], result)
    # A depthwise group is too narrow to be a matrix, so the groups themselves fill the vectors.
    terms = _arranged(left, left_labels, depth + result) * _arranged(right, right_labels, depth + result)
    return ir.reduce("add", terms, range(len(depth)))


class Parts(NamedTuple):
    """The shape of a batch of images."""

    batch: tuple[Any, ...]
    spatial: tuple[Any, ...]
    channels: Any


class ConvolutionFamily(Op):
    """Inside, images are `[batch, *spatial, group, channel]` and filters are `[*taps, in, group, out]`."""

    @property
    def rank(self) -> int:
        return len(self.data_format) - 2

    def parts(self, dims: Any) -> Parts:
        dims = (None,) * (self.rank + 2) if dims is None else dims
        if len(dims) < self.rank + 2:
            raise ValueError(f"shape {format_dims(dims)} must have rank {self.rank + 2}")
        batch, image = dims[: -self.rank - 1], dims[-self.rank - 1 :]
        return Parts(batch, image[:-1], image[-1]) if self.data_format[-1] == "C" else Parts(batch, image[1:], image[0])

    def dims(self, parts: Parts) -> tuple[Any, ...]:
        batch, spatial, channels = parts
        return (*batch, *spatial, channels) if self.data_format[-1] == "C" else (*batch, channels, *spatial)

    def settings(self, image: Any, kernel: Sequence[Any]) -> list[tuple[Any, ...]]:
        """The arguments of `sweep` for each spatial axis."""
        padding = paddings(self.padding, self.explicit_paddings, self.rank + 2)
        lists = (spatial_part(items, self.data_format) for items in (self.strides, self.dilations, padding))
        return list(zip(self.parts(image).spatial, kernel[:-2], *lists, strict=True))

    def output_dims(self, image: Any, kernel: Any) -> tuple[Any, ...]:
        """Checks that the shapes of an input and a filter fit each other."""
        for name, numbers in ("strides", self.strides), ("dilations", self.dilations):
            if math.prod(numbers) != math.prod(spatial_part(numbers, self.data_format)):
                raise ValueError(f"{name} must be 1 on the batch and channel axes, not {list(numbers)}")
        kernel = (None,) * (self.rank + 2) if kernel is None else kernel
        if len(kernel) != self.rank + 2:
            raise ValueError(f"the filter's shape {format_dims(kernel)} must have rank {self.rank + 2}")
        (batch, _, channels), (inputs, outputs) = self.parts(image), kernel[-2:]
        if None not in (channels, inputs) and channels != inputs:
            if self.depthwise or not inputs or not channels or channels % inputs:
                raise ValueError(f"the input has {channels} channels, but the filter takes {inputs}")
            if outputs is not None and outputs % (channels // inputs):
                raise ValueError(f"{outputs} output channels cannot be shared among {channels // inputs} groups")
        if self.depthwise:
            channels = inputs if channels is None else channels
            outputs = None if None in (channels, outputs) else channels * outputs
        return self.dims(Parts(batch, tuple(count_windows(*axis) for axis in self.settings(image, kernel)), outputs))

    def check_operands(self, first: TensorSpec, second: TensorSpec) -> None:
        self.require_kind(first, "fi")
        self.require_same_dtype(first, second)

    def check_backprop(self, image: Any, kernel: Any, out_backprop: TensorSpec) -> None:
        expected = self.output_dims(image, kernel)
        if image is not None and not are_compatible(expected, out_backprop.shape):
            raise ValueError(
                f"an input of shape {format_dims(image)} and a filter of shape {format_dims(kernel)} give shape "
                f"{format_dims(expected)}, not {format_dims(out_backprop.shape)}"
            )

    def geometry(self, image: ir.Shape, kernel: ir.Shape) -> tuple[list[Sweep], ir.Shape]:
        """The sweeps, and the filter's shape inside."""
        *taps, inputs, outputs = kernel
        groups = self.parts(image).channels // inputs if inputs else 1
        inner = (1, inputs, outputs) if self.depthwise else (inputs, groups, outputs // groups)
        return [sweep(*axis) for axis in self.settings(image, kernel)], (*taps, *inner)

    def inward(self, x: ir.Value, groups: int) -> ir.Value:
        batch, spatial, channels = self.parts(x.shape)
        x = ir.reshape(x, self.dims(Parts((math.prod(batch),), spatial, channels)))
        if self.data_format[-1] != "C":
            x = ir.transpose(x, [0, *range(2, x.rank), 1])
        return ir.reshape(x, (*x.shape[:-1], groups, channels // max(groups, 1)))

    def outward(self, x: ir.Value) -> ir.Value:
        x = ir.reshape(x, (*x.shape[:-2], x.shape[-2] * x.shape[-1]))
        if self.data_format[-1] != "C":
            x = ir.transpose(x, [0, x.rank - 1, *range(1, x.rank - 1)])
        return ir.reshape(x, self.result_shape)

    def labels(self) -> tuple[Labels, Labels, Labels]:
        """The axes of the input's windows, the filter and the output."""
        windows, taps = _labels("window", self.rank), _labels("tap", self.rank)
        return (
            ["batch", *interleave(windows, taps), "group", "in"],
            [*taps, "in", "group", "out"],
            ["batch", *windows, "group", "out"],
        )


class Convolution(ConvolutionFamily):
    """Correlates a batch of images with a filter."""

    input_names = ("input", "filter")

    def infer(self, image: TensorSpec, kernel: TensorSpec) -> TensorSpec:
        self.check_operands(image, kernel)
        return TensorSpec(image.dtype, self.output_dims(image.shape, kernel.shape))

    def lower(self, image: ir.Value, kernel: ir.Value) -> ir.Value:
        sweeps, inner = self.geometry(image.shape, kernel.shape)
        window_axes, filter_axes, output_axes = self.labels()
        windows = unfold(self.inward(image, inner[-2]), sweeps, 1)
        return self.outward(_product(windows, window_axes, ir.reshape(kernel, inner), filter_axes, output_axes))


class BackpropInput(ConvolutionFamily):
    """The gradient of a convolution with respect to its input, which is also the transposed convolution."""

    input_names = ("input_sizes", "filter", "out_backprop")
    static_inputs = (0,)

    def image_sizes(self, sizes: TensorSpec) -> Any:
        """As `shape_from`, but a batch size of -1 leaves it to `out_backprop`."""
        self.require_kind(sizes, "iu")
        extents = sizes.partial if sizes.rank == 1 else None
        if extents and len(extents) > self.rank and extents[0] == -1 and all((n or 0) >= 0 for n in extents[1:]):
            return (None, *extents[1:])
        return self.shape_from(sizes)

    def infer(self, sizes: TensorSpec, kernel: TensorSpec, out_backprop: TensorSpec) -> TensorSpec:
        self.check_operands(out_backprop, kernel)
        image, batch = self.image_sizes(sizes), self.parts(out_backprop.shape).batch
        if image is None or len(image) == self.rank:
            channels = None if image is None else self.require_rank(kernel, self.rank + 2)[-2]
            image = self.dims(Parts(batch, image or (None,) * self.rank, channels))
        self.check_backprop(image, kernel.shape, out_backprop)
        parts = self.parts(image)
        if out_backprop.shape is not None:
            image = self.dims(parts._replace(batch=merge_dims(parts.batch, batch) or ()))
        return TensorSpec(kernel.dtype, image)

    def lower(self, sizes: np.ndarray, kernel: ir.Value, out_backprop: ir.Value) -> ir.Value:
        sweeps, inner = self.geometry(self.result_shape, kernel.shape)
        kernel, out_backprop = ir.reshape(kernel, inner), self.inward(out_backprop, inner[-2])
        strides, taps, places = (_labels(prefix, self.rank) for prefix in ("stride", "tap", "place"))

        def collect(phases: list[Phase]) -> ir.Value:
            weights = kernel
            for axis, phase in enumerate(phases):
                weights = phase.select_taps(weights, 2 * axis)
            return _product(
                unfold(out_backprop, [phase.source for phase in phases], 1),
                ["batch", *interleave(strides, taps), "group", "out"],
                weights,
                [*interleave(taps, places), "in", "group", "out"],
                ["batch", *interleave(strides, places), "group", "in"],
            )

        image = (out_backprop.shape[0], *(along.extent for along in sweeps), inner[-2], inner[-3])
        return self.outward(fold(collect, image, kernel.dtype, sweeps, 1))


class BackpropFilter(ConvolutionFamily):
    """The gradient of a convolution with respect to its filter."""

    input_names = ("input", "filter_sizes", "out_backprop")
    static_inputs = (1,)

    def infer(self, image: TensorSpec, sizes: TensorSpec, out_backprop: TensorSpec) -> TensorSpec:
        self.check_operands(image, out_backprop)
        kernel = self.shape_from(sizes)
        self.check_backprop(image.shape, kernel, out_backprop)
        return TensorSpec(image.dtype, kernel or (None,) * (self.rank + 2))

    def lower(self, image: ir.Value, sizes: np.ndarray, out_backprop: ir.Value) -> ir.Value:
        sweeps, inner = self.geometry(image.shape, self.result_shape)
        window_axes, filter_axes, output_axes = self.labels()
        windows = unfold(self.inward(image, inner[-2]), sweeps, 1)
        total = _product(windows, window_axes, self.inward(out_backprop, inner[-2]), output_axes, filter_axes)
        return ir.reshape(total, self.result_shape)


class Family(NamedTuple):
    """The three op types of one kind of convolution."""

    forward: str
    backprop_input: str
    backprop_filter: str

    def register(self, depthwise: bool = False) -> None:
        definitions = Convolution, BackpropInput, BackpropFilter
        gradients = self._forward_gradient, self._backprop_input_gradient, self._backprop_filter_gradient
        for op_type, definition, gradient in zip(self, definitions, gradients, strict=True):
            register_op(op_type, depthwise=depthwise)(definition)
            RegisterGradient(op_type)(gradient)

    def _forward_gradient(self, op: Operation, grad: Tensor) -> list[Tensor]:
        image, kernel = op.inputs
        return [
            apply_op(self.backprop_input, [shape_of(image), kernel, grad], **op.attrs),
            apply_op(self.backprop_filter, [image, shape_of(kernel), grad], **op.attrs),
        ]

    def _backprop_input_gradient(self, op: Operation, grad: Tensor) -> list[Tensor | None]:
        _, kernel, out_backprop = op.inputs
        return [
            None,
            apply_op(self.backprop_filter, [grad, shape_of(kernel), out_backprop], **op.attrs),
            apply_op(self.forward, [grad, kernel], **op.attrs),
        ]

    def _backprop_filter_gradient(self, op: Operation, grad: Tensor) -> list[Tensor | None]:
        image, _, out_backprop = op.inputs
        return [
            apply_op(self.backprop_input, [shape_of(image), grad, out_backprop], **op.attrs),
            None,
            apply_op(self.forward, [image, grad], **op.attrs),
        ]


CONV2D = Family("Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter")
CONV3D = Family("Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2")
DEPTHWISE = Family("DepthwiseConv2dNative", "DepthwiseConv2dNativeBackpropInput", "DepthwiseConv2dNativeBackpropFilter")
CONV2D.register()
CONV3D.register()
DEPTHWISE.register(depthwise=True)
