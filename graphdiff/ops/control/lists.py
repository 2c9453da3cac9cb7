"""Ops on lists, which tapes and TensorArrays are. Each has a native form, and one for the host.

An index is a scalar, for one element, or a vector, for elements that are stacked along a first axis.
"""

import functools
import math
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Dims,
    DType,
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    are_compatible,
    dtypes,
    format_dims,
    is_known,
    register_op,
)
from graphdiff.graph.definition import OUT_OF_ROOM, NeedsHost
from graphdiff.ops.arrays.broadcasting import shape_model
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.control import elements
from graphdiff.ops.control.elements import Elements, common_shape, is_blank, widened
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.lookups import foreseen, put, take


class ListOp(Op):
    """By default, it gives a list of the same type as its first input."""

    stateful = True
    widens_float16 = False

    def infer(self, first: TensorSpec, *others: TensorSpec) -> TensorSpec:
        return TensorSpec(first.dtype, None)

    @property
    def list_type(self) -> DType:
        return self.op.inputs[0].dtype


def _by_index(index: np.ndarray, value: Any) -> dict[int, Any]:
    if index.ndim == 0:
        return {int(index): value}
    return {place: value[row, ...] for row, place in enumerate(index.tolist())}


def _element(items: Any, place: int) -> Any:
    if isinstance(items, Elements):
        return items.rows.get(place)
    return items[place, ...] if place < len(items) else None


def _any_element(items: Any) -> Any:
    return items.any_row() if isinstance(items, Elements) else _element(items, 0)


def _as_rows(index: ir.Value, value: ir.Value) -> tuple[ir.Value, ir.Value]:
    index = ir.cast(index, np.int64)
    return ir.reshape(index, [index.size]), ir.reshape(value, (index.size, *value.shape[index.rank :]))


@register_op("ListEmpty")
class ListEmpty(ListOp):
    """A list in which nothing is written."""

    def infer(self) -> TensorSpec:  # type: ignore[override]
        return TensorSpec(self.dtype, None)

    def lower(self) -> ir.Value:
        return ir.full([0], 0, self.dtype.numpy)

    def compute(self) -> Elements:
        return Elements()


@register_op("ListRead")
class ListRead(ListOp):
    """Elements of a list. An unwritten one is zeros, shaped like a model, or like the others, or as `shape` says."""

    shape_inputs = (2,)

    def infer(self, items: TensorSpec, index: TensorSpec, *model: TensorSpec) -> TensorSpec:  # type: ignore[override]
        return TensorSpec(items.dtype.element, self.shape)

    def _binding(self, index: Any, model: tuple[Any, ...]) -> tuple[Any, ...]:
        """A fallback is a model only for reading nothing, so it never turns elements of another shape into zeros."""
        return () if self.is_fallback and index.size else model

    def _unwritten_shape(self, index: Any, model: tuple[Any, ...]) -> ir.Shape:
        if model or self.list_type.depth > 1:
            return model[0].shape if model else (0,)
        element = None if self.shape is None else self.shape[len(index.shape) :]
        if not is_known(element):
            raise ValueError(f"nothing is written there, and the element shape {format_dims(element)} is not known")
        return (*index.shape, *element)  # type: ignore[misc]

    def _require_fit(self, shape: ir.Shape) -> None:
        if not are_compatible(self.shape, shape):
            raise ValueError(f"what is read has shape {list(shape)}, not {format_dims(self.shape)}")

    def lower(self, items: ir.Value, index: ir.Value, *model: ir.Value) -> ir.Value:
        model = self._binding(index, model)
        if is_blank(items.shape, self.list_type):
            return ir.full(self._unwritten_shape(index, model), 0, items.dtype)
        index, shape = ir.cast(index, np.int64), index.shape + items.shape[1:]
        if model and model[0].shape != shape:
            raise NeedsHost
        self._require_fit(shape)
        row = items.operand if isinstance(items, ir.Broadcast) else None
        if self.is_tape and isinstance(row, ir.Constant) and row.shape[0] == 1:
            return ir.broadcast_to(ir.constant(row.array[0]), shape)
        rows = take(items, index, 0)
        if self.is_tape:
            return rows
        return ir.select(ir.reshape(index < items.shape[0], index.shape + (1,) * (items.rank - 1)), rows, 0)

    def compute(self, items: Any, index: np.ndarray, *model: Any) -> Any:
        rows, model = [_element(items, place) for place in index.ravel().tolist()], self._binding(index, model)
        if self.list_type.depth > 1:
            return Elements() if rows[0] is None else rows[0]
        if model:
            shape = model[0].shape[index.ndim :]
            rows = [row if row is not None and row.shape == shape else None for row in rows]
        else:
            example = next((row for row in (*rows, _any_element(items)) if row is not None), None)
            shape = self._unwritten_shape(index, model)[index.ndim :] if example is None else example.shape
        if any(row is not None and row.shape != shape for row in rows):
            raise ValueError("elements of different shapes cannot be stacked")
        result = np.full(
            (len(rows), *shape), b"" if self.list_type.element is dtypes.string else 0, self.list_type.numpy
        )
        for place, row in enumerate(rows):
            if row is not None:
                result[place, ...] = row
        self._require_fit(index.shape + shape)
        return result.reshape(index.shape + shape)


