"""A tile times a matrix of weights."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.products.blocks import Block, multiply_add, tallest_block, zeros
from codegen.cpu.routines import CACHE_LINE, prefetch
from codegen.cpu.rows.steps import Call, Step, Tiling, each_block, matrix_cycles
from codegen.cpu.task import Address, Argument, Routine
from codegen.kernels import RowProduct, Span
from codegen.llvm.builder import Index, Register

TALLEST_BLOCK = 12


class ProductShape(NamedTuple):
    """All that the text of a product depends on."""

    dtype: np.dtype
    depth: int
    width: int
    weight_strides: tuple[int, ...]
    source_stride: int

    @staticmethod
    def of(product: RowProduct, width: int) -> "ProductShape":
        buffer, position, _ = product.weights
        return ProductShape(buffer.dtype, product.depth, width, position.strides, product.source.stride)

    def __str__(self) -> str:
        return f"row product {self.depth}x{self.width} {self.dtype}"


def product_arguments(product: RowProduct) -> list[Argument | Span]:
    return [Address(product.weights.buffer, product.weights.position.offset), product.source]


def multiply(tiling: Tiling, product: RowProduct, width: int, target: Span) -> Call:
    routine = _multiply(tiling, ProductShape.of(product, width), target.stride)
    return Call(routine, [target, *product_arguments(product)])


@lru_cache(1024)
def _multiply(tiling: Tiling, shape: ProductShape, target_stride: int) -> Routine:
    step, stride = Step(tiling.host), target_stride * tiling.rows
    target = step.span(shape.dtype)
    for feature, row, totals in each_product_block(step, tiling, shape):
        corner = target + (row + feature * stride)
        for i, vectors in enumerate(totals):
            for j, vector in enumerate(vectors):
                (corner + (i * stride + j * vector.lanes)).store(vector)
    return step.end(str(shape))


def each_product_block(
    step: Step, tiling: Tiling, shape: ProductShape
) -> Iterator[tuple[Index, Register, list[list[Register]]]]:
    """Reads `product_arguments` and writes the loops. Gives each block's corner, and its vectors by feature."""
    dtype, depth, width, (depth_stride, feature_stride), source_stride = shape
    lanes, block = tiling.lanes(dtype), _choose_block(tiling, dtype, width)
    # Such weights have left L2 by the time that they are used again, so each block fetches those of the next.
    is_large = depth * width * dtype.itemsize >= tiling.host.l2_bytes // 8
    function, weights, source = step.function, step.pointer(dtype), step.span(dtype)
    for feature, height in each_block(function, width, block.height):
        with function.loop(0, tiling.rows, block.width * lanes) as row:
            start = [weights + feature * feature_stride, source + row.index]
            with function.loop(0, depth, carried=start + zeros(function, height * block.width, dtype, lanes)) as inward:
                line, features, *sums = inward.carried
                if is_large and feature_stride == 1:
                    prefetch(line + CACHE_LINE // dtype.itemsize, nearest=False)
                elif is_large and depth_stride == 1:
                    prefetch(start[0] + (inward.index + feature_stride) * height, nearest=False)
                vectors = [(features + j * lanes).load(lanes) for j in range(block.width)]
                sums = multiply_add(sums, [line + i * feature_stride for i in range(height)], vectors)
                inward.next = [line + depth_stride, features + source_stride * tiling.rows, *sums]
            sums = inward.results[2:]
            yield feature, row.index, [sums[i : i + block.width] for i in range(0, len(sums), block.width)]


def _choose_block(tiling: Tiling, dtype: np.dtype, width: int) -> Block:
    """Its height is in features, and its width in vectors of rows."""
    vectors = tiling.rows // tiling.lanes(dtype)
    blocks = [tallest_block(tiling.host, count, TALLEST_BLOCK) for count in (1, 2, 4) if count <= vectors]
    return min(blocks, key=lambda block: matrix_cycles(block, width, block.width) / block.width)
