"""Where the rows are in a flat array, and whether a layout keeps them apart."""

from functools import lru_cache
from typing import NamedTuple

from codegen.passes.fuse.layouts import Layout

MOST_RUNS = 32
"""Features that are not evenly spaced are copied run by run, which takes a step for each."""

Places = tuple[int | None, ...]
"""An address or a feature for each feature of a row. None is a zero of padding."""


class Frame(NamedTuple):
    """An array taken as `[outer, rows, inner]`. A row's features are the other two axes, flattened."""

    outer: int
    rows: int
    inner: int

    @property
    def width(self) -> int:
        return self.outer * self.inner

    @staticmethod
    def within(size: int, rows: int, inner: int) -> "Frame | None":
        return Frame(size // (rows * inner), rows, inner) if inner > 0 and size % (rows * inner) == 0 else None


class Run(NamedTuple):
    """The places `start + i * stride`, of the `length` features from `first` on."""

    first: int
    length: int
    start: int | None
    stride: int


class Walk(NamedTuple):
    row_stride: int
    addresses: Places
    """Of the first row."""


@lru_cache(maxsize=1024)
def walk(layout: Layout, frame: Frame) -> Walk | None:
    """None unless all rows are alike: evenly spaced, and padded in the same places."""
    parts = layout.split(frame)
    if parts is None or len(parts[1]) != 1 or any(parts[1][0].strides[1:]):
        return None
    components = [[offset] for offset in layout.offsets]
    for extent, strides in parts[0] + parts[2]:
        components = [
            [start + i * stride for start in starts for i in range(extent)]
            for starts, stride in zip(components, strides, strict=True)
        ]
    addresses: list[int | None] = [*components[0]]
    for positions, limit in zip(components[1:], layout.limits, strict=True):
        addresses = [x if 0 <= position < limit else None for x, position in zip(addresses, positions, strict=True)]
    return Walk(parts[1][0].strides[0], tuple(addresses))


@lru_cache(maxsize=1024)
def features(layout: Layout, frame: Frame, source: Frame) -> Places | None:
    """The features of `source` that a row reaches, or None if it reaches into another row."""
    path = walk(layout, frame) if frame.rows == source.rows else None
    if path is None or path.row_stride != source.inner:
        return None
    block = source.rows * source.inner
    if any(x is not None and x % block >= source.inner for x in path.addresses):
        return None
    return tuple(None if x is None else x // block * source.inner + x % block for x in path.addresses)


@lru_cache(maxsize=1024)
def runs(places: Places) -> tuple[Run, ...]:
    found: list[Run] = []
    for feature, place in enumerate(places):
        if found:
            first, length, start, stride = found[-1]
            if start is not None and place is not None and length == 1:
                stride = place - start
            if place == (None if start is None else start + length * stride):
                found[-1] = Run(first, length + 1, start, stride)
                continue
        found.append(Run(feature, 1, place, 0))
    return tuple(found)


@lru_cache(maxsize=1024)
def frame_of_view(layout: Layout, source: Frame) -> Frame | None:
    """The only frame in which `layout` might keep the rows of `source`."""
    later = 1
    for extent, (stride, *_) in reversed(layout.axes):
        if stride > 0 and source.inner % stride == 0 and extent % (source.inner // stride * source.rows) == 0:
            return Frame.within(layout.size, source.rows, later * source.inner // stride)
        later *= extent
    return None


def frame_of_source(layout: Layout, frame: Frame, size: int) -> Frame | None:
    """The converse, for a source with `size` elements."""
    path = walk(layout, frame)
    return path and Frame.within(size, frame.rows, path.row_stride)
