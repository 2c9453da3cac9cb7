"""Ops that write to a variable. Each gives the variable's new value."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from codegen import ir
from graphdiff.graph import (
    NotDifferentiable,
    Op,
    Tensor,
    TensorLike,
    TensorSpec,
    apply_op,
    are_compatible,
    convert_matching,
    convert_to_tensor,
    format_dims,
    merge_dims,
    register_op,
)
from graphdiff.ops.lookups import scatter_past_nan


class Assignment(Op):
    """Replaces a variable's value, or adds to or subtracts from it."""

    input_names = ("ref", "value")
    updates = (0,)

    def infer(self, ref: TensorSpec, value: TensorSpec) -> TensorSpec:
        self.require_same_dtype(ref, value)
        if not self.overwrites:
            self.require_kind(ref, "iufc")
        if not are_compatible(ref.shape, value.shape):
            raise ValueError(f"shapes {format_dims(ref.shape)} and {format_dims(value.shape)} must be equal")
        return ref

    def lower(self, ref: ir.Value, value: ir.Value) -> ir.Value:
        return self.combine(ref, value)


register_op("Assign", combine=lambda old, value: value, overwrites=True)(Assignment)
register_op("AssignAdd", combine=lambda old, value: old + value)(Assignment)
register_op("AssignSub", combine=lambda old, value: old - value)(Assignment)


class ScatterRows(Op):
    """Replaces the rows of a variable that `indices` name, or combines them with the updates."""

    input_names = ("ref", "indices", "updates")
    updates = (0,)

    def infer(self, ref: TensorSpec, indices: TensorSpec, updates: TensorSpec) -> TensorSpec:
        self.require_same_dtype(ref, updates)
        self.require_kind(indices, "iu")
        if self.combiner is not None:
            self.require_kind(ref, "iuf" if self.combiner in ("min", "max") else "iufc")
        places, depth = self.split(indices.shape)
        if depth is not None and depth > ref.rank:
            raise ValueError(f"a variable of shape {format_dims(ref.shape)} cannot be indexed along {depth} axes")
        expected = None if places is None or depth is None else places + ref.shape[depth:]
        if updates.shape != () and not are_compatible(updates.shape, expected):
            raise ValueError(f"updates must have shape {format_dims(expected)}, not {format_dims(updates.shape)}")
        return ref

    def split(self, shape: Any) -> tuple[Any, Any]:
        """From the shape of the indices: the shape of the list of places, and how many axes each place indexes."""
        return shape, 1

    def lower(self, ref: ir.Value, indices: ir.Value, updates: ir.Value) -> ir.Value:
        places, depth = self.split(indices.shape)
        count, extents, row = math.prod(places), ref.shape[:depth], ref.shape[depth:]
        indices = ir.reshape(ir.cast(indices, "int64"), (count, depth))
        self.check((indices >= 0) & (indices < extents), f"an index is out of range for shape {list(ref.shape)}")
        flat = ir.reduce("add", indices * [math.prod(extents[axis + 1 :]) for axis in range(depth)], [1])
        rows = ir.reshape(ir.broadcast_to(-updates if self.negates else updates, places + row), (count, *row))
        table = ir.reshape(ref, (math.prod(extents), *row))
        return ir.reshape(scatter_past_nan(self.combiner, table, flat, rows), ref.shape)


class ScatterSlices(ScatterRows):
    """The same for slices, each named by a vector along the last axis of `indices`."""

    def split(self, shape: Any) -> tuple[Any, Any]:
        if shape == ():
            raise ValueError("indices must have rank 1 or more")
        return (None, None) if shape is None else (shape[:-1], shape[-1])


@register_op("AssignElements")
class AssignElements(Op):
    """Replaces the elements of a variable at some places, which count through it in row-major order."""

    input_names = ("ref", "places", "value")
    updates = (0,)

    def infer(self, ref: TensorSpec, places: TensorSpec, value: TensorSpec) -> TensorSpec:
        self.require_same_dtype(ref, value)
        merge_dims(places.shape, value.shape)
        return ref

    def lower(self, *inputs: ir.Value) -> ir.Value:
        return ir.reshape(ir.scatter(None, *(ir.reshape(x, [x.size]) for x in inputs)), self.result_shape)


