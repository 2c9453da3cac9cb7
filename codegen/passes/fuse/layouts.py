"""Where each element of a view lies in the array that it views.

A layout maps a flat, row-major index, so a reshape leaves it as it is. Two layouts can share a loop nest if their
*cuts* (the sizes of their inner axes, accumulated) each divide the next.
"""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

from codegen import ir
from codegen.ir import Shape

Cuts = frozenset[int]


class Axis(NamedTuple):
    extent: int
    strides: tuple[int, ...]
    """One for the address, then one for each bound."""

    def scaled(self, extent: int, step: int) -> "Axis":
        return Axis(extent, tuple(stride * step for stride in self.strides))


class Layout(NamedTuple):
    axes: tuple[Axis, ...]
    """As few as possible."""
    offsets: tuple[int, ...] = (0,)
    limits: tuple[int, ...] = ()
    """An element is zero unless its position under each bound is in `range(limit)`."""

    @property
    def size(self) -> int:
        return math.prod([axis.extent for axis in self.axes])

    @property
    def cuts(self) -> Cuts:
        return cuts_of(tuple(axis.extent for axis in self.axes))

    def split(self, shape: Iterable[int]) -> list[list[Axis]] | None:
        """The axes that make up each of `shape`'s, if there are such."""
        pending = list(reversed(self.axes))
        parts: list[list[Axis]] = []
        for extent in shape:
            parts.append([])
            while extent > 1:
                axis = pending.pop()
                if extent % axis.extent:
                    if axis.extent % extent:
                        return None
                    pending.append(Axis(axis.extent // extent, axis.strides))
                    axis = axis.scaled(extent, axis.extent // extent)
                parts[-1].append(axis)
                extent //= axis.extent
        return parts

    def parts(self, shape: Iterable[int]) -> list[list[Axis]]:
        """`split`, for a shape that is known to fit."""
        parts = self.split(shape)
        assert parts is not None
        return parts

    def strides(self, shape: Iterable[int]) -> list[tuple[int, ...]] | None:
        """The strides along each of `shape`'s axes, if none needs several."""
        parts = self.split(shape)
        if parts is None or any(len(part) > 1 for part in parts):
            return None
        return [part[0].strides if part else (0,) * len(self.offsets) for part in parts]

    def transposed(self, shape: Shape, perm: Iterable[int]) -> "Layout":
        parts = self.parts(shape)
        return normalised(chain.from_iterable(parts[axis] for axis in perm), self.offsets, self.limits)


def normalised(axes: Iterable[Axis], offsets: Sequence[int] = (0,), limits: Sequence[int] = ()) -> Layout:
    """The layout without axes of extent 1, bounds that always hold, or neighbours that walk as one."""
    axes = [axis for axis in axes if axis.extent > 1]
    if limits:
        needed = [0, *(k for k, limit in enumerate(limits, 1) if not _always_within(axes, k, offsets[k], limit))]
        axes = [Axis(axis.extent, tuple(axis.strides[k] for k in needed)) for axis in axes]
        offsets, limits = [offsets[k] for k in needed], [limits[k - 1] for k in needed[1:]]
    merged: list[Axis] = []
    for axis in axes:
        if merged and merged[-1].strides == axis.scaled(1, axis.extent).strides:
            axis = Axis(merged.pop().extent * axis.extent, axis.strides)
        merged.append(axis)
    return Layout(tuple(merged), tuple(offsets), tuple(limits))


def _always_within(axes: Sequence[Axis], component: int, offset: int, limit: int) -> bool:
    reaches = [(axis.extent - 1) * axis.strides[component] for axis in axes]
    return offset + sum(r for r in reaches if r < 0) >= 0 and offset + sum(r for r in reaches if r > 0) < limit


@lru_cache(maxsize=4096)
def strided(shape: Shape, strides: tuple[int, ...], offset: int = 0) -> Layout:
    return normalised((Axis(extent, (stride,)) for extent, stride in zip(shape, strides, strict=True)), (offset,))


@lru_cache(maxsize=4096)
def contiguous(size: int) -> Layout:
    return strided((size,), (1,))


@lru_cache(maxsize=4096)
def cuts_of(shape: Shape) -> Cuts:
    size = math.prod(shape)
    return frozenset(math.prod(shape[axis:]) for axis in range(1, len(shape))) - {1, size}


def nest_together(cuts: Iterable[int]) -> bool:
    return all(outer % inner == 0 for inner, outer in pairwise(sorted(cuts)))


def extents_between(cuts: Iterable[int], size: int) -> Shape:
    return tuple(outer // inner for outer, inner in pairwise(sorted({size, *cuts, 1}, reverse=True)))


def cuts_within(part: Sequence[Axis]) -> Cuts:
    return cuts_of(tuple(axis.extent for axis in part))


def through(view: ir.View, layout: Layout) -> Layout | None:
    """The layout of a view, given its operand's. A contiguous operand always has one."""
    if isinstance(view, ir.Reshape):
        return layout
    parts = layout.split(view.operand.shape)
    if parts is None:
        return None
    match view:
        case ir.Transpose(perm=perm):
            return layout.transposed(view.operand.shape, perm)
        case ir.Broadcast():
            still = (0,) * len(layout.offsets)
            parts = [part or [Axis(extent, still)] for part, extent in zip(parts, view.shape, strict=True)]
            return normalised(chain.from_iterable(parts), layout.offsets, layout.limits)
    return _resampled(view, layout, parts)


def _resampled(view: ir.View, layout: Layout, parts: list[list[Axis]]) -> Layout | None:
    """Slices, pads and windows step along an axis, which must therefore have a single stride."""
    offsets, limits, old_shape = list(layout.offsets), list(layout.limits), view.operand.shape
    walks: dict[int, tuple[int, list[tuple[int, int]]]] = {}
    match view:
        case ir.Slice(starts=starts, steps=steps):
            walks = {a: (starts[a], [(view.shape[a], steps[a])]) for a in range(view.rank)}
        case ir.Pad(before=before):
            walks = {a: (-before[a], [(view.shape[a], 1)]) for a in range(view.rank)}
        case ir.Windows(axis=a, stride=stride, dilation=dilation):
            walks = {a: (0, [(view.shape[a], stride), (view.shape[a + 1], dilation)])}
    for a, (start, walk) in walks.items():
        if (start, walk) == (0, [(old_shape[a], 1)]):
            continue
        if len(parts[a]) > 1:
            return None
        parts[a] = parts[a] or [Axis(1, (0,) * len(offsets))]
        if isinstance(view, ir.Pad):
            parts = [[Axis(x.extent, (*x.strides, int(b == a))) for x in part] for b, part in enumerate(parts)]
            offsets.append(0)
            limits.append(old_shape[a])
        (axis,) = parts[a]
        offsets = [offset + start * stride for offset, stride in zip(offsets, axis.strides, strict=True)]
        parts[a] = [axis.scaled(extent, step) for extent, step in walk]
    return normalised(chain.from_iterable(parts), offsets, limits)
