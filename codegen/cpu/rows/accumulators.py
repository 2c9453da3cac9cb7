"""Where a chunk keeps its sums over rows, and the steps that open and close them."""

from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import sum_lanes
from codegen.cpu.rows.steps import Call, Step
from codegen.cpu.task import Address, Routine
from codegen.sizes import ceil_div, round_up


class Accumulator(NamedTuple):
    """A matrix in which each element has `copies` neighbouring lanes, for as many rows of a tile at a time.

    With a whole vector of copies, tiles are used as they are. With fewer it takes less of the cache, and a vector holds
    several features, so one operand has to be rearranged. If those do not divide the width, the last vector of a line
    overlaps the one before it.
    """

    dtype: np.dtype
    height: int
    width: int
    lanes: int
    copies: int
    offset: int = 0
    """In scratch, in bytes."""

    @property
    def features(self) -> int:
        """In one vector."""
        return self.lanes // self.copies

    @property
    def line_vectors(self) -> int:
        return ceil_div(self.width, self.features)

    @property
    def nbytes(self) -> int:
        """In whole squares of vectors, which is how lanes are added up."""
        return round_up(self.height * self.line_vectors, self.lanes) * self.lanes * self.dtype.itemsize


def open_call(host: Host, nbytes: int) -> Call:
    """Zero the accumulators, which are the start of the scratch."""
    return Call(_zero(host), [nbytes])


def close_call(host: Host, accumulator: Accumulator, partial: Address, chunk_stride: int) -> Call:
    """Write a chunk's partial sum, and up to a vector of junk after it."""
    dtype, height, width, lanes, copies, offset = accumulator
    if copies == lanes:
        return Call(_close_by_lane(host, dtype, lanes), [partial, chunk_stride, offset, height * width])
    return Call(_close_lines(host, dtype, lanes, copies), [partial, chunk_stride, offset, height, width])


@cache
def _zero(host: Host) -> Routine:
    step, size = Step(host), host.vector_bytes
    with step.function.loop(0, step.integer(), size) as loop:
        (step.scratch + loop.index).store(step.function.constant(0, step.scratch.dtype, size))
    return step.end("zero sums")


@cache
def _close_by_lane(host: Host, dtype: np.dtype, lanes: int) -> Routine:
    step = Step(host)
    partial, source = step.pointer(dtype) + step.first_row * step.integer(), step.span(dtype)
    with step.function.loop(0, step.integer(), lanes) as element:
        square = source + element.index * lanes
        (partial + element.index).store(sum_lanes([(square + n * lanes).load(lanes) for n in range(lanes)]))
    return step.end(f"close sums {dtype}")


@cache
def _close_lines(host: Host, dtype: np.dtype, lanes: int, copies: int) -> Routine:
    step, features = Step(host), lanes // copies
    partial, source = step.pointer(dtype) + step.first_row * step.integer(), step.span(dtype)
    function, (height, width) = step.function, step.integers(2)
    padded = (width + (features - 1)) & -features
    with function.loop(0, height) as line, function.loop(0, width, features) as column:
        vector = (source + (line.index * padded + column.index) * copies).load(lanes)
        while vector.lanes > features:
            vector = vector.shuffle(range(0, vector.lanes, 2)) + vector.shuffle(range(1, vector.lanes, 2))
        (partial + line.index * width + function.minimum(column.index, width - features)).store(vector)
    return step.end(f"close sums {dtype}, {copies} copies")
