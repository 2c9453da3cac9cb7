"""Moving blocks of an image into its channels or its batch, and back. Each way is the other's gradient."""

import math
import operator
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import Op, Operation, RegisterGradient, Tensor, TensorSpec, apply_op, merge_dims, register_op
from graphdiff.ops.nn.window_arguments import checked_format
from graphdiff.ops.nn.windows import interleave


def _times(extent: int | None, factor: int | None) -> int | None:
    return None if extent is None or factor is None else extent * factor


def _over(extent: int | None, divisor: int | None, role: str) -> int | None:
    if extent is None or divisor is None:
        return None
    if extent % divisor:
        raise ValueError(f"the {role}, {extent}, is not a multiple of {divisor}")
    return extent // divisor


@register_op("SpaceToDepth", deepens=True)
@register_op("DepthToSpace", deepens=False)
class DepthBlocks(Op):
    """Moves each square of `block_size` pixels a side into the channels of one pixel, or back."""

    widens_float16 = False

    def infer(self, x: TensorSpec) -> TensorSpec:
        side, dims = self.block_size, dict(zip(self.data_format, self.require_rank(x, 4), strict=True))
        if side < 2:
            raise ValueError(f"block_size must be at least 2, not {side}")
        for axis, role in ("H", "height"), ("W", "width"):
            dims[axis] = _over(dims[axis], side, role) if self.deepens else _times(dims[axis], side)
        dims["C"] = _times(dims["C"], side**2) if self.deepens else _over(dims["C"], side**2, "number of channels")
        return TensorSpec(x.dtype, list(dims.values()))

    def lower(self, x: ir.Value) -> ir.Value:
        # y and x count the rows and columns within a block.
        wide, deep = self.data_format.replace("HW", "HyWx"), self.data_format.replace("C", "yxC")
        side = self.block_size
        extents = dict(zip(self.data_format, self.result_shape if self.deepens else x.shape, strict=True))
        extents |= {"y": side, "x": side, "C": extents["C"] // side**2}
        source, target = (wide, deep) if self.deepens else (deep, wide)
        split = ir.reshape(x, [extents[axis] for axis in source])
        return ir.reshape(ir.transpose(split, [source.index(axis) for axis in target]), self.result_shape)


class BatchBlocks(Op):
    """An op on `[batch, *spatial, *rest]`, with a block extent and a pair of margins for each spatial axis."""

    static_inputs = (1, 2)
    widens_float16 = False

    def infer(self, x: TensorSpec, block: TensorSpec, margins: TensorSpec) -> TensorSpec:
        self.require_kind(block, "iu")
        self.require_kind(margins, "iu")
        matrix: Any = merge_dims(margins.shape, (*self.require_rank(block, 1), 2))
        count = matrix[0]
        if x.shape is None or count is None:
            return TensorSpec(x.dtype, None)
        if x.rank <= count:
            raise ValueError(f"the input needs a batch axis and {count} spatial axes")
        sides = block.partial or (None,) * count
        amounts = (margins.rank == 2 and margins.partial) or (None,) * (2 * count)
        if any(n is not None and n < 1 for n in sides) or any(n is not None and n < 0 for n in amounts):
            raise ValueError(f"block_shape must be positive, and {self.input_names[2]} must not be negative")
        totals = [None if None in pair else sum(pair) for pair in zip(amounts[::2], amounts[1::2], strict=True)]
        batch = self.batch(x.shape[0], None if None in sides else math.prod(sides))
        spatial = [
            None if None in axis else self.extent(*axis) for axis in zip(x.shape[1:], sides, totals, strict=False)
        ]
        return TensorSpec(x.dtype, [batch, *spatial, *x.shape[count + 1 :]])

    @staticmethod
    def blocks_first(count: int, rank: int) -> list[int]:
        """From `[batch, blocks, side, blocks, side, …, *rest]` to `[*sides, batch, *blocks, *rest]`."""
        end = 2 * count + 1
        return [*range(2, end, 2), 0, *range(1, end, 2), *range(end, rank)]


@register_op("SpaceToBatchND")
class SpaceToBatch(BatchBlocks):
    """Pads the spatial axes with zeros, and makes an image of the batch from each place within the blocks."""

    input_names = ("input", "block_shape", "paddings")

    def batch(self, images: int | None, places: int | None) -> int | None:
        return _times(images, places)

    def extent(self, extent: int, side: int, margin: int) -> int | None:
        return _over(extent + margin, side, "padded extent")

    def lower(self, x: ir.Value, block: np.ndarray, paddings: np.ndarray) -> ir.Value:
        count, rest = len(block), x.shape[len(block) + 1 :]
        padded = ir.pad(x, *([0, *amounts, *[0] * len(rest)] for amounts in paddings.T.tolist()))
        split = ir.reshape(padded, [x.shape[0], *interleave(self.result_shape[1 : count + 1], block.tolist()), *rest])
        return ir.reshape(ir.transpose(split, self.blocks_first(count, split.rank)), self.result_shape)


@register_op("BatchToSpaceND")
class BatchToSpace(BatchBlocks):
    """Weaves images of the batch into blocks, and crops the spatial axes."""

    input_names = ("input", "block_shape", "crops")

    def batch(self, images: int | None, places: int | None) -> int | None:
        return _over(images, places, "batch size")

    def extent(self, extent: int, side: int, margin: int) -> int | None:
        if extent * side < margin:
            raise ValueError(f"{margin} elements cannot be cropped from an extent of {extent * side}")
        return extent * side - margin

    def lower(self, x: ir.Value, block: np.ndarray, crops: np.ndarray) -> ir.Value:
        batch, sides, rest = self.result_shape[0], block.tolist(), x.shape[len(block) + 1 :]
        split = ir.reshape(x, [*sides, batch, *x.shape[1:]])
        woven = ir.transpose(split, np.argsort(self.blocks_first(len(sides), split.rank)).tolist())
        whole = ir.reshape(woven, [batch, *map(operator.mul, x.shape[1:], sides), *rest])
        return ir.strided_slice(whole, [0, *crops[:, 0].tolist(), *[0] * len(rest)], self.result_shape)


def _depth_blocks(op_type: str, x: Any, block_size: int, name: str | None, data_format: str) -> Tensor:
    return apply_op(
        op_type, [x], name, block_size=operator.index(block_size), data_format=checked_format(data_format, 2)
    )


def space_to_depth(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Tensor:
    """Moves each square of `block_size` pixels a side, row by row, into the channels of one pixel."""
    return _depth_blocks("SpaceToDepth", input, block_size, name, data_format)


def depth_to_space(input: Any, block_size: int, name: str | None = None, data_format: str = "NHWC") -> Tensor:
    """The inverse of `space_to_depth`, also called a pixel shuffle."""
    return _depth_blocks("DepthToSpace", input, block_size, name, data_format)


def space_to_batch_nd(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """Pads the axes after the first with zeros, and gathers each place within the blocks into a batch of its own."""
    return apply_op("SpaceToBatchND", [input, block_shape, paddings], name)


def batch_to_space_nd(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """The inverse of `space_to_batch_nd` with `crops` as its paddings."""
    return apply_op("BatchToSpaceND", [input, block_shape, crops], name)


_INVERSES = {"SpaceToDepth": "DepthToSpace", "SpaceToBatchND": "BatchToSpaceND"}
_INVERSES |= {inverse: op_type for op_type, inverse in _INVERSES.items()}


def _BlocksGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    settings = op.inputs[1:]
    return [apply_op(_INVERSES[op.type], [grad, *settings], **op.attrs), *(None for _ in settings)]


for _type in _INVERSES:
    RegisterGradient(_type)(_BlocksGrad)
