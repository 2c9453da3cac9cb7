"""A filter's gradient. Each unit of work sums products of transformed tiles, and then transforms its sums back."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.epilogue import epilogue
from codegen.cpu.products.parts import finish_parts, into_parts
from codegen.cpu.products.patches import Patch
from codegen.cpu.products.stages import Stage, stage_task
from codegen.cpu.products.walks import Walk
from codegen.cpu.products.winograd.stacks import Loading, Stack, load_tiles, multiplier, plan_loading
from codegen.cpu.products.winograd.tilings import Tiling
from codegen.cpu.products.winograd.transforms import transform, transposed
from codegen.cpu.routines import end, unravel
from codegen.cpu.task import Argument, Routine, Task
from codegen.llvm.builder import I64, U8
from codegen.sizes import ceil_div, round_up

STRIP = 32
"""In tiles: enough to repay loading and storing the sums."""
FEWEST_TILES_IN_A_PART = 64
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
    taps: int
    panel: int
    height: int


def filter_gradient_tasks(tiling: Tiling, gradients: Patch, inspect: Walk, host: Host, cores: int) -> list[Task]:
    sizes, product = _cut(tiling, host, cores), tiling.product
    if sizes.parts == 1:
        return [_task(tiling, gradients, sizes, [inspect, epilogue(product, host)], host)]
    partial, sums = into_parts(product, sizes.parts, host)
    task = _task(tiling, gradients, sizes, [inspect, epilogue(partial, host)], host)
    return [task, finish_parts(product, sums, sizes.parts, sizes.columns, host)]


def _cut(tiling: Tiling, host: Host, cores: int) -> _Sizes:
    """Only the parts change the order of a sum, and they depend on the machine but not on how many `cores` are used."""
    lanes, (height, width) = host.lanes(tiling.product.dtype), tiling.block
    column_block = round_up(ceil_div(tiling.columns, ceil_div(tiling.columns, WIDEST_BLOCK)), width * lanes)
    column_blocks, channel_blocks = ceil_div(tiling.columns, column_block), ceil_div(tiling.channels, WIDEST_BLOCK)
    for_equal_shares = host.cores // math.gcd(host.cores, column_blocks * channel_blocks)
    part = ceil_div(tiling.tiles, max(1, min(tiling.tiles // FEWEST_TILES_IN_A_PART, for_equal_shares)))
    parts = ceil_div(tiling.tiles, part)

    channel_blocks = max(channel_blocks, ceil_div(cores, parts * column_blocks))
    channel_block = round_up(ceil_div(tiling.channels, channel_blocks), lanes)
    channels = tiling.channels, channel_block, ceil_div(tiling.channels, channel_block)
    columns = tiling.columns, column_block, column_blocks
    counts = math.prod(tiling.points), math.prod(tiling.taps)
    return _Sizes(tiling.tiles, part, parts, *channels, *columns, *counts, width * lanes, height)


def _task(tiling: Tiling, gradients: Patch, sizes: _Sizes, finishing: list[Walk], host: Host) -> Task:
    dtype, points = tiling.product.dtype, tiling.points
    left = Stack.of(0, STRIP, sizes.channel_block, dtype)
    right = Stack.of(left.end(points), STRIP, sizes.column_block, dtype)
    sums = Stack.of(right.end(points), sizes.channel_block, sizes.column_block, dtype)
    totals = Stack.of(sums.end(points), CHANNELS_AT_A_TIME, sizes.column_block, dtype)
    image, taps, outputs = zip(*tiling.matrices, strict=True)
    start = totals.end(tiling.taps)
    left_loading, load_left, left_end = plan_loading(tiling.image, image, STRIP, start, left.grid(points), host)
    right_loading, load_right, right_end = plan_loading(gradients, outputs, STRIP, start, right.grid(points), host)
    gather = transform(host, dtype, list(map(transposed, taps)), sums.grid(points), totals.grid(tiling.taps))

    arguments: list[Argument] = [*sizes, *left, *right, *sums, *totals, *left_loading, *right_loading]
    walks = [*load_left, *load_right, gather, *finishing]
    units = sizes.parts * sizes.channel_blocks * sizes.column_blocks
    scratch_bytes = max(left_end, right_end) * dtype.itemsize
    return stage_task(_routine(host, dtype), [*arguments, multiplier(tiling, host)], walks, units, scratch_bytes)


@cache
def _routine(host: Host, dtype: np.dtype) -> Routine:
    stage = Stage(host, dtype)
    function, scratch = stage.function, stage.scratch
    sizes, left, right, sums, totals, *loadings = map(stage.record, (_Sizes, *[Stack] * 4, Loading, Loading))
    multiply, (*loads, gather, inspect, finish) = stage.arguments.pointer(U8), stage.walks(7)

    part, down, across = unravel(stage.chunk, [sizes.channel_blocks, sizes.column_blocks])
    first, count = stage.block(part, sizes.part, sizes.tiles)
    channel, channels = stage.block(down, sizes.channel_block, sizes.channels)
    column, columns = stage.block(across, sizes.column_block, sizes.columns)
    with function.loop(0, count, STRIP) as strip:
        tiles = first + strip.index, function.minimum(STRIP, count - strip.index)
        load_tiles(scratch, loads[:2], loadings[0], tiles, (channel, channels), scratch + left.start)
        load_tiles(scratch, loads[2:], loadings[1], tiles, (column, columns), scratch + right.start)
        with function.loop(0, sizes.points) as point:
            factors = scratch + (left.start + point.index * left.point), function.constant(1), left.row, sizes.height
            vectors = scratch + (right.start + point.index * right.point), right.row, sizes.panel
            target, adds = scratch + (sums.start + point.index * sums.point), (strip.index != 0).cast(I64)
            function.call(multiply, [*factors, *vectors, target, sums.row, channels, columns, tiles[1], adds])

    with function.loop(0, channels, CHANNELS_AT_A_TIME) as group:
        rows = function.minimum(CHANNELS_AT_A_TIME, channels - group.index)
        gather(scratch + (sums.start + group.index * sums.row), scratch + totals.start, rows, columns)
        with function.loop(0, sizes.taps) as tap:
            matrix = scratch + (totals.start + tap.index * totals.point)
            inspect(matrix, totals.row, rows, columns)
            finish(part, tap.index * sizes.channels + channel + group.index, rows, column, columns, matrix, totals.row)
    return end(function, f"sum tiles {dtype}")