@register_op("ListWrite")
class ListWrite(ListOp):
    """The list with new elements in some places. `size` is how many places are in use afterwards."""

    input_names = ("list", "index", "value", "size")

    def _require_rows(self, index: Any, value: Any) -> None:
        if value.shape[: len(index.shape)] != index.shape:
            raise ValueError(f"a value of shape {list(value.shape)} has no row for each of {index.size} indices")

    def lower(self, items: ir.Value, index: ir.Value, value: ir.Value, size: ir.Value) -> ir.Value:
        self._require_rows(index, value)
        index, rows = _as_rows(index, value)
        known = foreseen(size)
        needed = self.capacity if known is None else int(known)
        shape = common_shape([items.shape, (max(needed, 1), *rows.shape[1:])], self.list_type)
        if known is None:
            self.check(index < shape[0], OUT_OF_ROOM)
        places = foreseen(index)
        if items.shape[0] == 0 and places is not None and np.array_equal(places, range(min(index.size, shape[0]))):
            return widened(rows, shape)
        return ir.scatter(None, widened(items, shape), index, rows)

    def compute(self, items: Any, index: np.ndarray, value: np.ndarray, size: np.ndarray) -> Elements:
        self._require_rows(index, value)
        return Elements.of(items).changed(_by_index(index, value))


@register_op("ListErase")
class ListErase(ListOp):
    """The list with zeros in some places."""

    def lower(self, items: ir.Value, index: ir.Value) -> ir.Value:
        zeros = ir.full(index.shape + items.shape[1:], 0, items.dtype)
        return ir.scatter(None, items, *_as_rows(index, zeros))

    def compute(self, items: Any, index: np.ndarray) -> Elements:
        return Elements.of(items).changed(dict.fromkeys(index.ravel().tolist()))


@register_op("ListOutline")
class ListOutline(ListOp):
    """An empty matrix with a row for each place of a list. A gradient tapes this, and not the list."""

    def infer(self, items: TensorSpec) -> TensorSpec:  # type: ignore[override]
        return TensorSpec(dtypes.bool, (None, 0))

    def lower(self, items: ir.Value) -> ir.Value:
        return ir.constant(np.zeros((items.shape[0], 0), bool))

    def compute(self, items: Any) -> np.ndarray:
        return np.zeros((items.end if isinstance(items, Elements) else len(items), 0), bool)


