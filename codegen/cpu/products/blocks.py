"""Blocks of accumulators that stay in vector registers: their shapes, and the arithmetic and shuffles on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.routines import first_lanes
from codegen.llvm.builder import Function, Pointer, Register

FMA_LATENCY = 4
"""In cycles. With two multiply-adds and two loads in each, this describes most cores closely enough to rank blocks."""
MOST_POINTERS = 8
"""A block that walks more lines than this would spill general registers on x86."""


class Block(NamedTuple):
    """`height` values, taken one at a time, each multiply `width` vectors that are held in registers."""

    height: int
    width: int

    def fits(self, host: Host) -> bool:
        # Without a fused instruction, each product needs a register on its way to the sum.
        return self.height * self.width + self.width + 1 + (not host.fma) <= host.registers

    @property
    def cycles(self) -> float:
        """For one step in depth. Loads count for a little even when they are not the limit."""
        loads = self.height + self.width
        return max(self.height * self.width / 2, loads / 2, FMA_LATENCY) + loads / 16


def tallest_block(host: Host, width: int, most: int = MOST_POINTERS) -> Block:
    return next(block for height in range(most, 0, -1) if (block := Block(height, width)).fits(host))


def zeros(function: Function, count: int, dtype: np.dtype, lanes: int) -> list[Register]:
    return [function.constant(0, dtype, lanes)] * count


def multiply_add(
    sums: Sequence[Register],
    factors: Sequence[Pointer],
    vectors: Sequence[Register],
    factor_lanes: int = 1,
    mask: Register | None = None,
) -> list[Register]:
    """Add factor `i` times vector `j` to sum `(i, j)`. Each factor is loaded only when it is needed."""
    function, width, updated = vectors[0].function, len(vectors), []
    for i, pointer in enumerate(factors):
        factor = pointer.load(factor_lanes, mask=mask).splat(vectors[0].lanes)
        updated += [function.fma(factor, vector, sums[i * width + j]) for j, vector in enumerate(vectors)]
    return updated


def store_first(host: Host, target: Pointer, vector: Register, count: Register) -> None:
    """Store fewer lanes than there are. Only AVX-512 has a masked store that is quick on every processor."""
    function = target.function
    if host.has("avx512f"):
        target.store(vector, mask=first_lanes(function, count, vector.lanes))
        return
    while half := vector.lanes // 2:
        low, high, wanted = vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)), count & half
        with function.if_(wanted != 0):
            target.store(low)
        vector, target = function.select(wanted != 0, high, low), target + wanted


def sum_lanes(vectors: Sequence[Register]) -> Register:
    """Lane `i` of the result is the sum of the lanes of vector `i`. There are at most as many vectors as lanes."""
    lanes, group = vectors[0].lanes, 16 // vectors[0].dtype.itemsize
    # Pairs are added inside 128-bit groups first, because shuffles across groups cost more.
    within = [start + i for start in range(0, lanes, group) for i in _evens(group, lanes)]
    across = [start + i for start in range(0, 2 * lanes, 2 * group) for i in range(group)]
    level = list(vectors)
    for stage in range(lanes.bit_length() - 1):
        evens, distance = (within, 1) if 1 << stage < group else (across, group)
        odds = [lane + distance for lane in evens]
        pairs = [(level[i], level[min(i + 1, len(level) - 1)]) for i in range(0, len(level), 2)]
        level = [x.shuffle(evens, y) + x.shuffle(odds, y) for x, y in pairs]
    return level[0]


def _evens(group: int, lanes: int) -> list[int]:
    return [*range(0, group, 2), *range(lanes, lanes + group, 2)]


def load_transposed(lines: Sequence[Pointer]) -> list[Register]:
    """Read 16 bytes from each line. Vector `i` of the result holds element `i` of every line."""
    lanes, group = len(lines), 16 // lines[0].dtype.itemsize
    vectors = [concatenate([line.load(group) for line in lines[i::group]]) for i in range(group)]
    half = group // 2
    low = [start + i + other for start in range(0, lanes, group) for i in range(half) for other in (0, lanes)]
    high = [lane + half for lane in low]
    for _ in range(group.bit_length() - 1):
        vectors = [vectors[i].shuffle(mask, vectors[i + half]) for i in range(half) for mask in (low, high)]
    return vectors


def concatenate(pieces: Sequence[Register]) -> Register:
    """Their number is a power of two."""
    while len(pieces) > 1:
        pieces = [x.shuffle(range(2 * x.lanes), y) for x, y in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]
