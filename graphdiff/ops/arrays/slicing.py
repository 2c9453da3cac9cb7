"""Strided slices and Python's indexing, and the adjoint that puts a slice back among zeros."""

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Dims,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorLike,
    TensorSpec,
    apply_op,
    convert_to_tensor,
    dtypes,
    is_tensor,
    merge_dims,
    register_op,
)
from graphdiff.ops.arguments import index_list
from graphdiff.ops.arrays.fills import ones_like
from graphdiff.ops.arrays.offsets import slice_at
from graphdiff.ops.arrays.selection import boolean_mask
from graphdiff.ops.arrays.shapes import ensure_shape, shape_of
from graphdiff.ops.math.casts import cast

MASKS = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")


class Strided(Op):
    """What a slice and its gradient share: reading `begin`, `end`, `strides` and the five masks."""

    widens_float16 = False

    def sliced_shape(self, shape: Dims, *bounds: TensorSpec) -> Dims:
        for bound in bounds:
            self.require_kind(bound, "iu")
            self.require_rank(bound, 1)
        begin, end, strides = (bound.partial for bound in bounds)
        if shape is None or begin is None or end is None or strides is None:
            return None
        return self.select(shape, begin, end, strides)[1]

    def select(self, shape: tuple[Any, ...], begin: Any, end: Any, strides: Any) -> tuple[list[Any], tuple[Any, ...]]:
        """The range that is taken from each axis, `None` if unknown, and the shape of the result."""
        if not len(begin) == len(end) == len(strides):
            raise ValueError("begin, end and strides differ in length")
        if self.ellipsis_mask.bit_count() > 1:
            raise ValueError("an index may have only one ellipsis")
        unindexed = len(shape) - sum(not (self.ellipsis_mask | self.new_axis_mask) >> i & 1 for i in range(len(begin)))
        if unindexed < 0:
            raise ValueError(f"there are too many indices for rank {len(shape)}")
        extents = iter(shape)
        ranges: list[Any] = []
        result: list[Any] = []

        def keep_whole(count: int | None) -> None:
            for extent in itertools.islice(extents, count):
                ranges.append(None if extent is None else range(extent))
                result.append(extent)

        for i, (first, last, step) in enumerate(zip(begin, end, strides, strict=True)):
            if self.ellipsis_mask >> i & 1:
                keep_whole(unindexed)
            elif self.new_axis_mask >> i & 1:
                result.append(1)
            elif self.shrink_axis_mask >> i & 1:
                ranges.append(_one_index(next(extents), first, len(ranges)))
            else:
                ranges.append(self._span(i, next(extents), first, last, step))
                result.append(None if ranges[-1] is None else len(ranges[-1]))
        keep_whole(None)
        return ranges, tuple(result)

    def _span(self, i: int, extent: int | None, first: int | None, last: int | None, step: int | None) -> range | None:
        if step == 0:
            raise ValueError("a stride must not be zero")
        from_edge, to_edge = self.begin_mask >> i & 1, self.end_mask >> i & 1
        if extent is None or step is None or (first is None and not from_edge) or (last is None and not to_edge):
            return None
        return range(extent)[None if from_edge else first : None if to_edge else last : step]

    def ranges(self, shape: ir.Shape, *bounds: np.ndarray) -> list[range]:
        return self.select(shape, *(bound.tolist() for bound in bounds))[0]


def _one_index(extent: int | None, index: int | None, axis: int) -> range | None:
    if extent is None or index is None:
        return None
    if not -extent <= index < extent:
        raise ValueError(f"index {index} is out of range for axis {axis}, whose extent is {extent}")
    return range(index % extent, index % extent + 1)


@register_op("StridedSlice")
class StridedSlice(Strided):
    """What Python's indexing takes from a tensor."""

    input_names = ("input", "begin", "end", "strides")
    static_inputs = (1, 2, 3)

    def infer(self, x: TensorSpec, *bounds: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, self.sliced_shape(x.shape, *bounds))

    def lower(self, x: ir.Value, *bounds: np.ndarray) -> ir.Value:
        ranges = self.ranges(x.shape, *bounds)
        taken = ir.strided_slice(x, [r.start for r in ranges], map(len, ranges), [r.step for r in ranges])
        return ir.reshape(taken, self.result_shape)


