"""A convolution in two tasks: one transforms the filter, and the other takes strips of tiles to the epilogue."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.epilogue import epilogue
from codegen.cpu.products.packing import copy_along_lines
from codegen.cpu.products.stages import Stage, stage_task
from codegen.cpu.products.walks import Walk, runs
from codegen.cpu.products.winograd.stacks import Loading, Stack, load_tiles, multiplier, plan_loading
from codegen.cpu.products.winograd.tilings import Tiling
from codegen.cpu.products.winograd.transforms import Grid, transform, transposed
from codegen.cpu.routines import dot, end, odd_lines, unravel
from codegen.cpu.task import Address, Argument, Routine, Task
from codegen.kernels import Buffer
from codegen.llvm.builder import U8
from codegen.sizes import ceil_div, round_up, row_major_strides

STRIP = 24
"""In tiles: enough to repay reading the whole filter from L2, and few enough that they stay there too."""
STRIP_BEYOND_L2 = 48
CHANNELS_AT_A_TIME = 16


class _Sizes(NamedTuple):
    tiles: int
    strip: int
    channels: int
    columns: int
    column_block: int
    column_blocks: int
    points: int
    panel: int
    height: int


def convolution_tasks(tiling: Tiling, inspect: Walk, host: Host, cores: int) -> list[Task]:
    dtype, points, (height, width) = tiling.product.dtype, tiling.points, tiling.block
    panel = width * host.lanes(dtype)
    # A panel of the filter is a stack of its own.
    weights = Stack(0, odd_lines(tiling.channels * panel, dtype), panel)
    transformed = Buffer("temporary", dtype, ceil_div(tiling.columns, panel) * weights.end(points))

    strip = STRIP if transformed.nbytes <= host.l2_bytes // 2 else STRIP_BEYOND_L2
    strips = round_up(ceil_div(tiling.tiles, strip), min(cores, ceil_div(tiling.tiles, strip)))
    strip = round_up(ceil_div(tiling.tiles, strips), height)
    strips = ceil_div(tiling.tiles, strip)
    fitting = host.l2_bytes // 2 // (math.prod(points) * strip * dtype.itemsize)
    column_blocks = max(ceil_div(tiling.columns, max(fitting, 256)), ceil_div(2 * cores, strips))
    if transformed.nbytes > host.l2_bytes:
        column_blocks = max(column_blocks, min(cores, tiling.columns // 128))
    column_block = round_up(ceil_div(tiling.columns, column_blocks), panel)
    blocks = column_block, ceil_div(tiling.columns, column_block)
    sizes = _Sizes(tiling.tiles, strip, tiling.channels, tiling.columns, *blocks, math.prod(points), panel, height)
    return [
        _transform_filter(tiling, sizes, weights, transformed, host),
        _convolve(tiling, sizes, weights, transformed, inspect, host),
    ]


def _transform_filter(tiling: Tiling, sizes: _Sizes, weights: Stack, transformed: Buffer, host: Host) -> Task:
    dtype, taps = tiling.product.dtype, math.prod(tiling.taps)
    copied = Stack(0, odd_lines(CHANNELS_AT_A_TIME * sizes.panel, dtype), sizes.panel)
    along_axes = [matrices.taps for matrices in tiling.matrices]
    spread = transform(host, dtype, along_axes, copied.grid(tiling.taps), weights.grid(tiling.points))
    walks = [copy_along_lines(tiling.product.right, sizes.panel, host), spread]
    chunks = ceil_div(sizes.columns, sizes.panel) * ceil_div(sizes.channels, CHANNELS_AT_A_TIME)
    arguments: list[Argument] = [*sizes, *weights, *copied, taps, Address(transformed)]
    return stage_task(_filter_routine(host, dtype), arguments, walks, chunks, taps * copied.point * dtype.itemsize)


@cache
def _filter_routine(host: Host, dtype: np.dtype) -> Routine:
    stage = Stage(host, dtype)
    sizes, weights, copied = map(stage.record, (_Sizes, Stack, Stack))
    taps, transformed = stage.arguments.integer(), stage.arguments.pointer(dtype)
    copy, spread = stage.walks(2)
    across, inward = unravel(stage.chunk, [(sizes.channels - 1) // CHANNELS_AT_A_TIME + 1])
    channel, channels = stage.block(inward, inward.like(CHANNELS_AT_A_TIME), sizes.channels)
    columns = stage.block(across, sizes.panel, sizes.columns)
    with stage.function.loop(0, taps) as tap:
        target = stage.scratch + tap.index * copied.point
        copy(0, tap.index * sizes.channels + channel, channels, *columns, target, copied.row, sizes.panel)
    target = transformed + (across * sizes.points * weights.point + channel * weights.row)
    spread(stage.scratch, target, channels, sizes.panel)
    return end(stage.function, f"transform a filter {dtype}")


def _convolve(tiling: Tiling, sizes: _Sizes, weights: Stack, transformed: Buffer, inspect: Walk, host: Host) -> Task:
    dtype, points, outputs = tiling.product.dtype, tiling.points, tiling.outputs
    inputs = Stack.of(0, sizes.strip, round_up(sizes.channels, host.lanes(dtype)), dtype)
    sums = Stack.of(inputs.end(points), sizes.strip, sizes.column_block, dtype)
    # A matrix for each line of a tile. Along the last axis, its rows follow each other as those of the result do.
    lines = (outputs,) * (len(points) - 1)
    totals = Stack.of(sums.end(points), sizes.strip * outputs, sizes.column_block, dtype)
    grid = Grid(outputs * totals.row, (*totals.grid(lines).points, totals.row))
    gather = transform(host, dtype, [transposed(x.outputs) for x in tiling.matrices], sums.grid(points), grid)
    along_axes = [matrices.image for matrices in tiling.matrices]
    loading, load, size = plan_loading(
        tiling.image, along_axes, sizes.strip, totals.end(lines), inputs.grid(points), host
    )

    places = *tiling.image.lines.extents[1:], *tiling.places, *row_major_strides(tiling.places)
    arguments: list[Argument] = [*sizes, *weights, *inputs, *sums, *totals, *loading]
    arguments += [Address(transformed), multiplier(tiling, host), *places]
    routine = _convolving_routine(host, dtype, len(tiling.places), len(points), outputs)
    walks = [*load, gather, inspect, epilogue(tiling.product, host)]
    chunks = ceil_div(sizes.tiles, sizes.strip) * sizes.column_blocks
    return stage_task(routine, arguments, walks, chunks, size * dtype.itemsize)


@cache
def _convolving_routine(host: Host, dtype: np.dtype, rank: int, tiled_rank: int, outputs: int) -> Routine:
    stage = Stage(host, dtype)
    function, scratch, arguments = stage.function, stage.scratch, stage.arguments
    sizes, weights, inputs, sums, totals, loading = map(stage.record, (_Sizes, Stack, Stack, Stack, Stack, Loading))
    transformed, multiply = arguments.pointer(dtype), arguments.pointer(U8)
    tile_extents, extents, strides = map(arguments.integers, (rank - 1, rank, rank))
    *load, gather, inspect, finish = stage.walks(5)
    zero, one = function.constant(0), function.constant(1)

    # A thread keeps to one block of columns, and so to one part of a large filter.
    across, down = unravel(stage.chunk, [(sizes.tiles - 1) // sizes.strip + 1])
    first, tiles = stage.block(down, sizes.strip, sizes.tiles)
    column, columns = stage.block(across, sizes.column_block, sizes.columns)
    load_tiles(scratch, load, loading, (first, tiles), (zero, sizes.channels), scratch + inputs.start)
    panel_stride = sizes.points * weights.point
    with function.loop(0, sizes.points) as point:
        left = scratch + (inputs.start + point.index * inputs.point), inputs.row, one, inputs.row * sizes.height
        right = transformed + (column // sizes.panel * panel_stride + point.index * weights.point)
        target = scratch + (sums.start + point.index * sums.point), sums.row
        function.call(
            multiply, [*left, right, weights.row, panel_stride, *target, tiles, columns, sizes.channels, zero]
        )

    with runs(function, tile_extents, first, tiles) as (done, length, coordinates):
        gather(scratch + (sums.start + done * sums.row), scratch + totals.start, length, columns)
        images, corner = coordinates[: rank - tiled_rank], [x * outputs for x in coordinates[rank - tiled_rank :]]
        rows = function.minimum(length * outputs, extents[-1] - corner[-1])
        with function.loop(0, outputs ** (tiled_rank - 1)) as line:
            steps = unravel(line.index, [line.index.like(outputs)] * (tiled_rank - 1))[1:]
            place = [*images, *(x + step for x, step in zip(corner, [*steps, zero], strict=True))]
            inside = function.constant(True, bool)
            for coordinate, extent in zip(place, extents, strict=True):
                inside &= coordinate < extent
            with function.if_(inside):
                matrix = scratch + (totals.start + line.index * totals.point)
                inspect(matrix, totals.row, rows, columns)
                finish(0, dot(place, strides, zero), rows, column, columns, matrix, totals.row)
    return end(function, f"convolve tiles {dtype}")
