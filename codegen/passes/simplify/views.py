"""Rules that merge views and cancel them. All are exact.

They work toward one order, from the inside out: slice, transpose or reshape, broadcast.
"""

import numpy as np

from codegen import ir
from codegen.passes.simplify.engine import rewrite
from codegen.passes.simplify.matching import axis_groups, reapply, uniform_number


@rewrite(ir.Reshape)
def merge_reshapes(outer: ir.Reshape) -> ir.Value | None:
    inner = outer.operand
    return ir.reshape(inner.operand, outer.shape) if isinstance(inner, ir.Reshape) else None


@rewrite(ir.Transpose)
def merge_transposes(outer: ir.Transpose) -> ir.Value | None:
    inner = outer.operand
    if not isinstance(inner, ir.Transpose):
        return None
    return ir.transpose(inner.operand, [inner.perm[axis] for axis in outer.perm])


@rewrite(ir.Transpose)
def transpose_as_reshape(view: ir.Transpose) -> ir.Value | None:
    """Moving only axes of extent 1 keeps the elements in order."""
    moved = [axis for axis in view.perm if view.operand.shape[axis] > 1]
    return ir.reshape(view.operand, view.shape) if moved == sorted(moved) else None


@rewrite(ir.Pad)
def merge_pads(outer: ir.Pad) -> ir.Value | None:
    inner = outer.operand
    if not isinstance(inner, ir.Pad):
        return None
    return place(inner.operand, [a + b for a, b in zip(outer.before, inner.before, strict=True)], outer.shape)


@rewrite(ir.Pad)
def pad_zeros(view: ir.Pad) -> ir.Value | None:
    return ir.zeros_like(view) if is_padding(view.operand) else None


@rewrite(ir.Slice)
def merge_slices(outer: ir.Slice) -> ir.Value | None:
    inner = outer.operand
    if not isinstance(inner, ir.Slice):
        return None
    starts = [start + skip * step for start, skip, step in zip(inner.starts, outer.starts, inner.steps, strict=True)]
    steps = [a * b for a, b in zip(inner.steps, outer.steps, strict=True)]
    return ir.strided_slice(inner.operand, starts, outer.shape, steps)


@rewrite(ir.Slice)
def slice_before_transpose(view: ir.Slice) -> ir.Value | None:
    inner = view.operand
    if not isinstance(inner, ir.Transpose):
        return None
    ranges = dict(zip(inner.perm, slice_ranges(view), strict=True))
    return ir.transpose(take(inner.operand, [ranges[axis] for axis in range(view.rank)]), inner.perm)


@rewrite(ir.Slice)
def slice_before_reshape(view: ir.Slice) -> ir.Value | None:
    """Possible where the reshape leaves each sliced axis whole."""
    inner = view.operand
    if not isinstance(inner, ir.Reshape):
        return None
    wanted, ranges = slice_ranges(view), [range(extent) for extent in inner.operand.shape]
    for before, after in axis_groups(inner.operand.shape, inner.shape):
        if len(before) == len(after) == 1:
            ranges[before[0]] = wanted[after[0]]
        elif any(wanted[axis] != range(inner.shape[axis]) for axis in after):
            return None
    return ir.reshape(take(inner.operand, ranges), view.shape)


@rewrite(ir.Slice)
def slice_before_pad(view: ir.Slice) -> ir.Value | None:
    """Keep only the padding that the slice reaches."""
    inner = view.operand
    if not isinstance(inner, ir.Pad):
        return None
    parts = list(map(overlap, slice_ranges(view), inner.before, inner.operand.shape))
    if not all(inside for _, inside in parts):
        return ir.zeros_like(view)
    return place(take(inner.operand, [inside for _, inside in parts]), [skipped for skipped, _ in parts], view.shape)