@register_op("ListSpread")
class ListSpread(ListOp):
    """A list of zeros, with a value added in some places. Those beyond the outline are left out."""

    input_names = ("outline", "index", "value")

    def infer(self, outline: TensorSpec, index: TensorSpec, value: TensorSpec) -> TensorSpec:  # type: ignore[override]
        return TensorSpec(dtypes.list_of(value.dtype), None)

    def lower(self, outline: ir.Value, index: ir.Value, value: ir.Value) -> ir.Value:
        return put(value, (outline.shape[0], *value.shape[index.rank :]), ir.cast(index, np.int64), 0)

    def compute(self, outline: np.ndarray, index: np.ndarray, value: Any) -> Elements:
        sums: dict[int, Any] = {}
        for row, place in enumerate(index.ravel().tolist()):
            if place < len(outline):
                term = value[row, ...] if index.ndim else value
                sums[place] = np.asarray(sums[place] + term) if place in sums else term
        return Elements(sums)


@register_op("ListSum")
class ListSum(ListOp):
    """The sum of lists, place by place."""

    def lower(self, *terms: ir.Value) -> ir.Value:
        shape = common_shape((x.shape for x in terms), self.list_type)
        filled = [widened(x, shape) for x in terms if not is_blank(x.shape, self.list_type)]
        return functools.reduce(_add, filled) if filled else terms[0]

    def compute(self, *terms: Any) -> Elements:
        return functools.reduce(lambda total, term: elements.add(total, term, self.list_type), terms)


def _add(first: ir.Value, second: ir.Value) -> ir.Value:
    """Rows that were spread into zeros are added where they belong, which costs only those rows."""
    for total, term in (first, second), (second, first):
        if isinstance(term, ir.Scatter) and term.combiner == "add" and isinstance(term.operand, ir.Broadcast):
            base = foreseen(term.operand.operand)
            if base is not None and not base.any():
                return ir.scatter("add", total, *term.operands[1:])
    return first + second


@register_op("ListLengths")
class ListLengths(ListOp):
    """The first extent of each of the first `size` elements."""

    input_names = ("list", "size")
    static_inputs = (1,)
    reads_only_shapes = True

    def infer(self, items: TensorSpec, size: TensorSpec) -> TensorSpec:  # type: ignore[override]
        return TensorSpec(dtypes.int64, [None])

    def lower(self, items: ir.Value, size: np.ndarray) -> ir.Value:
        if items.rank < 2:
            raise NeedsHost
        return ir.constant(np.full(int(size), items.shape[1], np.int64))

    def compute(self, items: Any, size: np.ndarray) -> np.ndarray:
        items = Elements.of(items)
        rows = [items.rows.get(place, items.any_row()) for place in range(size)]
        if any(row is None or row.ndim == 0 for row in rows):
            raise ValueError("only written elements of rank 1 or more can be concatenated")
        return np.array([len(row) for row in rows], np.int64)


@register_op("ListConcat")
class ListConcat(ListOp):
    """The first elements of a list, which have these lengths, joined along their first axis."""

    static_inputs = (1,)
    shape_inputs = (2,)

    def infer(self, items: TensorSpec, lengths: TensorSpec, *model: TensorSpec) -> TensorSpec:  # type: ignore[override]
        return TensorSpec(items.dtype.element, self.shape)

    def lower(self, items: ir.Value, lengths: np.ndarray, *model: ir.Value) -> ir.Value:
        if items.rank < 2 or (lengths != items.shape[1]).any() or (model and model[0].shape[1:] != items.shape[2:]):
            raise NeedsHost
        rows = widened(ir.slice_axis(items, 0, slice(len(lengths))), (len(lengths), *items.shape[1:]))
        return ir.reshape(rows, (math.prod(rows.shape[:2]), *rows.shape[2:]))

    def compute(self, items: Any, lengths: np.ndarray, *model: np.ndarray) -> np.ndarray:
        example = model[0] if model else _any_element(items)
        rest = tuple(extent or 0 for extent in self.shape or ())[1:] if example is None else example.shape[1:]
        rows = [np.zeros((0, *rest), self.list_type.numpy)]
        for place, length in enumerate(lengths.tolist()):
            row, shape = _element(items, place), (length, *rest)
            rows.append(np.zeros(shape, rows[0].dtype) if row is None or (model and row.shape != shape) else row)
        return np.concatenate(rows)


