"""Tiny matrix products as plain reductions. That is one short routine to compile, where a blocked product has four."""

import math

from codegen.kernels import Access, Affine, Body, Bound, Contraction, Formula, Instruction, Reduction

_MOST_TERMS = 256


def is_tiny(kernel: Contraction) -> bool:
    return 0 < math.prod(kernel.batch + kernel.rows + kernel.columns + kernel.depth) <= _MOST_TERMS


def as_reduction(kernel: Contraction) -> Reduction:
    batch, rows, columns, depth = map(len, (kernel.batch, kernel.rows, kernel.columns, kernel.depth))

    def left(strides: tuple[int, ...]) -> tuple[int, ...]:
        return strides[: batch + rows] + (0,) * columns + strides[batch + rows :]

    def right(strides: tuple[int, ...]) -> tuple[int, ...]:
        return strides[:batch] + (0,) * rows + strides[batch + depth :] + strides[batch : batch + depth]

    loads = tuple(
        Access(
            buffer,
            Affine(position.offset, spread(position.strides)),
            tuple(Bound(Affine(offset, spread(strides)), limit) for (offset, strides), limit in bounds),
        )
        for (buffer, position, bounds), spread in ((kernel.left, left), (kernel.right, right))
    )
    dtype = kernel.left.buffer.dtype
    instructions = (
        Instruction("load", dtype, (), 0),
        Instruction("load", dtype, (), 1),
        Instruction("mul", dtype, (0, 1)),
    )
    terms = Formula(Body(instructions, (2,)), loads)
    return Reduction(kernel.batch + kernel.rows + kernel.columns, kernel.depth, terms, ("add",), kernel.finish)
