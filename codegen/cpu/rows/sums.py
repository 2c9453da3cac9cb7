"""Sums over rows. Each chunk adds its tiles into accumulators in scratch, and leaves one partial sum for each target.

An accumulator is usually a vector for each element, whose lanes are added once in a chunk. Where those would crowd the
cache it is a plain matrix, and one operand is transposed so that vectors run along its features.
"""

from collections import defaultdict
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.products.blocks import (
    Block,
    first_lanes,
    load_transposed,
    multiply_add,
    sum_lanes,
    tallest_block,
    zeros,
)
from codegen.cpu.products.routines import round_up
from codegen.cpu.rows.steps import Call, Step, Tiling, each_block, split
from codegen.cpu.task import Address, Argument, Routine
from codegen.kernels import RowSum, Span, Tile
from codegen.llvm.builder import Pointer, Register


class Accumulator(NamedTuple):
    dtype: np.dtype
    height: int
    width: int
    by_lane: bool
    offset: int = 0
    """In scratch, in bytes."""

    def size(self, lanes: int) -> int:
        """In elements: whole vectors, and for `by_lane` whole squares of them."""
        if self.by_lane:
            return round_up(self.height * self.width, lanes) * lanes
        return self.height * round_up(self.width, lanes)


def sum_calls(tiling: Tiling, step: RowSum, accumulator: Accumulator) -> list[Call]:
    dtype, calls = accumulator.dtype, []
    if accumulator.by_lane:
        extents = [(left, step.height) for left, _ in step.terms] + [(right, step.width) for _, right in step.terms]
        spans = [(span, span.stride * tiling.rows, count) for span, count in dict.fromkeys(extents) if span]
        calls.append(Call(_clear_missing_rows(tiling, dtype), [len(spans), *(word for x in spans for word in x)]))

    alike: dict[tuple[int, int | None], list[Span]] = defaultdict(list)
    for left, right in step.terms:
        alike[left.stride, right.stride if right else None] += [left, right] if right else [left]
    for (left_stride, right_stride), operands in alike.items():
        head: list[Argument | Span] = [accumulator.offset, len(operands)]
        if right_stride is None:
            routine = _add_rows(tiling, dtype)
            head += [step.height, left_stride * tiling.rows]
        elif accumulator.by_lane:
            routine = _add_by_lane(tiling, dtype, step.height, step.width, left_stride, right_stride)
        else:
            routine = _add_transposed(tiling, dtype, step.height, step.width, left_stride, right_stride)
            panel = _transposed_block(tiling, dtype, step.height, step.width).width * tiling.lanes(dtype)
            head.append(Span(Tile(dtype, len(operands) // 2 * panel)))
        calls.append(Call(routine, head + operands))
    return calls


def open_call(tiling: Tiling, nbytes: int) -> Call:
    """Zero the accumulators, which are the start of the scratch."""
    return Call(_zero(tiling), [nbytes])


def close_call(tiling: Tiling, accumulator: Accumulator, partial: Address, chunk_stride: int) -> Call:
    """Write a chunk's partial sum, and up to a vector of junk after it."""
    dtype, height, width, by_lane, offset = accumulator
    extents = [height * width] if by_lane else [height, width]
    return Call(
        (_close_by_lane if by_lane else _close_matrix)(tiling, dtype), [partial, chunk_stride, offset, *extents]
    )


@cache
def _zero(tiling: Tiling) -> Routine:
    step, size = Step(tiling.host), tiling.host.vector_bytes
    with step.function.loop(0, step.integer(), size) as loop:
        (step.scratch + loop.index).store(step.function.constant(0, step.scratch.dtype, size))
    return step.end("zero sums")


@cache
def _clear_missing_rows(tiling: Tiling, dtype: np.dtype) -> Routine:
    """Both operands are cleared, since such a row may hold an infinity."""
    step, lanes = Step(tiling.host), tiling.lanes(dtype)
    function = step.function
    with function.if_(step.live_rows < tiling.rows):
        count, table = step.integer(), step.skip(0)
        with function.loop(0, 3 * count, 3) as entry:
            offset, stride, features = ((table + entry.index + i).load() for i in range(3))
            with function.loop(step.live_rows & -lanes, tiling.rows, lanes) as row:
                live = first_lanes(function, step.live_rows - row.index, lanes)
                with function.loop(0, features) as feature:
                    place = step.in_scratch(offset, dtype) + row.index + feature.index * stride
                    place.store(function.select(live, place.load(lanes), 0))
    return step.end(f"clear missing rows {dtype}")


@cache
def _add_rows(tiling: Tiling, dtype: np.dtype) -> Routine:
    step, lanes = Step(tiling.host), tiling.lanes(dtype)
    function, accumulator, (count, height, stride) = step.function, step.span(dtype), step.integers(3)
    table = step.skip(0)
    with function.loop(0, count) as term:
        source = step.in_scratch((table + term.index).load(), dtype)
        with function.loop(0, height) as feature:
            line, place = source + feature.index * stride, accumulator + feature.index * lanes
            vectors = [(line + row).load(lanes) for row in range(0, tiling.rows, lanes)]
            place.store(sum(vectors[1:], vectors[0]) + place.load(lanes))
    return step.end(f"row sum {dtype}")


def _cycles(block: Block, height: int, width: int) -> float:
    """For a matrix of such blocks, with smaller ones where they do not divide it."""
    heights, widths = split(height, block.height), split(width, block.width)
    return sum(Block(h, w).cycles * down * across for h, down in heights for w, across in widths)


@lru_cache(1024)
def _add_by_lane(
    tiling: Tiling, dtype: np.dtype, height: int, width: int, left_stride: int, right_stride: int
) -> Routine:
    step, lanes = Step(tiling.host), tiling.lanes(dtype)
    function, accumulator, count, table = step.function, step.span(dtype), step.integer(), step.skip(0)
    left_stride, right_stride = left_stride * tiling.rows, right_stride * tiling.rows

    def cost(block: Block) -> float:
        # Each size of block is more code to compile.
        return _cycles(block, height, width) * (1 + len(split(height, block.height) + split(width, block.width)) / 40)

    block = min((tallest_block(tiling.host, count, 10) for count in (2, 3, 4, 5)), key=cost)
    for i, down in each_block(function, height, block.height):
        for j, across in each_block(function, width, block.width):
            with function.loop(0, count, 2, zeros(function, down * across, dtype, lanes)) as term:
                left = step.in_scratch((table + term.index).load(), dtype) + i * left_stride
                right = step.in_scratch((table + term.index + 1).load(), dtype) + j * right_stride
                with function.loop(0, tiling.rows, lanes, term.carried) as row:
                    vectors = [(right + row.index + n * right_stride).load(lanes) for n in range(across)]
                    lines = [left + row.index + n * left_stride for n in range(down)]
                    row.next = multiply_add(row.carried, lines, vectors, lanes)
                term.next = row.results
            _add_block(accumulator + (i * width + j) * lanes, width * lanes, across, term.results)
    return step.end(f"row sum {height}x{width} {dtype}")


def _transposed_block(tiling: Tiling, dtype: np.dtype, height: int, width: int) -> Block:
    vectors = -(-width // tiling.lanes(dtype))
    blocks = (tallest_block(tiling.host, count, 12) for count in (2, 3, 4))
    return min(blocks, key=lambda block: _cycles(block, height, vectors))


@lru_cache(1024)
def _add_transposed(
    tiling: Tiling, dtype: np.dtype, height: int, width: int, left_stride: int, right_stride: int
) -> Routine:
    step, lanes, block = Step(tiling.host), tiling.lanes(dtype), _transposed_block(tiling, dtype, height, width)
    function, accumulator, count, staging = step.function, step.span(dtype), step.integer(), step.span(dtype)
    table, left_stride, right_stride = step.skip(0), left_stride * tiling.rows, right_stride * tiling.rows
    padded = round_up(width, lanes)
    for j, across in each_block(function, padded // lanes, block.width):
        panel = across * lanes
        with function.loop(0, count, 2, [staging]) as term:
            right = step.in_scratch((table + term.index + 1).load(), dtype)
            with function.loop(0, panel, lanes) as column:
                # A last vector that is not whole starts early, so that it reads only features that exist.
                first = right + function.minimum(column.index + j * lanes, width - lanes) * right_stride
                with function.loop(0, tiling.rows, 16 // dtype.itemsize) as row:
                    corner = term.carried[0] + (row.index * panel + column.index)
                    lines = [first + row.index + n * right_stride for n in range(lanes)]
                    for n, vector in enumerate(load_transposed(lines)):
                        (corner + n * panel).store(vector)
            term.next = [term.carried[0] + tiling.rows * panel]

        for i, down in each_block(function, height, block.height):
            with function.loop(0, count, 2, [staging, *zeros(function, down * across, dtype, lanes)]) as term:
                left = step.in_scratch((table + term.index).load(), dtype) + i * left_stride
                with function.loop(0, step.live_rows, carried=term.carried) as row:
                    line, *sums = row.carried
                    vectors = [(line + offset).load(lanes) for offset in range(0, panel, lanes)]
                    values = [left + row.index + n * left_stride for n in range(down)]
                    row.next = [line + panel, *multiply_add(sums, values, vectors)]
                term.next = [term.carried[0] + tiling.rows * panel, *row.results[1:]]
            _add_block(accumulator + (i * padded + j * lanes), padded, across, term.results[1:])
    return step.end(f"row sum {height}x{width} {dtype}, transposed")


def _add_block(corner: Pointer, stride: int, across: int, sums: list[Register]) -> None:
    for number, vector in enumerate(sums):
        place = corner + (number // across * stride + number % across * vector.lanes)
        place.store(vector + place.load(vector.lanes))


@cache
def _close_by_lane(tiling: Tiling, dtype: np.dtype) -> Routine:
    step, lanes = Step(tiling.host), tiling.lanes(dtype)
    partial, source = step.pointer(dtype) + step.first_row * step.integer(), step.span(dtype)
    with step.function.loop(0, step.integer(), lanes) as element:
        square = source + element.index * lanes
        (partial + element.index).store(sum_lanes([(square + n * lanes).load(lanes) for n in range(lanes)]))
    return step.end(f"sum lanes {dtype}")


@cache
def _close_matrix(tiling: Tiling, dtype: np.dtype) -> Routine:
    step, lanes = Step(tiling.host), tiling.lanes(dtype)
    partial, source = step.pointer(dtype) + step.first_row * step.integer(), step.span(dtype)
    function, (height, width) = step.function, step.integers(2)
    padded = (width + (lanes - 1)) & -lanes
    with function.loop(0, height) as line, function.loop(0, width, lanes) as column:
        vector = (source + line.index * padded + column.index).load(lanes)
        (partial + line.index * width + function.minimum(column.index, width - lanes)).store(vector)
    return step.end(f"copy sums {dtype}")
