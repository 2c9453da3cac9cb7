"""Joining tensors along an axis, and cutting them apart. Each is the other's gradient."""

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorLike,
    TensorSpec,
    apply_op,
    convert_matching,
    convert_to_tensor,
    create_op,
    merge_dims,
    register_op,
)
from graphdiff.graph.nest import as_list, flatten
from graphdiff.graph.shapes import MOST_AXES
from graphdiff.ops.arguments import known_integer, positive_axis
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.shapes import shape_of


def _with_extent(dims: tuple[Any, ...], axis: int, extent: int | None) -> tuple[Any, ...]:
    return (*dims[:axis], extent, *dims[axis + 1 :])


def _may_be_extents(pieces: Sequence[TensorSpec], rank: int) -> bool:
    return pieces[0].dtype.is_integer and all(piece.rank in (rank, None) for piece in pieces)


@register_op("ConcatV2")
class Concat(Op):
    """The pieces, end to end along an axis, which is the last input."""

    static_inputs = (-1,)
    widens_float16 = False

    def infer(self, *inputs: TensorSpec) -> TensorSpec:
        *pieces, axis_input = inputs
        self.require_same_dtype(*pieces)
        dtype, axis = pieces[0].dtype, known_integer(axis_input, "the axis")
        rank = next((piece.rank for piece in pieces if piece.shape is not None), None)
        if rank == 0:
            raise ValueError("scalars cannot be concatenated\nJoin them with tf.stack.")
        if rank is None or axis is None:
            return TensorSpec(dtype, None if rank is None else (None,) * rank)
        axis, shapes = positive_axis(axis, rank), [self.require_rank(piece, rank) for piece in pieces]
        try:
            others: list[Any] = [_with_extent(dims, axis, None) for dims in shapes]
            shared: Any = functools.reduce(merge_dims, others)
        except ValueError:
            raise ValueError(f"the shapes may differ only along axis {axis}") from None
        extents = [dims[axis] for dims in shapes]
        return TensorSpec(dtype, _with_extent(shared, axis, None if None in extents else sum(extents)))

    def known_elements(self, *inputs: TensorSpec) -> Any:
        """For a shape such as `concat([[n], [3]], 0)`, where the rank of `n` is not known."""
        pieces = inputs[:-1]
        if not _may_be_extents(pieces, 1) or any(piece.shape and (piece.shape[0] or 0) > MOST_AXES for piece in pieces):
            return None
        parts = [piece.partial for piece in pieces]
        return None if None in parts or sum(map(len, parts)) > MOST_AXES else [n for part in parts for n in part]

    def lower(self, *inputs: Any) -> ir.Value:
        return ir.concat(inputs[:-1], inputs[-1].item())


def _check_count(pieces: int, least: int) -> None:
    if not least <= pieces <= 2**20:
        raise ValueError(f"the number of pieces must be from {least} to {2**20:,}, not {pieces}")


class Cut(Op):
    """Consecutive pieces of a tensor along one axis."""

    widens_float16 = False

    def pieces(self, x: TensorSpec, axis_input: TensorSpec, sizes: Any) -> list[TensorSpec]:
        """The outputs, where `sizes` takes the extent of the axis to the extents of the pieces."""
        axis = known_integer(axis_input, "the axis")
        if x.shape is None or axis is None:
            return [TensorSpec(x.dtype, None if x.shape is None else (None,) * x.rank)] * self.num_split
        axis = positive_axis(axis, x.rank)
        return [TensorSpec(x.dtype, _with_extent(x.shape, axis, size)) for size in sizes(x.shape[axis])]

    def cut(self, x: ir.Value, axis: int) -> list[ir.Value]:
        edges = itertools.accumulate((piece.shape[axis] for piece in self.inferred), initial=0)
        return [ir.slice_axis(x, axis, slice(start, stop)) for start, stop in itertools.pairwise(edges)]