@register_op("StridedSliceGrad")
class StridedSliceGrad(Strided):
    """Zeros of a given shape, with `dy` in the places that the slice takes."""

    input_names = ("shape", "begin", "end", "strides", "dy")
    static_inputs = (0, 1, 2, 3)

    def infer(
        self, shape: TensorSpec, begin: TensorSpec, end: TensorSpec, strides: TensorSpec, dy: TensorSpec
    ) -> TensorSpec:
        dims = self.shape_from(shape)
        merge_dims(self.sliced_shape(dims, begin, end, strides), dy.shape)
        return TensorSpec(dy.dtype, dims)

    def lower(
        self, shape: np.ndarray, begin: np.ndarray, end: np.ndarray, strides: np.ndarray, dy: ir.Value
    ) -> ir.Value:
        dims = self.result_shape
        if not dy.size:
            return ir.full(dims, 0, dy.dtype)
        ranges = self.ranges(dims, begin, end, strides)
        spread = ir.reshape(dy, map(len, ranges))
        for axis, taken in enumerate(ranges):
            if taken.step < 0:
                spread = ir.slice_axis(spread, axis, slice(None, None, -1))
            spread = dilated(spread, axis, abs(taken.step))
        before = [min(taken[0], taken[-1]) for taken in ranges]
        return ir.pad(
            spread, before, [n - start - used for n, start, used in zip(dims, before, spread.shape, strict=True)]
        )


def dilated(x: ir.Value, axis: int, step: int) -> ir.Value:
    """For lowerings: `x` with `step - 1` zeros between neighbours along `axis`."""
    outer, count, inner = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if step == 1 or count <= 1:
        return x
    gaps = [step - 1 if place == axis + 1 else 0 for place in range(x.rank + 1)]
    spaced = ir.pad(ir.reshape(x, (*outer, count, 1, *inner)), [0] * len(gaps), gaps)
    return ir.slice_axis(ir.reshape(spaced, (*outer, count * step, *inner)), axis, slice((count - 1) * step + 1))


def strided_slice(
    input_: Any,
    begin: Any,
    end: Any,
    strides: Any = None,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
    name: str | None = None,
) -> Tensor:
    """`input_[begin[0]:end[0]:strides[0], ...]`.

    Bit `i` of a mask changes entry `i`: it has no begin, has no end, is `...`, is a new axis, or is one index.
    """
    x = convert_to_tensor(input_)
    masks = map(operator.index, (begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask))
    with x.graph.as_default():
        begin = convert_to_tensor(index_list(begin))
        inputs = [x, begin, index_list(end), ones_like(begin) if strides is None else index_list(strides)]
        return apply_op("StridedSlice", inputs, name, **dict(zip(MASKS, masks, strict=True)))


def _bound(value: Any) -> Any:
    """One integer of an index, as an `int` or an int64 scalar."""
    if is_tensor(value) and value.dtype.is_integer and value.shape.rank in (0, None):
        return cast(value if value.shape.rank == 0 else ensure_shape(value, ()), dtypes.int64)
    if isinstance(value, bool | np.bool_ | Tensor) or not hasattr(value, "__index__") or np.ndim(value):
        raise TypeError(
            f"an index holds integers, integer scalars, slices, ... and tf.newaxis, not {value!r}; "
            "see tf.gather and tf.boolean_mask"
        )
    return operator.index(value)


def _narrowed(tensor: Any, key: Sequence[Any]) -> tuple[Any, list[Any]]:
    """The same indexing, with each index that only a run knows applied first: it decides no shape."""
    key = list(key)
    for i, item in enumerate(key):
        if is_tensor(item) and (index := _bound(item)).spec.value is None:
            before, after = (sum(other is not None for other in part) for part in (key[:i], key[i:]))
            axis = -after if any(other is Ellipsis for other in key[:i]) else before
            tensor, key[i] = slice_at(tensor, index, axis, wraps=True), 0
    return tensor, key


def getitem(tensor: Any, key: Any) -> Tensor:
    """`tensor[key]`, by NumPy's rules for integers, slices, `...` and `None`, or for one boolean mask."""
    if isinstance(key, TensorLike | np.ndarray) and key.dtype.kind == "b":
        return boolean_mask(tensor, key)
    masks = dict.fromkeys(MASKS, 0)
    bounds = []
    tensor, key = _narrowed(tensor, key if isinstance(key, tuple | list) else (key,))
    for i, item in enumerate(key):
        if isinstance(item, slice):
            masks["begin_mask"] |= (item.start is None) << i
            masks["end_mask"] |= (item.stop is None) << i
            parts = (item.start, 0), (item.stop, 0), (item.step, 1)
            bounds.append([default if part is None else _bound(part) for part, default in parts])
        elif item is None or item is Ellipsis:
            masks["new_axis_mask" if item is None else "ellipsis_mask"] |= 1 << i
            bounds.append([0, 0, 1])
        else:
            masks["shrink_axis_mask"] |= 1 << i
            index = _bound(item)
            bounds.append([index, index + 1, 1])
    begin, end, strides = ([bound[part] for bound in bounds] for part in range(3))
    return strided_slice(tensor, begin, end, strides, name="strided_slice", **masks)


@RegisterGradient("StridedSlice")
def _StridedSliceGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    x, *bounds = op.inputs
    return [apply_op("StridedSliceGrad", [shape_of(x), *bounds, grad], **op.attrs), None, None, None]


@RegisterGradient("StridedSliceGrad")
def _StridedSliceGradGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [None, None, None, None, apply_op("StridedSlice", [grad, *op.inputs[1:4]], **op.attrs)]
