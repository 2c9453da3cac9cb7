"""A primitive for all the trips of a loop at once, along a new first axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from codegen import ir


def stacked(value: ir.Value, operands: Sequence[ir.Value], trips: int) -> ir.Value:
    """Each operand is a stack already, or else has its old rank and is the same in every trip."""
    shape = (trips, *value.shape)
    is_stack = [x.rank > old.rank for x, old in zip(operands, value.operands, strict=True)]
    if isinstance(value, ir.Gather):
        return ir.gather(*operands)
    if isinstance(value, ir.Contract) and not value.batch_rank and not all(is_stack):
        left, right = operands
        if is_stack[0]:
            return ir.contract(left, right, 0, value.depth_rank)
        product = ir.contract(left, moved(right, 0, value.depth_rank), 0, value.depth_rank)
        return moved(product, left.rank - value.depth_rank, 0)

    changes: dict[str, Any] = {}
    match value:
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
    stacks = tuple(ir.broadcast_to(x, (trips, *old.shape)) for x, old in zip(operands, value.operands, strict=True))
    return replace(value, operands=stacks, shape=shape, **changes)


def can_stack(value: ir.Value, varying: set[ir.Value]) -> bool:
    if isinstance(value, ir.Gather):
        return value.operand not in varying
    return isinstance(value, ir.Elementwise | ir.View | ir.Concat | ir.Scan | ir.Reduce | ir.Contract)


def moved(x: ir.Value, axis: int, place: int) -> ir.Value:
    perm = [other for other in range(x.rank) if other != axis]
    perm.insert(place, axis)
    return ir.transpose(x, perm)
