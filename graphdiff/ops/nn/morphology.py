"""Greyscale dilation: a maximum pool that first adds a filter to each window."""

from typing import Any, ClassVar

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_matching,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.nn.pooling_ops import first_winners, for_each_tap, largest, only_winners, over_taps, send_back
from graphdiff.ops.nn.window_arguments import paddings, window_attrs
from graphdiff.ops.nn.windows import Sweep, count_windows, sweep, unfold


@register_op("Dilation2D")
class Dilation2D(Op):
    """The maximum over each window of the input plus the filter, channel by channel."""

    input_names: ClassVar[tuple[str, ...]] = ("input", "filter")

    def settings(self, image: Any, kernel: Any) -> list[tuple[Any, ...]]:
        padding = paddings(self.padding, self.explicit_paddings, 4)
        return list(zip(image, (1, *kernel[:2], 1), self.strides, self.rates, padding, strict=True))

    def infer(self, image: TensorSpec, kernel: TensorSpec, *others: TensorSpec) -> TensorSpec:
        self.require_kind(image, "iuf")
        self.require_same_dtype(image, kernel, *others)
        if self.strides[::3] + self.rates[::3] != (1, 1, 1, 1):
            raise ValueError("strides and rates must be 1 on the batch and channel axes")
        dims, taps = self.require_rank(image, 4), self.require_rank(kernel, 3)
        if None not in (dims[3], taps[2]) and dims[3] != taps[2]:
            raise ValueError(f"the input has {dims[3]} channels, but the filter has {taps[2]}")
        dims = (*dims[:3], taps[2] if dims[3] is None else dims[3])
        return TensorSpec(image.dtype, [count_windows(*axis) for axis in self.settings(dims, taps)])

    def candidates(self, image: ir.Value, kernel: ir.Value) -> tuple[ir.Value, list[Sweep]]:
        sweeps = [sweep(*axis) for axis in self.settings(image.shape, kernel.shape)]
        height, width, channels = kernel.shape
        return unfold(image, sweeps) + ir.reshape(kernel, (height, 1, width, channels, 1)), sweeps

    def winners(self, image: ir.Value, kernel: ir.Value) -> tuple[ir.Value, list[Sweep]]:
        sums, sweeps = self.candidates(image, kernel)
        return first_winners(sums, largest(sums, sweeps), sweeps), sweeps

    def lower(self, image: ir.Value, kernel: ir.Value, *others: ir.Value) -> ir.Value:
        return largest(*self.candidates(image, kernel))


@register_op("Dilation2DBackpropInput", position=0)
@register_op("Dilation2DBackpropFilter", position=1)
class Backprop(Dilation2D):
    """The gradient of a dilation for one of its inputs."""

    input_names = ("input", "filter", "out_backprop")

    def infer(self, image: TensorSpec, kernel: TensorSpec, *others: TensorSpec) -> TensorSpec:
        merge_dims(super().infer(image, kernel, *others).shape, others[0].shape)
        return (image, kernel)[self.position]

    def lower(self, image: ir.Value, kernel: ir.Value, *others: ir.Value) -> ir.Value:
        winners, sweeps = self.winners(image, kernel)
        if self.position == 0:
            return send_back(others[0], sweeps, winners)
        total = ir.reduce("add", only_winners(for_each_tap(others[0]), winners, sweeps), [0, 2, 4])
        return ir.reshape(total, kernel.shape)


@register_op("Dilation2DGradGrad")
class Dilation2DGradGrad(Dilation2D):
    """How a dilation changes as its input and its filter move in given directions."""

    input_names = ("input", "filter", "input_direction", "filter_direction")

    def lower(self, image: ir.Value, kernel: ir.Value, *others: ir.Value) -> ir.Value:
        return over_taps("add", only_winners(self.candidates(*others)[0], *self.winners(image, kernel)))


def dilation2d(
    input: Any,
    filter: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    filters: Any = None,
    dilations: Any = None,
) -> Tensor:
    """The maximum over each window of an NHWC image plus a filter of shape `[height, width, channels]`."""
    attrs = window_attrs(2, "NHWC", padding, strides=strides, rates=renamed("dilations", dilations, "rates", rates))
    return apply_op("Dilation2D", convert_matching(input, renamed("filters", filters, "filter", filter)), name, **attrs)


@RegisterGradient("Dilation2D")
def _Dilation2DGrad(op: Operation, grad: Tensor) -> list[Tensor]:
    return [apply_op(f"Dilation2DBackprop{part}", [*op.inputs[:2], grad], **op.attrs) for part in ("Input", "Filter")]


@RegisterGradient("Dilation2DBackpropInput")
@RegisterGradient("Dilation2DBackpropFilter")
def _Dilation2DBackpropGrad(op: Operation, grad: Tensor) -> list[Tensor]:
    image_zeros, filter_zeros = map(zeros_like, op.inputs[:2])
    directions = (grad, filter_zeros) if op.type.endswith("Input") else (image_zeros, grad)
    return [image_zeros, filter_zeros, apply_op("Dilation2DGradGrad", [*op.inputs[:2], *directions], **op.attrs)]


@RegisterGradient("Dilation2DGradGrad")
def _Dilation2DGradGradGrad(op: Operation, grad: Tensor) -> list[Tensor]:
    return [*map(zeros_like, op.inputs[:2]), *_Dilation2DGrad(op, grad)]
