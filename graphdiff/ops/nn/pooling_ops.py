"""Pools and their backward ops. Each is a reduction over a view of windows, with a sweep along every axis."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import ir
from codegen.ir.functions import identity
from graphdiff.graph import Op, Operation, RegisterGradient, Tensor, TensorSpec, apply_op, merge_dims, register_op
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.nn.window_arguments import paddings, spatial_part
from graphdiff.ops.nn.windows import Phase, Sweep, count_windows, fold, interleave, sweep, unfold


def _placed(array: np.ndarray, axis: int, rank: int) -> ir.Value:
    """A constant whose axes start at `axis`, among `rank` of them."""
    return ir.constant(array.reshape((1,) * axis + array.shape + (1,) * (rank - axis - array.ndim)))


def over_taps(combiner: ir.Combiner, windows: ir.Value) -> ir.Value:
    return ir.reduce(combiner, windows, range(1, windows.rank, 2))


def for_each_tap(x: ir.Value) -> ir.Value:
    """One value for each window, in a shape that broadcasts over the taps."""
    return ir.reshape(x, interleave(x.shape, [1] * x.rank))


def _inside(windows: ir.Value, sweeps: Sequence[Sweep], otherwise: Any) -> ir.Value:
    """`windows`, with `otherwise` in place of the padding."""
    insides = [(axis, along.inside()) for axis, along in enumerate(sweeps)]
    masks = [_placed(mask, 2 * axis, windows.rank) for axis, mask in insides if not mask.all()]
    return ir.select(functools.reduce(operator.and_, masks), windows, otherwise) if masks else windows


def _tap_numbers(sweeps: Sequence[Sweep]) -> np.ndarray:
    sizes = [along.size for along in sweeps]
    return np.arange(math.prod(sizes), dtype=np.int32).reshape(sizes)


def largest(windows: ir.Value, sweeps: Sequence[Sweep]) -> ir.Value:
    """The maximum of each window, padding aside."""
    return over_taps("max", _inside(windows, sweeps, identity("max", windows.dtype)))


def first_winners(windows: ir.Value, maxima: ir.Value, sweeps: Sequence[Sweep]) -> ir.Value:
    """The number of the first tap in each window that holds its maximum, or NaN."""
    numbers = _tap_numbers(sweeps)
    wins = ir.equal(windows, for_each_tap(maxima)) | ir.not_equal(windows, windows)
    return over_taps("min", ir.select(_inside(wins, sweeps, False), for_taps(ir.constant(numbers)), numbers.size))


def for_taps(x: ir.Value) -> ir.Value:
    """One value for each tap, in a shape that broadcasts over the windows."""
    return ir.reshape(x, interleave([1] * x.rank, x.shape))


def only_winners(windows: ir.Value, winners: ir.Value, sweeps: Sequence[Sweep]) -> ir.Value:
    """`windows`, with zeros at all but the winning taps."""
    return ir.select(ir.equal(for_taps(ir.constant(_tap_numbers(sweeps))), for_each_tap(winners)), windows, 0)


def send_back(grad: ir.Value, sweeps: Sequence[Sweep], winners: ir.Value | None = None) -> ir.Value:
    """Adds each window's gradient to all of its elements, or just to its winner."""

    def reaching(x: ir.Value, phases: list[Phase]) -> ir.Value:
        windows = unfold(x, [phase.source for phase in phases])
        return ir.reshape(windows, interleave(windows.shape[::2], windows.shape[1::2], [1] * x.rank))

    def collect(phases: list[Phase]) -> ir.Value:
        terms = reaching(grad, phases)
        if winners is not None:
            numbers = np.zeros((), np.int32)
            for phase, along in zip(phases, sweeps, strict=True):
                numbers = np.add.outer(numbers * along.size, phase.tap_numbers()[None])
            terms = ir.select(ir.equal(reaching(winners, phases), numbers), terms, 0)
        return ir.reduce("add", terms, range(1, terms.rank, 3))

    return fold(collect, tuple(along.extent for along in sweeps), grad.dtype, sweeps)


def _averaged(totals: ir.Value, sweeps: Sequence[Sweep]) -> ir.Value:
    """Divides by the number of elements in each window, padding aside."""
    counts = np.ones((), totals.dtype)
    for along in sweeps:
        inside = along.inside().sum(1).astype(totals.dtype)
        counts = np.multiply.outer(counts, inside if (inside != along.size).any() else totals.dtype.type([along.size]))
    return totals / np.maximum(counts, 1)