@rewrite(ir.Gather)
def gather_as_slice(gather: ir.Gather) -> ir.Value | None:
    """Known indices at even steps, all in range, are a slice."""
    table, indices = gather.operands
    if not isinstance(indices, ir.Constant):
        return None
    places = indices.array.ravel()
    if places.min() < 0 or places.max() >= table.shape[0]:
        return None
    step = int(places[1] - places[0]) if len(places) > 1 else 1
    if step == 0 or (np.diff(places) != step).any():
        return None
    rows = range(int(places[0]), int(places[-1]) + step, step)
    return ir.reshape(take(table, [rows, *map(range, table.shape[1:])]), gather.shape)


@rewrite(ir.Elementwise)
def reshape_after_elementwise(call: ir.Elementwise) -> ir.Value | None:
    """Work in the shape that an operand was computed in, so that the two fuse, if the others take that shape freely."""
    for operand in call.operands:
        if isinstance(operand, ir.Reshape) and not _is_stored(operand):
            shape = operand.operand.shape
            if all(_reshapes_freely(x, shape) for x in call.operands):
                return ir.reshape(reapply(call, (ir.reshape(x, shape) for x in call.operands)), call.shape)
    return None


@rewrite(ir.Elementwise)
def transpose_after_elementwise(call: ir.Elementwise) -> ir.Value | None:
    """The same, for operands that are all transposed alike or are broadcasts."""
    views = []
    for x in call.operands:
        if isinstance(x, ir.Transpose):
            views.append(x)
        elif not isinstance(x, ir.Broadcast):
            return None
    if len({x.perm for x in views}) != 1 or all(_is_stored(x.operand) for x in views):
        return None
    inverse = [views[0].perm.index(axis) for axis in range(call.rank)]
    return ir.transpose(reapply(call, (ir.transpose(x, inverse) for x in call.operands)), views[0].perm)


def _is_stored(value: ir.Value) -> bool:
    return not (value.operand if isinstance(value, ir.Reshape) else value).operands


def _reshapes_freely(value: ir.Value, shape: ir.Shape) -> bool:
    if isinstance(value, ir.Broadcast):
        return reshaped_source(value, shape) is not None
    return _is_stored(value) or (isinstance(value, ir.Reshape) and value.operand.shape == shape)


def reshaped_source(view: ir.Broadcast, shape: ir.Shape) -> ir.Shape | None:
    """The shape that broadcasts to `view` reshaped, or None if an axis would mix stretched and plain ones."""
    runs: list[tuple[int, bool]] = []
    for extent, source in zip(view.shape, view.operand.shape, strict=True):
        if extent > 1:
            merged = runs.pop()[0] if runs and runs[-1][1] == (source == 1) else 1
            runs.append((merged * extent, source == 1))
    extents, left, stretched = [], 1, False
    for extent in reversed(shape):
        if left == 1 and extent > 1:
            left, stretched = runs.pop()
        if left % extent:
            return None
        left //= extent
        extents.append(1 if stretched else extent)
    return tuple(reversed(extents))


def is_padding(value: ir.Value) -> bool:
    """Whether every element is the zero that a pad adds, which is not -0."""
    number = uniform_number(value)
    return number == 0 and not any(np.asarray(number).tobytes())


def slice_ranges(view: ir.Slice) -> list[range]:
    axes = zip(view.starts, view.shape, view.steps, strict=True)
    return [range(start, start + count * step, step) for start, count, step in axes]


def take(value: ir.Value, ranges: list[range]) -> ir.Value:
    return ir.strided_slice(value, [r.start for r in ranges], map(len, ranges), [r.step for r in ranges])


def place(value: ir.Value, before: list[int], shape: ir.Shape) -> ir.Value:
    """Pad to `shape`."""
    return ir.pad(value, before, [n - start - m for n, start, m in zip(shape, before, value.shape, strict=True)])


def overlap(indices: range, start: int, extent: int) -> tuple[int, range]:
    """How many of `indices` precede those among the `extent` from `start`, and those, counted from `start`."""
    entry, leave = (start, start + extent) if indices.step > 0 else (start + extent - 1, start - 1)
    skipped, reached = (len(range(indices.start, edge, indices.step)) for edge in (entry, leave))
    inside = indices[skipped:reached]
    return skipped, range(inside.start - start, inside.stop - start, inside.step)
