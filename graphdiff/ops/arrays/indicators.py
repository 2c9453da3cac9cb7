"""Integers as rows of marks: one mark at an index, or marks up to a length."""

import operator
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    NotDifferentiable,
    Op,
    Tensor,
    TensorSpec,
    apply_op,
    as_dtype,
    convert_to_tensor,
    dtypes,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import extent_list, index_list, known_integer, positive_axis
from graphdiff.ops.arrays.fills import arange, ones, zeros
from graphdiff.ops.arrays.shapes import expand_dims
from graphdiff.ops.lookups import along
from graphdiff.ops.math.arithmetic import maximum
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.reductions import reduce_max


@register_op("OneHot")
class OneHot(Op):
    """A new axis of extent `depth`, which has `on_value` at each index and `off_value` elsewhere."""

    input_names = ("indices", "depth", "on_value", "off_value")
    static_inputs = (1,)

    def infer(self, indices: TensorSpec, depth: TensorSpec, on: TensorSpec, off: TensorSpec) -> TensorSpec:
        self.require_kind(indices, "iu")
        self.require_same_dtype(on, off)
        for scalar in (depth, on, off):
            self.require_rank(scalar, 0)
        extent = known_integer(depth, "depth")
        if extent is not None and extent < 0:
            raise ValueError(f"depth must not be negative, but is {extent}")
        if indices.shape is None:
            return TensorSpec(on.dtype, None)
        axis = positive_axis(self.axis, indices.rank + 1)
        return TensorSpec(on.dtype, (*indices.shape[:axis], extent, *indices.shape[axis:]))

    def lower(self, indices: ir.Value, depth: np.ndarray, on: ir.Value, off: ir.Value) -> ir.Value:
        axis = self.axis % (indices.rank + 1)
        wanted = ir.reshape(ir.cast(indices, np.int64), (*indices.shape[:axis], 1, *indices.shape[axis:]))
        marked = ir.equal(wanted, along(ir.iota([depth.item()]), axis, wanted.rank))
        if on.dtype.kind == "O":  # Strings can be moved, but not selected.
            return ir.gather(ir.concat([ir.reshape(x, [1]) for x in (off, on)], 0), ir.cast(marked, np.int64))
        return ir.select(marked, on, off)


def one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: int | None = None,
    dtype: Any = None,
    name: str | None = None,
) -> Tensor:
    """A new `axis` (the last by default) with `on_value` (1) at each index and `off_value` (0) elsewhere.

    An index outside `[0, depth)` marks nothing. The dtype is `dtype`, or that of the values, or float32.
    """
    with name_scope(name, "one_hot", [indices, depth, on_value, off_value]) as scope:
        on, off = (None if x is None else convert_to_tensor(x, dtype_hint=dtype) for x in (on_value, off_value))
        given = [x.dtype for x in (on, off) if x is not None]
        dtype = [*given, dtypes.float32][0] if dtype is None else as_dtype(dtype)
        if any(other is not dtype for other in given):
            raise TypeError(f"on_value and off_value must be {dtype.name}, not {' and '.join(x.name for x in given)}")
        values = [ones([], dtype) if on is None else on, zeros([], dtype) if off is None else off]
        axis = -1 if axis is None else operator.index(axis)
        return apply_op("OneHot", [index_list(indices), extent_list(depth), *values], scope, axis=axis)


def sequence_mask(lengths: Any, maxlen: Any = None, dtype: Any = dtypes.bool, name: str | None = None) -> Tensor:
    """A new last axis of extent `maxlen` (the greatest length by default) that is true before each length."""
    with name_scope(name, "SequenceMask", [lengths, maxlen]):
        lengths = convert_to_tensor(index_list(lengths))
        limit = maximum(reduce_max(lengths), 0) if maxlen is None else convert_to_tensor(maxlen)
        return cast(arange(limit) < cast(expand_dims(lengths, -1), limit.dtype), dtype)


NotDifferentiable("OneHot")