class Pool(Op):
    """An op with a window, a stride and a dilation for each axis."""

    def settings(self, dims: Any) -> list[tuple[Any, ...]]:
        padding = paddings(self.padding, self.explicit_paddings, len(self.ksize))
        return list(zip(dims, self.ksize, self.strides, self.dilations, padding, strict=True))

    def sweeps(self, shape: ir.Shape) -> list[Sweep]:
        return [sweep(*axis) for axis in self.settings(shape)]

    def pooled(self, x: TensorSpec) -> TensorSpec:
        self.require_kind(x, self.kinds)
        steps = np.maximum(self.ksize, self.strides)
        if steps[0] > 1:
            raise ValueError("ksize and strides must be 1 on the batch axis")
        spatial = math.prod(spatial_part(steps, self.data_format))
        if steps.prod() > spatial and (spatial > 1 or not self.pools_channels):
            raise ValueError(f"ksize and strides must be 1 on the channel axis, with data_format {self.data_format}")
        dims = self.require_rank(x, len(self.ksize))
        return TensorSpec(x.dtype, [count_windows(*axis) for axis in self.settings(dims)])


class AvgPool(Pool):
    """The mean of each window. Padding does not count."""

    kinds, pools_channels = "f", False

    def infer(self, x: TensorSpec) -> TensorSpec:
        return self.pooled(x)

    def lower(self, x: ir.Value) -> ir.Value:
        sweeps = self.sweeps(x.shape)
        return _averaged(over_taps("add", unfold(x, sweeps)), sweeps)


class AvgPoolGrad(Pool):
    """The gradient of an average pool."""

    input_names = ("orig_input_shape", "grad")
    static_inputs = (0,)
    kinds, pools_channels = "f", False

    def infer(self, shape: TensorSpec, grad: TensorSpec) -> TensorSpec:
        result = TensorSpec(grad.dtype, self.shape_from(shape))
        merge_dims(self.pooled(result).shape, grad.shape)
        return TensorSpec(grad.dtype, self.require_rank(result, len(self.ksize)))

    def lower(self, shape: np.ndarray, grad: ir.Value) -> ir.Value:
        sweeps = self.sweeps(self.result_shape)
        return send_back(_averaged(grad, sweeps), sweeps)


class MaxPool(Pool):
    """The maximum of each window. On a tie, the first element gets the gradient."""

    kinds, pools_channels = "iuf", True

    def infer(self, x: TensorSpec) -> TensorSpec:
        return self.pooled(x)

    def lower(self, x: ir.Value) -> ir.Value:
        sweeps = self.sweeps(x.shape)
        return largest(unfold(x, sweeps), sweeps)


class MaxPoolGrad(Pool):
    """The gradient of a maximum pool."""

    input_names = ("orig_input", "orig_output", "grad")
    kinds, pools_channels = "f", True

    def infer(self, x: TensorSpec, y: TensorSpec, grad: TensorSpec) -> TensorSpec:
        merge_dims(self.pooled(x).shape, grad.shape)
        return TensorSpec(x.dtype, self.require_rank(x, len(self.ksize)))

    def lower(self, x: ir.Value, y: ir.Value, grad: ir.Value) -> ir.Value:
        sweeps = self.sweeps(x.shape)
        return send_back(grad, sweeps, first_winners(unfold(x, sweeps), y, sweeps))


class MaxPoolGradGrad(MaxPoolGrad):
    """From each window of `grad`, the element at the place of the pool's maximum."""

    def infer(self, x: TensorSpec, y: TensorSpec, grad: TensorSpec) -> TensorSpec:
        merge_dims(x.shape, grad.shape)
        return self.pooled(x)

    def lower(self, x: ir.Value, y: ir.Value, grad: ir.Value) -> ir.Value:
        sweeps = self.sweeps(x.shape)
        winners = first_winners(unfold(x, sweeps), y, sweeps)
        return over_taps("add", only_winners(unfold(grad, sweeps), winners, sweeps))


def _AvgPoolGrad(op: Operation, grad: Tensor) -> Tensor:
    return apply_op(f"{op.type}Grad", [shape_of(op.inputs[0]), grad], **op.attrs)


def _AvgPoolGradGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [None, apply_op(op.type.removesuffix("Grad"), [grad], **op.attrs)]


def _MaxPoolGrad(op: Operation, grad: Tensor) -> Tensor:
    return apply_op(f"{op.type}Grad", [op.inputs[0], op.outputs[0], grad], **op.attrs)


def _MaxPoolGradGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    # Both backward ops are linear in their last input, and each is the transpose of the other.
    transposed = op.type.removesuffix("Grad") if op.type.endswith("GradGrad") else f"{op.type}Grad"
    x, y, _ = op.inputs
    return [zeros_like(x) if needs_gradient(x) else None, None, apply_op(transposed, [x, y, grad], **op.attrs)]


for _pattern, _definition, _gradient in [
    ("AvgPool{}", AvgPool, _AvgPoolGrad),
    ("AvgPool{}Grad", AvgPoolGrad, _AvgPoolGradGrad),
    ("MaxPool{}", MaxPool, _MaxPoolGrad),
    ("MaxPool{}Grad", MaxPoolGrad, _MaxPoolGradGrad),
    ("MaxPool{}GradGrad", MaxPoolGradGrad, _MaxPoolGradGrad),
]:
    for _type in _pattern.format(""), _pattern.format("3D"):
        register_op(_type)(_definition)
        RegisterGradient(_type)(_gradient)
