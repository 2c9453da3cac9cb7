"""What the routines of a region have in common. Each is a small function that a table calls for every tile."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import Block
from codegen.cpu.routines import TABLE, Arguments, begin, end
from codegen.cpu.task import Argument, Routine
from codegen.kernels import Span
from codegen.llvm.builder import I64, U8, Function, Index, Pointer, PointerTo, Register
from codegen.sizes import ceil_div


class Tiling(NamedTuple):
    host: Host
    rows: int
    """In a tile: a power of two, and at least a vector of float32."""
    vectors: int
    """How many those rows fill, of the region's commonest float."""

    def lanes(self, dtype: np.dtype) -> int:
        return min(self.host.lanes(dtype), self.rows)


class Call(NamedTuple):
    """A step and its table, in which a span stands for where it starts in scratch."""

    routine: Routine
    arguments: Sequence[Argument | Span]


class Step(Arguments):
    """A step being written. It is given its table, the scratch, the tile's first row and how many of its rows exist.

    The steps that open and close a chunk get the chunk's number in place of a row.
    """

    def __init__(self, host: Host) -> None:
        self.function = begin(host, [TABLE, PointerTo(U8), I64, I64])
        table, self.scratch, self.first_row, self.live_rows = self.function.parameters
        super().__init__(table)

    def span(self, dtype: np.dtype) -> Pointer:
        """Read the next argument as a span."""
        return self.in_scratch(self.integer(), dtype)

    def in_scratch(self, offset: Register, dtype: np.dtype) -> Pointer:
        return (self.scratch + offset).view(dtype)

    def end(self, label: str) -> Routine:
        return end(self.function, label)


def split(count: int, most: int) -> list[tuple[int, int]]:
    """Cut `count` into as few blocks of nearly one size as possible. Gives each size, and how many have it."""
    blocks = ceil_div(count, most)
    size, larger = divmod(count, blocks)
    return [(size + extra, number) for extra, number in ((1, larger), (0, blocks - larger)) if number]


def matrix_cycles(block: Block, height: int, width: int) -> float:
    """For a matrix of such blocks, with smaller ones where they do not divide it."""
    heights, widths = split(height, block.height), split(width, block.width)
    return sum(Block(h, w).cycles * down * across for h, down in heights for w, across in widths)


def each_block(function: Function, count: int, most: int) -> Iterator[tuple[Index, int]]:
    """Write a loop for each size of block in `split`. Gives where a block starts, and its size."""
    start = 0
    for size, number in split(count, most):
        if number == 1:
            yield start, size
        else:
            with function.loop(start, start + size * number, size) as loop:
                yield loop.index, size
        start += size * number
