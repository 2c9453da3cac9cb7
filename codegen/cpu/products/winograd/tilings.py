"""Recognises a convolution of stride 1, or its filter's gradient, in a product, and cuts its outputs into tiles."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from codegen.cpu.host import Host
from codegen.cpu.products.axes import scale_axes, steps_along
from codegen.cpu.products.blocks import Block, tallest_block
from codegen.cpu.products.patches import Patch, find_patch
from codegen.cpu.products.product import Operand, Product
from codegen.cpu.products.winograd.transforms import MOST_POINTS, Matrices, matrices
from codegen.ir import Shape
from codegen.kernels import Access, Affine, Bound, pick_axes
from codegen.sizes import ceil_div

MOST_POINTS_IN_A_TILE = 64
FEWEST_CHANNELS = 8


class Tiling(NamedTuple):
    product: Product
    """With the windows on the left."""
    places: Shape
    """The axes along which windows follow each other. The last ones are tiled, and the others count images."""
    taps: Shape
    outputs: int
    """How many a tile has along each axis."""
    image: Patch
    """Its lines are tiles, and its depth is the points of one and then the channels."""
    gradients: Patch | None
    """In a filter's gradient, the right operand, likewise."""
    block: Block

    @property
    def matrices(self) -> list[Matrices]:
        return [matrices(self.outputs, taps) for taps in self.taps]

    @property
    def points(self) -> Shape:
        return self.image.depth.extents[:-1]

    @property
    def tiles(self) -> int:
        return math.prod(self.image.lines.extents)

    @property
    def channels(self) -> int:
        return self.image.depth.extents[-1]

    @property
    def columns(self) -> int:
        return self.product.right.count

    def cycles(self, host: Host) -> float:
        """A rough time, on the scale of `estimate_cycles`."""
        lanes, (height, width) = host.lanes(self.product.dtype), self.block
        channel_vectors, column_vectors = ceil_div(self.channels, lanes), ceil_div(self.columns, lanes)
        rows = ceil_div(self.channels, height) if self.gradients else self.channels / height
        multiplying = rows * ceil_div(column_vectors, width) * (self.block.cycles + width / 4)
        transforming = (channel_vectors + column_vectors) * (4 + sum(self.points) / 2)
        weights = self.channels * column_vectors * 20
        return math.prod(self.points) * (self.tiles * (multiplying + transforming) + weights) + 20_000


def possible_tilings(product: Product, host: Host) -> Iterator[Tiling]:
    if math.prod(product.batch) > 1:
        return
    for each in product, product.transposed():
        left, right = each.left, each.right
        if len(right.lines) > 1 or right.count < FEWEST_CHANNELS:
            continue
        # With two outputs along an axis, neither depends on an element outside its own window, even in rounding. A
        # window of zeros gives exactly zero, and flat regions give equal outputs, which ReLU and max pooling can tell.
        yield from _tilings(each, left, None, [2], host)
        by_place = Operand(left.batch, left.depth, left.lines, left.depth_first)
        yield from _tilings(each, by_place, right, [2, 3, 4], host)


def _tilings(
    product: Product, windows: Operand, gradients: Operand | None, sizes: Sequence[int], host: Host
) -> Iterator[Tiling]:
    windows = _with_channels_apart(windows)
    first, places, (*taps, channels) = len(windows.batch), windows.lines, windows.depth
    middle, rank = first + len(places), len(taps)
    if not 0 < rank <= len(places) or channels < FEWEST_CHANNELS:
        return
    if any(
        steps_along(windows.access, middle - rank + i) != steps_along(windows.access, middle + i) for i in range(rank)
    ):
        return
    for outputs in sizes:
        points = tuple(outputs + count - 1 for count in taps)
        if max(points) > MOST_POINTS or math.prod(points) > MOST_POINTS_IN_A_TILE:
            continue
        image = _tiled(windows, outputs, points)
        patch = _tiled_gradients(gradients, places, rank, outputs) if gradients else None
        if image and (patch or not gradients):
            for width in 2, 3, 4, 1:
                yield Tiling(product, places, tuple(taps), outputs, image, patch, tallest_block(host, width))


def _with_channels_apart(windows: Operand) -> Operand:
    """Where there is no padding, the last taps and the channels have been joined."""
    step, run = windows.line_stride, windows.depth[-1]
    if windows.depth_stride != 1 or not 1 < step < run or run % step:
        return windows
    last = len(windows.access.position.strides) - 1
    access = scale_axes(pick_axes(windows.access, [*range(last + 1), last]), {last: step})
    return Operand(windows.batch, windows.lines, (*windows.depth[:-1], run // step, step), access)


def _tiled_gradients(gradients: Operand, places: Shape, rank: int, outputs: int) -> Patch | None:
    """As windows with one tap, over the same places as the image's."""
    first, axes, factors = len(gradients.batch), list[int](), {}
    axis, done = first + len(gradients.depth), 1
    for number, extent in reversed(list(enumerate(places, first))):
        if gradients.depth[axis - first - 1] % (done * extent):
            return None
        axes.insert(0, axis)
        factors[number], done = done, done * extent
        if done == gradients.depth[axis - first - 1]:
            axis, done = axis - 1, 1
    access = scale_axes(pick_axes(gradients.access, [*range(first), *axes, first]), factors)
    middle = first + len(places)
    access = pick_axes(access, [*range(middle), *range(middle - rank, middle), middle])
    return _tiled(Operand(gradients.batch, places, (*[1] * rank, gradients.count), access), outputs, (outputs,) * rank)


def _tiled(windows: Operand, outputs: int, points: Shape) -> Patch | None:
    """Larger windows, `outputs` apart. Those that hang over the last window read zeros there."""
    first, rank = len(windows.batch), len(points)
    middle = first + len(windows.lines)
    access: Access = scale_axes(windows.access, dict.fromkeys(range(middle - rank, middle), outputs))
    for i, (places, taps) in enumerate(zip(windows.lines[-rank:], windows.depth, strict=False)):
        if places % outputs:
            steps = {middle - rank + i: outputs, middle + i: 1}
            position = Affine(0, tuple(steps.get(axis, 0) for axis in range(middle + rank + 1)))
            access = access._replace(bounds=(*access.bounds, Bound(position, places + taps - 1)))
    tiles = (*windows.lines[:-rank], *(ceil_div(places, outputs) for places in windows.lines[-rank:]))
    patch = find_patch(Operand(windows.batch, tiles, (*points, windows.depth[-1]), access))
    return patch if patch and patch.depth.strides[-1] == 1 else None