@register_op("Split")
class Split(Cut):
    """`num_split` equal pieces."""

    input_names = ("axis", "value")
    static_inputs = (0,)

    def infer(self, axis: TensorSpec, x: TensorSpec) -> list[TensorSpec]:
        _check_count(self.num_split, 1)
        return self.pieces(x, axis, self._sizes)

    def _sizes(self, extent: int | None) -> list[int | None]:
        if extent is not None and extent % self.num_split:
            raise ValueError(f"an extent of {extent} does not divide into {self.num_split} equal pieces")
        return [None if extent is None else extent // self.num_split] * self.num_split

    def lower(self, axis: np.ndarray, x: ir.Value) -> list[ir.Value]:
        return self.cut(x, axis.item())


@register_op("SplitV")
class SplitV(Cut):
    """Pieces of given sizes, of which one may be -1."""

    input_names = ("value", "size_splits", "axis")
    static_inputs = (1, 2)

    def infer(self, x: TensorSpec, sizes: TensorSpec, axis: TensorSpec) -> list[TensorSpec]:
        self.require_kind(sizes, "iu")
        _check_count(self.num_split, 0)
        merge_dims(sizes.shape, (self.num_split,))
        return self.pieces(x, axis, functools.partial(_completed, sizes.partial or (None,) * self.num_split))

    def lower(self, x: ir.Value, sizes: np.ndarray, axis: np.ndarray) -> list[ir.Value]:
        return self.cut(x, axis.item())


def _completed(sizes: tuple[Any, ...], extent: int | None) -> list[int | None]:
    given = [size for size in sizes if size not in (None, -1)]
    if sizes.count(-1) > 1 or min(given, default=0) < 0:
        raise ValueError(f"sizes {list(sizes)} may have one -1 and no other negative size")
    rest = None if extent is None or None in sizes else extent - sum(given)
    if rest is not None and (rest < 0 if -1 in sizes else rest != 0):
        raise ValueError(f"sizes {list(sizes)} do not add up to the extent {extent}")
    return [rest if size == -1 else size for size in sizes]


@register_op("Pack")
class Pack(Op):
    """Tensors of one shape, side by side along a new axis."""

    widens_float16 = False

    def infer(self, *pieces: TensorSpec) -> TensorSpec:
        self.require_same_dtype(*pieces)
        dims = functools.reduce(merge_dims, (piece.shape for piece in pieces))
        if dims is None:
            return TensorSpec(pieces[0].dtype, None)
        axis = positive_axis(self.axis, len(dims) + 1)
        return TensorSpec(pieces[0].dtype, (*dims[:axis], len(pieces), *dims[axis:]))

    def known_elements(self, *inputs: TensorSpec) -> Any:
        """For a shape such as `[n, 3]`, where the rank of `n` is not known."""
        if not _may_be_extents(inputs, 0):
            return None
        return [piece.partial[0] if piece.shape == () else None for piece in inputs]

    def lower(self, *pieces: ir.Value) -> ir.Value:
        axis = self.axis % len(self.result_shape)
        return ir.concat([ir.reshape(piece, _with_extent(self.result_shape, axis, 1)) for piece in pieces], axis)


@register_op("Unpack")
class Unpack(Op):
    """The `num` slices of a tensor along an axis, without that axis."""

    widens_float16 = False

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        _check_count(self.num, 0)
        if x.shape is None:
            return [x] * self.num
        axis = positive_axis(self.axis, x.rank)
        if x.shape[axis] not in (None, self.num):
            raise ValueError(f"axis {axis} has extent {x.shape[axis]}, not {self.num}")
        return [TensorSpec(x.dtype, x.shape[:axis] + x.shape[axis + 1 :])] * self.num

    def lower(self, x: ir.Value) -> list[ir.Value]:
        return [ir.reshape(ir.slice_axis(x, self.axis, slice(i, i + 1)), self.result_shape) for i in range(self.num)]


def concat(values: Any, axis: Any, name: str | None = "concat") -> Tensor:
    """The tensors in `values`, end to end along `axis`."""
    values = as_list(values)
    if not values:
        raise ValueError("concat needs at least one tensor")
    if len(values) == 1:
        return identity(values[0], name)
    return apply_op("ConcatV2", [*convert_matching(*values), axis], name, N=len(values))


def split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: int | None = None, name: str | None = "split"
) -> list[Tensor]:
    """`value` cut along `axis`, into a number of equal pieces or into pieces of given sizes (one may be -1).

    `num` is the number of sizes, for when that is not known.
    """
    x = convert_to_tensor(value)
    if not isinstance(num_or_size_splits, TensorLike | list | tuple) and np.ndim(num_or_size_splits) == 0:
        return list(create_op("Split", [axis, x], name, num_split=operator.index(num_or_size_splits)).outputs)
    with x.graph.as_default():
        sizes = convert_to_tensor(num_or_size_splits)
    if num is None:
        num = sizes.spec.shape[0] if sizes.spec.rank == 1 else None
    if num is None:
        raise ValueError(f"the number of pieces is not known from sizes of shape {sizes.shape}; give a vector, and num")
    return list(create_op("SplitV", [x, sizes, axis], name, num_split=operator.index(num)).outputs)


def stack(values: Any, axis: int = 0, name: str | None = "stack") -> Tensor:
    """The tensors in `values`, which have one shape, side by side along a new `axis`."""
    has_arrays = isinstance(values, list | tuple) and any(
        isinstance(x, TensorLike | np.ndarray) for x in flatten(values)
    )
    if axis == 0 and not has_arrays:
        return convert_to_tensor(values, name=name)
    pieces = convert_matching(*values)
    return apply_op("Pack", pieces, name, axis=operator.index(axis), N=len(pieces))


def unstack(value: Any, num: int | None = None, axis: int = 0, name: str | None = "unstack") -> list[Tensor]:
    """The slices of `value` along `axis`. `num` is their number, for when that extent is not known."""
    x = convert_to_tensor(value)
    if num is None and x.spec.shape is not None:
        num = x.spec.shape[positive_axis(axis, x.spec.rank)]
    if num is None:
        raise ValueError(f"the number of slices along axis {axis} is not known from shape {x.shape}; give num")
    return list(create_op("Unpack", [x], name, num=operator.index(num), axis=operator.index(axis)).outputs)


def _extent(x: Tensor, axis: Tensor) -> Any:
    """The extent of `x` along `axis`: an `int` if it is known, or else a scalar tensor."""
    place = axis.spec.value
    known = None if place is None or x.spec.shape is None else x.spec.shape[place.item()]
    return shape_of(x)[axis] if known is None else known


@RegisterGradient("ConcatV2")
def _ConcatGrad(op: Operation, grad: Tensor) -> Sequence[Tensor | None]:
    *pieces, axis = op.inputs
    return [*split(grad, [_extent(piece, axis) for piece in pieces], axis, len(pieces)), None]


@RegisterGradient("Split")
def _SplitGrad(op: Operation, *grads: Tensor) -> list[Tensor | None]:
    return [None, concat(grads, op.inputs[0])]


@RegisterGradient("SplitV")
def _SplitVGrad(op: Operation, *grads: Tensor) -> list[Tensor | None]:
    return [concat(grads, op.inputs[2]), None, None]


@RegisterGradient("Pack")
def _PackGrad(op: Operation, grad: Tensor) -> list[Tensor]:
    return unstack(grad, len(op.inputs), op.get_attr("axis"))


@RegisterGradient("Unpack")
def _UnpackGrad(op: Operation, *grads: Tensor) -> Tensor:
    return stack(grads, op.get_attr("axis"))
