"""The windows of images, each laid out along the channel axis."""

import operator
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import Op, Operation, RegisterGradient, Tensor, TensorSpec, apply_op, register_op
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.lookups import put
from graphdiff.ops.nn.windows import Sweep, count_windows, sweep, unfold

_SWAP_MIDDLE = (0, 1, 3, 2, 4, 5)
"""Between `[batch, y, tap y, x, tap x, channel]` and `[batch, y, x, tap y, tap x, channel]`."""


class Patching(Op):
    def geometry(self, shape: tuple[Any, ...]) -> list[tuple[Any, ...]]:
        return [(shape[a], self.ksizes[a], self.strides[a], self.rates[a], self.padding) for a in (1, 2)]

    def sweeps(self, shape: ir.Shape) -> list[Sweep]:
        return [sweep(*along) for along in self.geometry(shape)]


@register_op("ExtractImagePatches")
class ExtractImagePatches(Patching):
    """At each place of a sliding window, its rows, columns and channels as one vector. Padding is zero."""

    input_names = ("images",)

    def infer(self, images: TensorSpec) -> TensorSpec:
        dims = self.require_rank(images, 4)
        for numbers in (self.ksizes, self.strides, self.rates):
            if len(numbers) != 4 or min(numbers) < 1 or numbers[::3] != (1, 1):
                raise ValueError(f"sizes, strides and rates must be [1, rows, columns, 1], not {list(numbers)}")
        if self.padding not in ("SAME", "VALID"):
            raise ValueError(f"padding must be 'SAME' or 'VALID', not {self.padding!r}")
        depth = dims[3] and self.ksizes[1] * self.ksizes[2] * dims[3]
        return TensorSpec(images.dtype, (dims[0], *(count_windows(*along) for along in self.geometry(dims)), depth))

    def lower(self, images: ir.Value) -> ir.Value:
        return ir.reshape(ir.transpose(unfold(images, self.sweeps(images.shape), 1), _SWAP_MIDDLE), self.result_shape)


@register_op("ExtractImagePatchesGrad")
class ExtractImagePatchesGrad(Patching):
    """Images of a given shape, in which each pixel is the sum of its copies in the patches."""

    input_names = ("patches", "shape")
    static_inputs = (1,)

    def infer(self, patches: TensorSpec, shape: TensorSpec) -> TensorSpec:
        return TensorSpec(patches.dtype, self.shape_from(shape))

    def lower(self, patches: ir.Value, shape: np.ndarray) -> ir.Value:
        dims = self.result_shape
        x = ir.transpose(ir.reshape(patches, (*patches.shape[:3], *self.ksizes[1:3], dims[3])), _SWAP_MIDDLE)
        for axis, along in enumerate(self.sweeps(dims), 1):
            places = np.add.outer(np.arange(along.length) * along.stride, np.arange(along.size) * along.dilation)
            inside = slice(along.before, along.before + along.extent)
            padded = (*x.shape[:axis], max(places.max(initial=0) + 1, inside.stop), *x.shape[axis + 2 :])
            x = ir.slice_axis(put(x, padded, ir.constant(places), axis), axis, inside)
        return x


def extract_patches(images: Any, sizes: Any, strides: Any, rates: Any, padding: str, name: str | None = None) -> Tensor:
    """Each window of a batch of images, flattened. The three lists are `[1, rows, columns, 1]`."""
    lists = {"ksizes": sizes, "strides": strides, "rates": rates}
    attrs = {key: tuple(map(operator.index, numbers)) for key, numbers in lists.items()}
    return apply_op("ExtractImagePatches", [images], name, padding=padding, **attrs)


def extract_image_patches(
    images: Any,
    ksizes: Any = None,
    strides: Any = None,
    rates: Any = None,
    padding: Any = None,
    name: str | None = None,
    sizes: Any = None,
) -> Tensor:
    """`image.extract_patches`, in its older spelling."""
    return extract_patches(images, renamed("sizes", sizes, "ksizes", ksizes), strides, rates, padding, name)


@RegisterGradient("ExtractImagePatches")
def _ExtractImagePatchesGrad(op: Operation, grad: Tensor) -> Tensor:
    return apply_op("ExtractImagePatchesGrad", [grad, shape_of(op.inputs[0])], **op.attrs)


@RegisterGradient("ExtractImagePatchesGrad")
def _ExtractImagePatchesGradGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op("ExtractImagePatches", [grad], **op.attrs), None]
