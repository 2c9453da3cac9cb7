"""Moves rows between memory and tiles. The rows that fill up the last tile repeat its last real row."""

from functools import cache

import numpy as np

from codegen.cpu.products.blocks import load_transposed
from codegen.cpu.rows.steps import Call, Step, Tiling
from codegen.cpu.task import Address, Routine
from codegen.kernels import Access, Span


def load_rows(tiling: Tiling, access: Access, width: int, target: Span) -> Call:
    buffer, (offset, strides), _ = access
    if buffer.kind == "counting":
        return Call(_count(tiling), [offset, *strides, width, target])
    transposes = _transposes(tiling, access, width)
    return Call(_load(tiling, buffer.dtype, transposes), [Address(buffer, offset), *strides, width, target])


def store_rows(tiling: Tiling, source: Span, width: int, access: Access) -> Call:
    buffer, (offset, strides), _ = access
    transposes = _transposes(tiling, access, width)
    return Call(_store(tiling, buffer.dtype, transposes), [Address(buffer, offset), *strides, width, source])


def _transposes(tiling: Tiling, access: Access, width: int) -> bool:
    """Whether most features can move in vectors."""
    dtype = access.buffer.dtype
    return access.position.strides[1] == 1 and dtype.itemsize >= 4 and width >= tiling.lanes(dtype)


@cache
def _count(tiling: Tiling) -> Routine:
    step = Step(tiling.host)
    function, (offset, row_stride, stride, width) = step.function, step.integers(4)
    target = step.span(offset.dtype)
    with function.loop(0, width) as feature, function.loop(0, tiling.rows) as row:
        position = offset + (step.first_row + row.index) * row_stride + feature.index * stride
        (target + (feature.index * tiling.rows + row.index)).store(position)
    return step.end("count rows")


@cache
def _load(tiling: Tiling, dtype: np.dtype, transposes: bool) -> Routine:
    step, lanes, group = Step(tiling.host), tiling.lanes(dtype), 16 // dtype.itemsize
    function, base, (row_stride, stride, width) = step.function, step.pointer(dtype), step.integers(3)
    target, source, last = step.span(dtype), base + step.first_row * row_stride, step.live_rows - 1
    whole = width & -group if transposes else 0
    if transposes:
        with function.loop(0, tiling.rows, lanes) as row:
            lines = [source + function.minimum(row.index + i, last) * row_stride for i in range(lanes)]
            with function.loop(0, whole, group) as feature:
                for i, vector in enumerate(load_transposed([line + feature.index for line in lines])):
                    (target + (feature.index * tiling.rows + row.index) + i * tiling.rows).store(vector)
    with function.loop(whole, width) as feature, function.loop(0, tiling.rows) as row:
        element = (source + feature.index * stride + function.minimum(row.index, last) * row_stride).load()
        (target + feature.index * tiling.rows + row.index).store(element)
    return step.end(f"load rows {dtype}")


@cache
def _store(tiling: Tiling, dtype: np.dtype, transposes: bool) -> Routine:
    step, lanes, group = Step(tiling.host), tiling.lanes(dtype), 16 // dtype.itemsize
    function, base, (row_stride, stride, width) = step.function, step.pointer(dtype), step.integers(3)
    source, target = step.span(dtype), base + step.first_row * row_stride
    whole = width & -lanes if transposes else 0
    if transposes:
        with function.loop(0, step.live_rows, group) as row, function.loop(0, whole, lanes) as feature:
            corner = source + (feature.index * tiling.rows + row.index)
            for i, vector in enumerate(load_transposed([corner + j * tiling.rows for j in range(lanes)])):
                with function.if_(row.index + i < step.live_rows):
                    (target + (row.index + i) * row_stride + feature.index).store(vector)
    with function.loop(whole, width) as feature, function.loop(0, step.live_rows) as row:
        element = (source + feature.index * tiling.rows + row.index).load()
        (target + feature.index * stride + row.index * row_stride).store(element)
    return step.end(f"store rows {dtype}")
