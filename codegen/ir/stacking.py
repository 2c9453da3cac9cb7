"""A primitive for many sets of operands at once, along a new first axis: the trips of a loop, or a batch."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from codegen import ir


def stacked(value: ir.Value, operands: Sequence[ir.Value], count: int) -> ir.Value:
    """Each operand is a stack already, or else has its old rank and is the same throughout."""
    shape = (count, *value.shape)
    is_stack = [x.rank > old.rank for x, old in zip(operands, value.operands, strict=True)]
    if isinstance(value, ir.Gather) and not is_stack[0]:
        return ir.gather(*operands)
    if isinstance(value, ir.Contract) and not value.batch_rank and not all(is_stack):
        left, right = operands
        if is_stack[0]:
            return ir.contract(left, right, 0, value.depth_rank)
        product = ir.contract(left, moved(right, 0, value.depth_rank), 0, value.depth_rank)
        return moved(product, left.rank - value.depth_rank, 0)

    stacks = tuple(ir.broadcast_to(x, (count, *old.shape)) for x, old in zip(operands, value.operands, strict=True))
    changes: dict[str, Any] = {}
    match value:
        case ir.Gather():
            return _gather_from_each(*stacks)
        case ir.Scatter(combiner=combiner):
            return _scatter_into_each(combiner, *stacks)
        case ir.Transpose(perm=perm):
            changes["perm"] = (0, *(axis + 1 for axis in perm))
        case ir.Slice(starts=starts, steps=steps):
            changes |= {"starts": (0, *starts), "steps": (1, *steps)}
        case ir.Pad(before=before):
            changes["before"] = (0, *before)
        case ir.Windows(axis=axis) | ir.Concat(axis=axis) | ir.Scan(axis=axis):
            changes["axis"] = axis + 1
        case ir.Reduce(axes=axes):
            changes["axes"] = tuple(axis + 1 for axis in axes)
        case ir.Contract(batch_rank=batch_rank):
            changes["batch_rank"] = batch_rank + 1
    return replace(value, operands=stacks, shape=shape, **changes)


def _end_to_end(stack: ir.Value) -> ir.Value:
    return ir.reshape(stack, (stack.shape[0] * stack.shape[1], *stack.shape[2:]))


def _gather_from_each(tables: ir.Value, indices: ir.Value) -> ir.Value:
    extent = tables.shape[1]
    inside = ir.maximum(ir.minimum(indices, extent - 1), 0)
    return ir.gather(_end_to_end(tables), ir.iota(indices.shape) * extent + inside)


def _scatter_into_each(combiner: ir.Combiner | None, bases: ir.Value, indices: ir.Value, updates: ir.Value) -> ir.Value:
    extent = bases.shape[1]
    places = ir.select((indices >= 0) & (indices < extent), ir.iota(indices.shape) * extent + indices, -1)
    return ir.reshape(ir.scatter(combiner, *map(_end_to_end, (bases, places, updates))), bases.shape)


def moved(x: ir.Value, axis: int, place: int) -> ir.Value:
    perm = [other for other in range(x.rank) if other != axis]
    perm.insert(place, axis)
    return ir.transpose(x, perm)
