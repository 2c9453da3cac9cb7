"""A tile times a matrix of weights."""

from functools import lru_cache

import numpy as np

from codegen.cpu.products.blocks import Block, multiply_add, tallest_block, zeros
from codegen.cpu.rows.steps import Call, Step, Tiling, each_block, split
from codegen.cpu.task import Address, Routine
from codegen.kernels import RowProduct, Span

TALLEST_BLOCK = 12


def multiply(tiling: Tiling, product: RowProduct, width: int, target: Span) -> Call:
    buffer, (offset, strides), _ = product.weights
    routine = _multiply(tiling, buffer.dtype, product.depth, width, strides, product.source.stride, target.stride)
    return Call(routine, [Address(buffer, offset), product.source, target])


def _choose_block(tiling: Tiling, dtype: np.dtype, width: int) -> Block:
    """Its height is in features, and its width in vectors of rows."""
    vectors = tiling.rows // tiling.lanes(dtype)
    blocks = [tallest_block(tiling.host, count, TALLEST_BLOCK) for count in (1, 2, 4) if count <= vectors]

    def cycles(block: Block) -> float:
        return (
            sum(Block(size, block.width).cycles * number for size, number in split(width, block.height)) / block.width
        )

    return min(blocks, key=cycles)


@lru_cache(1024)
def _multiply(
    tiling: Tiling,
    dtype: np.dtype,
    depth: int,
    width: int,
    weight_strides: tuple[int, int],
    source_stride: int,
    target_stride: int,
) -> Routine:
    step, lanes, block = Step(tiling.host), tiling.lanes(dtype), _choose_block(tiling, dtype, width)
    function, weights, source, target = step.function, step.pointer(dtype), step.span(dtype), step.span(dtype)
    offsets = range(0, block.width * lanes, lanes)
    for feature, height in each_block(function, width, block.height):
        with function.loop(0, tiling.rows, block.width * lanes) as row:
            start = [weights + feature * weight_strides[1], source + row.index]
            with function.loop(0, depth, carried=start + zeros(function, height * block.width, dtype, lanes)) as inward:
                line, features, *sums = inward.carried
                vectors = [(features + offset).load(lanes) for offset in offsets]
                sums = multiply_add(sums, [line + i * weight_strides[1] for i in range(height)], vectors)
                inward.next = [line + weight_strides[0], features + source_stride * tiling.rows, *sums]
            corner = target + (row.index + feature * (target_stride * tiling.rows))
            places = [i * target_stride * tiling.rows + offset for i in range(height) for offset in offsets]
            for place, total in zip(places, inward.results[2:], strict=True):
                (corner + place).store(total)
    return step.end(f"row product {depth}x{width} {dtype}")
