"""Which ops treat each row of a batch by itself, as far as static shapes and constant arguments can show."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from graphdiff.graph import Operation, Tensor, is_known
from graphdiff.ops.arrays.slicing import StridedSlice
from graphdiff.ops.elementwise import Elementwise

_MANY_ROWS = 2**58
"""As many as a tensor can have, so a slice that takes them all takes any batch whole."""
_OF_ONE_SHAPE = frozenset({"Identity", "Cast", "AddN", "Select", "BiasAdd"})
_AXIS_INPUTS = {"ConcatV2": -1, "Split": 0, "SplitV": 2, "ExpandDims": 1, "Sum": 1, "Mean": 1}
_AXIS_ATTRS = {"Pack": "axis", "Unpack": "axis", "Softmax": "axis", "Squeeze": "squeeze_dims"}


def keeps_rows(op: Operation, batches: Sequence[Tensor]) -> bool:
    """Whether a row of each output depends on just the same row of the inputs `batches`, or on their only row."""
    shapes: list[Any] = [x.spec.shape for x in (*batches, *op.outputs)]
    if not all(shapes):
        return False
    if _broadcasts(op) or op.type in _OF_ONE_SHAPE:
        return len(set(map(len, shapes))) == 1
    if op.type in _AXIS_INPUTS or op.type in _AXIS_ATTRS:
        axes = _axes(op)
        return bool(axes) and all(axis % max(map(len, shapes)) for axis in axes)
    if op.type == "MatMul":
        return op.inputs[1] not in batches and not op.attrs["transpose_a"]
    if op.type == "Reshape":
        rows = [shape[1:] for shape in shapes]
        return all(map(is_known, rows)) and len(set(map(math.prod, rows))) == 1 and 0 not in rows[0]
    return _ranges(op) is not None


def may_repeat_rows(op: Operation, batches: Collection[Tensor]) -> bool:
    """Whether an op that keeps rows could be given a single row of `batches`, and more of another input."""
    shape: Any = op.outputs[0].spec.shape
    others = [x.spec.shape for x in op.inputs if x not in batches]
    return _broadcasts(op) and any(dims is None or (len(dims) == len(shape) and dims[0] != 1) for dims in others)


def columns_taken(part: Tensor) -> tuple[Tensor, range] | None:
    """The matrix of which `part` is some whole columns, and those columns."""
    op = part.op
    if op.type not in ("StridedSlice", "Slice", "Split", "SplitV", "Unpack"):
        return None
    whole = op.inputs[op.type == "Split"]
    if whole.spec.rank != 2 or not keeps_rows(op, [whole]):
        return None
    if ranges := _ranges(op):
        return whole, ranges[1]
    shapes: list[Any] = [y.spec.shape[1:] for y in op.outputs if y.spec.shape]
    if not all(map(is_known, shapes)):
        return None
    *before, width = map(math.prod, shapes[: part.value_index + 1])
    return whole, range(sum(before), sum(before) + width)


def _broadcasts(op: Operation) -> bool:
    return issubclass(op.definition, Elementwise) or op.type == "SelectV2"


def _axes(op: Operation) -> list[int]:
    """Those along which the op works. Empty if they are not known."""
    if op.type in _AXIS_ATTRS:
        axes = op.attrs[_AXIS_ATTRS[op.type]]
        return [axes] if isinstance(axes, int) else list(axes)
    value = op.inputs[_AXIS_INPUTS[op.type]].spec.value
    return [] if value is None else value.ravel().tolist()


def _ranges(op: Operation) -> list[range] | None:
    """What a slice takes from each axis, if that is known and it takes every row."""
    if op.type not in ("StridedSlice", "Slice"):
        return None
    source, *bounds = op.inputs
    shape: Any = source.spec.shape
    values: list[Any] = [bound.spec.value for bound in bounds]
    if not is_known(shape[1:]) or any(value is None for value in values):
        return None
    shape, values = (_MANY_ROWS, *shape[1:]), [value.tolist() for value in values]
    if op.type == "Slice":
        ranges = [range(n)[start:][: n if size < 0 else size] for n, start, size in zip(shape, *values, strict=True)]
        return ranges if len(ranges[0]) == _MANY_ROWS else None
    ranges, sliced = StridedSlice(op).select(shape, *values)
    return ranges if ranges[0] == range(_MANY_ROWS) and sliced[0] == _MANY_ROWS else None