for _suffix, _combiner in [("Update", None), ("Add", "add"), ("Sub", "add")]:
    for _prefix, _definition in [("Scatter", ScatterRows), ("ScatterNd", ScatterSlices)]:
        register_op(_prefix + _suffix, combiner=_combiner, negates=_suffix == "Sub")(_definition)
        NotDifferentiable(_prefix + _suffix)
for _type in ["ScatterMul", "ScatterMin", "ScatterMax"]:
    register_op(_type, combiner=_type[-3:].lower(), negates=False)(ScatterRows)
    NotDifferentiable(_type)
for _type in ["Assign", "AssignAdd", "AssignSub", "AssignElements"]:
    NotDifferentiable(_type)


def variable_handle(ref: Any) -> Tensor:
    """The tensor through which a variable is written. The result of a write stands for its variable too."""
    handle = ref.graph.as_graph_element(ref) if isinstance(ref, TensorLike) else None
    if handle is not None and handle.value_index < len(handle.op.definition.updates):
        handle = handle.op.inputs[handle.op.definition.updates[handle.value_index]]
    if handle is None or handle.op.type != "VariableV2":
        raise TypeError(f"expected a variable, not {ref!r}")
    return handle


def _after(ref: Any) -> AbstractContextManager[None]:
    """A write through the result of another write waits for it."""
    return nullcontext() if ref.op.type == "VariableV2" else ref.graph.control_dependencies([ref])


def _assignment(op_type: str, ref: Any, value: Any, name: str | None) -> Tensor:
    inputs = convert_matching(variable_handle(ref), value)
    with _after(ref):
        return apply_op(op_type, inputs, name)


def _scatter(op_type: str, ref: Any, indices: Any, updates: Any, name: str | None) -> Tensor:
    handle, updates = convert_matching(variable_handle(ref), updates)
    with handle.graph.as_default(), _after(ref):
        return apply_op(op_type, [handle, convert_to_tensor(indices, preferred_dtype="int32"), updates], name)


# Runs take turns, so every write is locked whatever `use_locking` says.


def assign(
    ref: Any, value: Any, validate_shape: bool | None = None, use_locking: bool | None = None, name: str | None = None
) -> Tensor:
    """Set a variable, or a slice of one such as `v[1:]`, to `value`, which has its shape and dtype."""
    if isinstance(ref, Tensor) and hasattr(ref, "assign"):
        return ref.assign(value, name)
    if validate_shape is False and not variable_handle(ref).shape.is_compatible_with(convert_to_tensor(value).shape):
        raise ValueError("validate_shape=False cannot change a variable's shape, which is fixed")
    return _assignment("Assign", ref, value, name)


def assign_add(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    """Add `value` to a variable."""
    return _assignment("AssignAdd", ref, value, name)


def assign_sub(ref: Any, value: Any, use_locking: bool | None = None, name: str | None = None) -> Tensor:
    """Subtract `value` from a variable."""
    return _assignment("AssignSub", ref, value, name)


def scatter_update(ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None) -> Tensor:
    """Set rows of a variable. Where an index repeats, the last update wins."""
    return _scatter("ScatterUpdate", ref, indices, updates, name)


def scatter_add(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    """Add to rows of a variable. Repeated indices add up."""
    return _scatter("ScatterAdd", ref, indices, updates, name)


def scatter_sub(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    """Subtract from rows of a variable. Repeated indices add up."""
    return _scatter("ScatterSub", ref, indices, updates, name)


def scatter_mul(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    """Multiply rows of a variable. Repeated indices each count."""
    return _scatter("ScatterMul", ref, indices, updates, name)


def scatter_min(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    """Lower rows of a variable to at most `updates`."""
    return _scatter("ScatterMin", ref, indices, updates, name)


def scatter_max(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    """Raise rows of a variable to at least `updates`."""
    return _scatter("ScatterMax", ref, indices, updates, name)


def scatter_nd_update(
    ref: Any, indices: Any, updates: Any, use_locking: bool = True, name: str | None = None
) -> Tensor:
    """Set the slices of a variable that the vectors along the last axis of `indices` name."""
    return _scatter("ScatterNdUpdate", ref, indices, updates, name)


def scatter_nd_add(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    """Add to the slices of a variable that the vectors along the last axis of `indices` name."""
    return _scatter("ScatterNdAdd", ref, indices, updates, name)


def scatter_nd_sub(ref: Any, indices: Any, updates: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
    """Subtract from the slices of a variable that the vectors along the last axis of `indices` name."""
    return _scatter("ScatterNdSub", ref, indices, updates, name)
