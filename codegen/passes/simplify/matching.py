"""Questions that several rules ask about values and shapes."""

from collections.abc import Iterable
from typing import Any

from codegen import ir


def unstretched(value: ir.Value) -> ir.Value:
    """The value without its broadcast, if it has one."""
    return value.operand if isinstance(value, ir.Broadcast) else value


def stretched_axes(value: ir.Value) -> list[int]:
    if not isinstance(value, ir.Broadcast):
        return []
    return [axis for axis, extent in enumerate(value.operand.shape) if extent != value.shape[axis]]


def uniform_number(value: ir.Value) -> Any:
    """The Python number that every element is, or None."""
    while isinstance(value, (ir.Broadcast, ir.Reshape)):
        value = value.operands[0]
    return value.array.item() if isinstance(value, ir.Constant) and value.array.size == 1 else None


def with_extent(shape: ir.Shape, axes: Iterable[int], extent: int) -> ir.Shape:
    changed = list(shape)
    for axis in axes:
        changed[axis] = extent
    return tuple(changed)


def narrowed(value: ir.Value, axes: Iterable[int]) -> ir.Value:
    """The value with extent 1 on `axes`, where it is a broadcast or has that extent already."""
    return ir.broadcast_to(unstretched(value), with_extent(value.shape, axes, 1))


def reapply(call: ir.Elementwise, operands: Iterable[ir.Value]) -> ir.Value:
    """The same function, on operands of another shape."""
    operands = tuple(operands)
    return ir.Elementwise(operands, call.dtype, operands[0].shape, call.function, origin=call.origin)


def axis_groups(old: ir.Shape, new: ir.Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of axes that a reshape turns into each other. Axes of extent 1 are in none."""
    groups = []
    old_axes, new_axes = (iter([axis for axis, n in enumerate(shape) if n > 1]) for shape in (old, new))
    for first in old_axes:
        before, after, old_size, new_size = [first], [], old[first], 1
        while old_size != new_size:
            if new_size < old_size:
                after.append(next(new_axes))
                new_size *= new[after[-1]]
            else:
                before.append(next(old_axes))
                old_size *= old[before[-1]]
        groups.append((before, after))
    return groups
