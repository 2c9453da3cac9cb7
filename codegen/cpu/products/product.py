"""A contraction in a form that treats its two operands alike."""

import math
from dataclasses import dataclass

import numpy as np

from codegen.ir import Shape
from codegen.kernels import Access, Affine, Body, Bound, Contraction, Formula, Instruction, Reduction


@dataclass(frozen=True)
class Operand:
    """A batch of matrices. Its lines are the product's rows, or its columns. No group of axes is empty."""

    batch: Shape
    lines: Shape
    depth: Shape
    access: Access
    """Over `batch + lines + depth`."""

    @property
    def dtype(self) -> np.dtype:
        return self.access.buffer.dtype

    @property
    def count(self) -> int:
        return math.prod(self.lines)

    @property
    def is_matrix(self) -> bool:
        """Whether two strides describe each matrix."""
        return len(self.lines) == len(self.depth) == 1 and not self.access.bounds

    @property
    def line_stride(self) -> int:
        return self.access.position.strides[-1 - len(self.depth)]

    @property
    def depth_stride(self) -> int:
        return self.access.position.strides[-1]

    @property
    def depth_first(self) -> Access:
        """The access over `batch + depth + lines`."""
        return _swap_groups(self.access, len(self.batch), len(self.lines))


@dataclass(frozen=True)
class Product:
    left: Operand
    right: Operand
    finish: Formula
    """Over `batch + left.lines + right.lines`."""

    @staticmethod
    def of(kernel: Contraction) -> "Product":
        batch, rows, columns, depth = kernel.batch, kernel.rows, kernel.columns, kernel.depth

        def operand(access: Access, lines: Shape) -> Operand:
            return Operand(batch or (1,), lines or (1,), depth or (1,), _fill_groups(access, batch, lines, depth))

        loads, stores = (
            tuple(_fill_groups(access, batch, rows, columns) for access in accesses)
            for accesses in (kernel.finish.loads, kernel.finish.stores)
        )
        right = _swap_groups(kernel.right, len(batch), len(depth))
        return Product(operand(kernel.left, rows), operand(right, columns), Formula(kernel.finish.body, loads, stores))

    def transposed(self) -> "Product":
        """The same work, with rows as columns."""
        loads, stores = (
            tuple(_swap_groups(access, len(self.left.batch), len(self.left.lines)) for access in accesses)
            for accesses in (self.finish.loads, self.finish.stores)
        )
        return Product(self.right, self.left, Formula(self.finish.body, loads, stores))

    @property
    def dtype(self) -> np.dtype:
        return self.left.dtype

    @property
    def extents(self) -> tuple[int, int, int, int]:
        """How many batches, rows and columns there are, and the depth."""
        return math.prod(self.left.batch), self.left.count, self.right.count, math.prod(self.left.depth)

    @property
    def plain_store(self) -> Access | None:
        """Where the product goes, if nothing is done to it and that is a matrix with contiguous rows."""
        body, stores = self.finish.body, self.finish.stores
        is_matrix = len(self.left.lines) == len(self.right.lines) == 1
        if is_matrix and len(stores) == 1 and body.instructions[body.results[0]].function == "total":
            return stores[0] if stores[0].position.strides[-1] == 1 else None
        return None

    def sum_of_parts(self, partial: Access, parts: int) -> Reduction:
        """Adds up and finishes partial products, which lie over `batch + rows + columns + (parts,)`."""
        extents = self.left.batch + self.left.lines + self.right.lines
        kept: list[int | None] = [axis for axis, extent in enumerate(extents) if extent > 1]
        loads, stores = (tuple(_pick_axes(x, kept) for x in group) for group in (self.finish.loads, self.finish.stores))
        load = Body((Instruction("load", self.dtype, attribute=0),), (0,))
        terms = Formula(load, (_pick_axes(partial, [*kept, len(extents)]),))
        finish = Formula(self.finish.body, loads, stores)
        return Reduction(tuple(extent for extent in extents if extent > 1), (parts,), terms, ("add",), finish)


def _swap_groups(access: Access, batch_rank: int, first_rank: int) -> Access:
    axes = list(range(len(access.position.strides)))
    middle = batch_rank + first_rank
    return _pick_axes(access, [*axes[:batch_rank], *axes[middle:], *axes[batch_rank:middle]])


def _fill_groups(access: Access, *groups: Shape) -> Access:
    """Give each empty group one axis, which is never stepped along."""
    axes = iter(range(len(access.position.strides)))
    return _pick_axes(access, [axis for group in groups for axis in [next(axes) for _ in group] or [None]])


def _pick_axes(access: Access, axes: list[int | None]) -> Access:
    def pick(position: Affine) -> Affine:
        return Affine(position.offset, tuple(0 if axis is None else position.strides[axis] for axis in axes))

    bounds = tuple(Bound(pick(bound.position), bound.limit) for bound in access.bounds)
    return Access(access.buffer, pick(access.position), bounds)