@register_op("ListSplit")
class ListSplit(ListOp):
    """The list of a tensor's pieces along its first axis, which have these lengths."""

    input_names = ("value", "lengths")
    static_inputs = (1,)

    def infer(self, value: TensorSpec, lengths: TensorSpec) -> TensorSpec:  # type: ignore[override]
        self.require_kind(lengths, "iu")
        self.require_rank(lengths, 1)
        if value.shape == ():
            raise ValueError("a scalar cannot be split")
        known, total = lengths.value, None if value.shape is None else value.shape[0]
        if known is not None and ((known < 0).any() or total not in (None, known.sum())):
            raise ValueError(f"lengths {known.tolist()} do not divide up shape {format_dims(value.shape)}")
        return TensorSpec(dtypes.list_of(value.dtype), None)

    def lower(self, value: ir.Value, lengths: np.ndarray) -> ir.Value:
        if len(set(lengths.tolist())) != 1:
            raise NeedsHost
        return ir.reshape(value, (len(lengths), lengths[0], *value.shape[1:]))

    def compute(self, value: np.ndarray, lengths: np.ndarray) -> Elements:
        return Elements(dict(enumerate(np.split(value, np.cumsum(lengths))[:-1])))


def empty_list(dtype: DType) -> Tensor:
    return apply_op("ListEmpty", dtype=dtype)


def concatenated(items: Tensor, size: Tensor, element: Dims, name: str | None = None) -> Tensor:
    """The first `size` elements, joined along their first axis."""
    lengths = apply_op("ListLengths", [items, size])
    return apply_op("ListConcat", [items, lengths], name, shape=element and (None, *element[1:]))


def zeros_for(x: Tensor) -> Tensor:
    """The zero gradient for a tensor or a list."""
    return empty_list(x.dtype) if x.dtype.depth else zeros_like(x)


def read(
    items: Tensor,
    index: Tensor,
    shape: Dims,
    is_tape: bool = False,
    like: Tensor | None = None,
    is_fallback: bool = False,
    name: Any = None,
) -> Tensor:
    """`shape` is what is known of the result. In a tape, every place that is read has been written, or else none.

    The result has the shape of `like`. With `is_fallback`, that holds only if no element is read.
    """
    model = [] if like is None or like.dtype.depth else [shape_model(like)]
    return apply_op("ListRead", [items, index, *model], name, shape=shape, is_tape=is_tape, is_fallback=is_fallback)


@RegisterGradient("ListRead")
def _ListReadGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    items, index, *model = op.inputs
    with op.graph.builder.inside(items.op.block):
        outline = apply_op("ListOutline", [items])
    return [apply_op("ListSpread", [outline, index, grad], is_tape=op.attrs["is_tape"]), None, *[None] * len(model)]


@RegisterGradient("ListSpread")
def _ListSpreadGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    _, index, value = op.inputs
    return [None, None, read(grad, index, value.spec.shape, op.attrs["is_tape"], value)]


@RegisterGradient("ListWrite")
def _ListWriteGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    items, index, value, _ = op.inputs
    for_items = apply_op("ListErase", [grad, index]) if needs_gradient(items) else None
    return [for_items, None, read(grad, index, value.spec.shape, like=value) if needs_gradient(value) else None, None]


@RegisterGradient("ListErase")
def _ListEraseGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op("ListErase", [grad, op.inputs[1]]), None]


@RegisterGradient("ListSum")
def _ListSumGrad(op: Operation, grad: Tensor) -> list[Tensor]:
    return [grad] * len(op.inputs)


@RegisterGradient("ListConcat")
def _ListConcatGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [apply_op("ListSplit", [grad, op.inputs[1]]), *[None] * (len(op.inputs) - 1)]


@RegisterGradient("ListSplit")
def _ListSplitGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    value, lengths = op.inputs
    return [apply_op("ListConcat", [grad, lengths, shape_model(value)], shape=value.spec.shape), None]


NotDifferentiable("ListEmpty")
NotDifferentiable("ListLengths")
NotDifferentiable("ListOutline")
