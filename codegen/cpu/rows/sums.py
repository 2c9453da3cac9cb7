"""Sums over rows: the steps that add one tile into its chunk's accumulators."""

from collections import defaultdict
from functools import cache, lru_cache

import numpy as np

from codegen.cpu.products.blocks import Block, concatenate, load_transposed, multiply_add, tallest_block, zeros
from codegen.cpu.routines import first_lanes, prefetch
from codegen.cpu.rows.accumulators import Accumulator
from codegen.cpu.rows.steps import Call, Step, Tiling, each_block, matrix_cycles, split
from codegen.cpu.task import Argument, Routine
from codegen.kernels import RowSum, Span, Tile
from codegen.llvm.builder import Pointer, Register


def sum_calls(tiling: Tiling, step: RowSum, accumulator: Accumulator) -> list[Call]:
    dtype, shape, calls = accumulator.dtype, accumulator._replace(height=step.height, width=step.width, offset=0), []
    if accumulator.copies > 1:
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
        elif accumulator.features == 1:
            routine = _add_by_lane(tiling, dtype, step.height, step.width, left_stride, right_stride)
        else:
            routine = _add_rearranged(tiling, shape, left_stride, right_stride)
            panel = _rearranged_block(tiling, shape).width * shape.features
            head.append(Span(Tile(dtype, len(operands) // 2 * panel)))
        calls.append(Call(routine, head + operands))
    return calls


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


@lru_cache(1024)
def _add_by_lane(
    tiling: Tiling, dtype: np.dtype, height: int, width: int, left_stride: int, right_stride: int
) -> Routine:
    step, lanes = Step(tiling.host), tiling.lanes(dtype)
    function, accumulator, count, table = step.function, step.span(dtype), step.integer(), step.skip(0)
    left_stride, right_stride = left_stride * tiling.rows, right_stride * tiling.rows

    def cost(block: Block) -> float:
        # Each size of block is more code to compile.
        sizes = split(height, block.height) + split(width, block.width)
        return matrix_cycles(block, height, width) * (1 + len(sizes) / 40)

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


def _rearranged_block(tiling: Tiling, shape: Accumulator) -> Block:
    blocks = (tallest_block(tiling.host, count, 12) for count in (2, 3, 4))
    return min(blocks, key=lambda block: matrix_cycles(block, shape.height, shape.line_vectors))


@lru_cache(1024)
def _add_rearranged(tiling: Tiling, shape: Accumulator, left_stride: int, right_stride: int) -> Routine:
    """A panel of the right operands is laid out like the accumulator, and all of the left operands pass over it."""
    (dtype, height, width, lanes, copies, _), features = shape, shape.features
    step, line_size = Step(tiling.host), shape.line_vectors * lanes
    function, accumulator, count, staging = step.function, step.span(dtype), step.integer(), step.span(dtype)
    table, left_stride, right_stride = step.skip(0), left_stride * tiling.rows, right_stride * tiling.rows
    block = _rearranged_block(tiling, shape)
    for j, across in each_block(function, shape.line_vectors, block.width):
        panel = across * features
        with function.loop(0, count, 2, [staging]) as term:
            right = step.in_scratch((table + term.index + 1).load(), dtype)
            with function.loop(0, across) as column:
                first = right + function.minimum((column.index + j) * features, width - features) * right_stride
                with function.loop(0, tiling.rows, max(copies, 16 // dtype.itemsize)) as row:
                    corner = term.carried[0] + (row.index * panel + column.index * lanes)
                    lines = [first + row.index + n * right_stride for n in range(features)]
                    vectors = load_transposed(lines) if copies == 1 else [concatenate([x.load(copies) for x in lines])]
                    for n, vector in enumerate(vectors):
                        (corner + n * panel).store(vector)
            term.next = [term.carried[0] + tiling.rows * panel]

        for i, down in each_block(function, height, block.height):
            corner = accumulator + (i * line_size + j * lanes)
            for number in range(down * across):
                prefetch(corner + (number // across * line_size + number % across * lanes), nearest=False)
            with function.loop(0, count, 2, [staging, *zeros(function, down * across, dtype, lanes)]) as term:
                left = step.in_scratch((table + term.index).load(), dtype) + i * left_stride
                with function.loop(0, step.live_rows, copies, term.carried) as row:
                    line, *sums = row.carried
                    vectors = [(line + n * lanes).load(lanes) for n in range(across)]
                    for n in range(down):
                        factor = _repeated((left + row.index + n * left_stride).load(copies), lanes)
                        for m, vector in enumerate(vectors, n * across):
                            sums[m] = function.fma(factor, vector, sums[m])
                    row.next = [line + across * lanes, *sums]
                term.next = [term.carried[0] + tiling.rows * panel, *row.results[1:]]
            _add_block(corner, line_size, across, term.results[1:])
    return step.end(f"row sum {height}x{width} {dtype}, {copies} copies")


def _repeated(piece: Register, lanes: int) -> Register:
    return piece.splat(lanes) if piece.lanes == 1 else piece.shuffle([lane % piece.lanes for lane in range(lanes)])


def _add_block(corner: Pointer, stride: int, across: int, sums: list[Register]) -> None:
    for number, vector in enumerate(sums):
        place = corner + (number // across * stride + number % across * vector.lanes)
        place.store(vector + place.load(vector.lanes))
