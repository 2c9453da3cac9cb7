"""A contraction in a form that treats its two operands alike.

No group of axes is empty. Each operand, and the result, has as few axes as its own layout needs: they agree only on
the flat index within a group.
"""

import math
from dataclasses import dataclass

import numpy as np

from codegen.cpu.products.axes import simplify_groups, swap_groups
from codegen.ir import Shape
from codegen.kernels import Access, Contraction, Formula


@dataclass(frozen=True)
class Operand:
    """A batch of matrices, whose lines are the product's rows or its columns."""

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
        return swap_groups(self.access, len(self.batch), len(self.lines))


@dataclass(frozen=True)
class Product:
    left: Operand
    right: Operand
    rows: Shape
    columns: Shape
    finish: Formula
    """Over `batch + rows + columns`."""

    @staticmethod
    def of(kernel: Contraction) -> "Product":
        def operand(access: Access, lines: Shape) -> Operand:
            (batch, lines, depth), [access] = simplify_groups((kernel.batch, lines, kernel.depth), [access])
            return Operand(batch, lines, depth, access)

        left = operand(kernel.left, kernel.rows)
        right = operand(swap_groups(kernel.right, len(kernel.batch), len(kernel.depth)), kernel.columns)
        body, loads, stores = kernel.finish
        (_, rows, columns), accesses = simplify_groups((kernel.batch, kernel.rows, kernel.columns), loads + stores)
        finish = Formula(body, tuple(accesses[: len(loads)]), tuple(accesses[len(loads) :]))
        return Product(left, right, rows, columns, finish)

    def transposed(self) -> "Product":
        """The same work, with rows as columns."""
        body, *accesses = self.finish
        finish = Formula(body, *(tuple(swap_groups(x, len(self.batch), len(self.rows)) for x in xs) for xs in accesses))
        return Product(self.right, self.left, self.columns, self.rows, finish)

    @property
    def dtype(self) -> np.dtype:
        return self.left.dtype

    @property
    def batch(self) -> Shape:
        return self.left.batch

    @property
    def extents(self) -> tuple[int, int, int, int]:
        """How many batches, rows and columns there are, and the depth."""
        return math.prod(self.batch), self.left.count, self.right.count, math.prod(self.left.depth)

    @property
    def plain_store(self) -> Access | None:
        """Where the product goes, if nothing is done to it and that is a matrix with contiguous rows."""
        body, _, stores = self.finish
        is_matrix = len(self.rows) == len(self.columns) == 1
        if is_matrix and len(stores) == 1 and body.instructions[body.results[0]].function == "total":
            return stores[0] if stores[0].position.strides[-1] == 1 else None
        return None
