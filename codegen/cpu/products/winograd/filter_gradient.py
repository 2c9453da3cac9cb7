"""A filter's gradient in two tasks: one sums products of transformed tiles, and the other transforms the sums back."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.epilogue import epilogue
from codegen.cpu.products.parts import add_parts
from codegen.cpu.products.patches import Patch
from codegen.cpu.products.routines import end, round_up
from codegen.cpu.products.stages import Stage, stage_task
from codegen.cpu.products.walks import Walk, unravel
from codegen.cpu.products.winograd.stacks import Loading, Stack, load_tiles, multiplier, plan_loading
from codegen.cpu.products.winograd.tilings import Tiling
from codegen.cpu.products.winograd.transforms import transform, transposed
from codegen.cpu.routines import ceil_div
from codegen.cpu.task import Address, Argument, Routine, Task
from codegen.kernels import Buffer
from codegen.llvm.builder import I64, U8

STRIP = 32
"""In tiles: enough to repay loading and storing the sums."""
FEWEST_TILES_IN_A_PART = 128
MOST_PARTIAL_BYTES = 4 << 20
WIDEST_BLOCK = 128
CHANNELS_AT_A_TIME = 4


class _Sizes(NamedTuple):
    tiles: int
    part: int
    parts: int
    channels: int
    channel_block: int
    channel_blocks: int
    columns: int
    column_block: int
    column_blocks: int
    points: int
    panel: int
    height: int


def filter_gradient_tasks(tiling: Tiling, gradients: Patch, inspect: Walk, host: Host, cores: int) -> list[Task]:
    """Only the parts change the order of a sum, and they depend on the machine but not on how many `cores` are used."""
    dtype, points, (height, width) = tiling.product.dtype, tiling.points, tiling.block
    panel = width * host.lanes(dtype)
    sums = Stack.of(0, tiling.channels, round_up(tiling.columns, panel), dtype)
    most = min(tiling.tiles // FEWEST_TILES_IN_A_PART, MOST_PARTIAL_BYTES // (sums.end(points) * dtype.itemsize))
    most = min(most, host.cores)
    part = ceil_div(tiling.tiles, 1 << max(most.bit_length() - 1, 0))
    parts = ceil_div(tiling.tiles, part)

    column_block = round_up(ceil_div(tiling.columns, ceil_div(tiling.columns, WIDEST_BLOCK)), panel)
    column_blocks = ceil_div(tiling.columns, column_block)
    channel_blocks = max(ceil_div(tiling.channels, WIDEST_BLOCK), ceil_div(cores, parts * column_blocks))
    channel_block = round_up(ceil_div(tiling.channels, channel_blocks), host.lanes(dtype))
    channels = tiling.channels, channel_block, ceil_div(tiling.channels, channel_block)
    columns = tiling.columns, column_block, column_blocks
    sizes = _Sizes(tiling.tiles, part, parts, *channels, *columns, math.prod(points), panel, height)
    partial = Buffer("temporary", dtype, parts * sums.end(points))
    return [
        _sum_products(tiling, gradients, sizes, sums, partial, host),
        _transform_back(tiling, sizes, sums, partial, inspect, host),
    ]


def _sum_products(tiling: Tiling, gradients: Patch, sizes: _Sizes, sums: Stack, partial: Buffer, host: Host) -> Task:
    dtype, points = tiling.product.dtype, tiling.points
    left = Stack.of(0, STRIP, sizes.channel_block, dtype)
    right = Stack.of(left.end(points), STRIP, sizes.column_block, dtype)
    image, _, outputs = zip(*tiling.matrices, strict=True)
    left_loading, load_left, left_end = plan_loading(
        tiling.image, image, STRIP, right.end(points), left.grid(points), host
    )
    right_loading, load_right, right_end = plan_loading(
        gradients, outputs, STRIP, right.end(points), right.grid(points), host
    )
    arguments: list[Argument] = [
        *sizes,
        *sums,
        *left,
        *right,
        *left_loading,
        *right_loading,
        Address(partial),
        multiplier(tiling, host),
    ]
    chunks, scratch = sizes.parts * sizes.channel_blocks * sizes.column_blocks, max(left_end, right_end)
    return stage_task(
        _summing_routine(host, dtype), arguments, load_left + load_right, chunks, scratch * dtype.itemsize
    )


@cache
def _summing_routine(host: Host, dtype: np.dtype) -> Routine:
    stage = Stage(host, dtype)
    function, scratch = stage.function, stage.scratch
    sizes, sums, left, right, *loadings = map(stage.record, (_Sizes, Stack, Stack, Stack, Loading, Loading))
    partial, multiply, walks = stage.arguments.pointer(dtype), stage.arguments.pointer(U8), stage.walks(4)

    part, down, across = unravel(stage.chunk, [sizes.channel_blocks, sizes.column_blocks])
    first, count = stage.block(part, sizes.part, sizes.tiles)
    channel, channels = stage.block(down, sizes.channel_block, sizes.channels)
    column, columns = stage.block(across, sizes.column_block, sizes.columns)
    corner = partial + (part * sizes.points * sums.point + channel * sums.row + column)
    with function.loop(0, count, STRIP) as strip:
        tiles = first + strip.index, function.minimum(STRIP, count - strip.index)
        load_tiles(scratch, walks[:2], loadings[0], tiles, (channel, channels), scratch + left.start)
        load_tiles(scratch, walks[2:], loadings[1], tiles, (column, columns), scratch + right.start)
        with function.loop(0, sizes.points) as point:
            factors = scratch + (left.start + point.index * left.point), function.constant(1), left.row, sizes.height
            vectors = scratch + (right.start + point.index * right.point), right.row, sizes.panel
            target, adds = (corner + point.index * sums.point, sums.row), (strip.index != 0).cast(I64)
            function.call(multiply, [*factors, *vectors, *target, channels, columns, tiles[1], adds])
    return end(function, f"sum tiles {dtype}")


def _transform_back(tiling: Tiling, sizes: _Sizes, sums: Stack, partial: Buffer, inspect: Walk, host: Host) -> Task:
    dtype, points, taps = tiling.product.dtype, tiling.points, tiling.taps
    added = Stack(0, CHANNELS_AT_A_TIME * sums.row, sums.row)
    totals = added._replace(start=added.end(points))
    gather = transform(
        host, dtype, [transposed(x.taps) for x in tiling.matrices], added.grid(points), totals.grid(taps)
    )
    arguments: list[Argument] = [*sizes, *sums, *added, *totals, math.prod(taps), Address(partial)]
    walks, chunks = [gather, inspect, epilogue(tiling.product, host)], ceil_div(sizes.channels, CHANNELS_AT_A_TIME)
    return stage_task(_finishing_routine(host, dtype), arguments, walks, chunks, totals.end(taps) * dtype.itemsize)


@cache
def _finishing_routine(host: Host, dtype: np.dtype) -> Routine:
    stage, lanes = Stage(host, dtype), host.lanes(dtype)
    function, scratch = stage.function, stage.scratch
    sizes, sums, added, totals = map(stage.record, (_Sizes, Stack, Stack, Stack))
    taps, partial = stage.arguments.integer(), stage.arguments.pointer(dtype)
    gather, inspect, finish = stage.walks(3)

    channel, channels = stage.block(stage.chunk, stage.chunk.like(CHANNELS_AT_A_TIME), sizes.channels)
    with function.loop(0, sizes.points) as point:
        first = partial + (point.index * sums.point + channel * sums.row)
        target = scratch + (added.start + point.index * added.point)
        add_parts(first, sizes.points * sums.point, sizes.parts, target, channels * sums.row, lanes)
    gather(scratch + added.start, scratch + totals.start, channels, sizes.columns)
    with function.loop(0, taps) as tap:
        matrix = scratch + (totals.start + tap.index * totals.point)
        inspect(matrix, totals.row, channels, sizes.columns)
        finish(0, tap.index * sizes.channels + channel, channels, 0, sizes.columns, matrix, totals.row)
    return end(function, f"finish tiles {dtype}")
