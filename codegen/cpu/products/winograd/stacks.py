"""Transformed tiles in scratch, as a matrix for each point, and how they get there."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.microkernels import outer_products
from codegen.cpu.products.patches import Patch, copy_patch, table_room
from codegen.cpu.products.walks import Walk, WalkCall
from codegen.cpu.products.winograd.tilings import Tiling
from codegen.cpu.products.winograd.transforms import Grid, Matrix, transform
from codegen.cpu.routines import odd_lines
from codegen.cpu.task import Routine
from codegen.ir import Shape
from codegen.llvm.builder import I64, Pointer, Register
from codegen.sizes import row_major_strides


class Stack(NamedTuple):
    """A matrix for each point, from `start`. All are in elements."""

    start: int
    point: int
    row: int

    @staticmethod
    def of(start: int, rows: int, columns: int, dtype: np.dtype) -> "Stack":
        # Short rows spread over the cache's sets by themselves.
        row = odd_lines(columns, dtype) if columns * dtype.itemsize > 256 else columns
        return Stack(start, odd_lines(rows * row, dtype), row)

    def grid(self, points: Shape) -> Grid:
        """With a tile for each row."""
        return Grid(self.row, row_major_strides(points, self.point))

    def end(self, points: Shape) -> int:
        return self.start + math.prod(points) * self.point


class Loading(NamedTuple):
    """Where in scratch a patch and its table lie, and the depth of one tile in it."""

    offsets: int
    patch: int
    depth: int


def plan_loading(
    patch: Patch, along_axes: Sequence[Matrix], strip: int, start: int, target: Grid, host: Host
) -> tuple[Loading, list[Walk], int]:
    """What `load_tiles` needs, and where its scratch ends."""
    dtype = patch.image.dtype
    loading = Loading(start, start + table_room(strip, dtype), math.prod(patch.depth.extents))
    spread = transform(host, dtype, along_axes, Grid(None, patch.depth.strides[:-1]), target)
    return loading, [copy_patch(patch, host), spread], loading.patch + patch.room(strip, loading.depth, host)


def multiplier(tiling: Tiling, host: Host) -> Routine:
    return outer_products(host, tiling.product.dtype, tiling.block)


def load_tiles(
    scratch: Pointer,
    walks: Sequence[WalkCall],
    loading: Any,
    tiles: tuple[Register, Register],
    channels: tuple[Register, Register],
    target: Pointer,
) -> None:
    """Writes the calls that copy and transform some channels of some tiles. Each pair is a start and a count."""
    copy, spread = walks
    patch, offsets = scratch + loading.patch, (scratch + loading.offsets).view(I64)
    copy(0, *tiles, 0, loading.depth, patch, offsets, 0)
    spread(patch + channels[0], target, tiles[1], channels[1], offsets)
