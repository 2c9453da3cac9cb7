"""Kernels over whole tensors.

Each group of extents may be empty. Within a group, axes of extent 1 are gone and neighbours that every access walks
as one are merged.
"""

from dataclasses import dataclass

from codegen.ir import Combiner, Shape
from codegen.kernels.formulas import Access, Body, Buffer, Formula, Instruction, pick_axes


@dataclass(eq=False)
class Map:
    extents: Shape
    formula: Formula

    @property
    def reads(self) -> list[Buffer]:
        return buffers(self.formula.loads)

    @property
    def writes(self) -> list[Buffer]:
        return buffers(self.formula.stores)


@dataclass(eq=False)
class Reduction:
    kept: Shape
    reduced: Shape
    terms: Formula
    """Over `kept + reduced`, with no stores. Result `i` is combined by `combiners[i]` into total `i`."""
    combiners: tuple[Combiner, ...]
    finish: Formula
    """Over `kept`."""

    @property
    def reads(self) -> list[Buffer]:
        return buffers(self.terms.loads + self.finish.loads)

    @property
    def writes(self) -> list[Buffer]:
        return buffers(self.finish.stores)


@dataclass(eq=False)
class Contraction:
    """A matrix product or a convolution, in float32 or float64."""

    batch: Shape
    rows: Shape
    columns: Shape
    depth: Shape
    left: Access
    """Over `batch + rows + depth`."""
    right: Access
    """Over `batch + depth + columns`."""
    finish: Formula
    """Over `batch + rows + columns`, with the product as total 0."""

    @property
    def reads(self) -> list[Buffer]:
        return buffers((self.left, self.right, *self.finish.loads))

    @property
    def writes(self) -> list[Buffer]:
        return buffers(self.finish.stores)


@dataclass(eq=False)
class Scan:
    """The running combination along the middle axis of `source`, a contiguous `[outer, length, inner]`."""

    outer: int
    length: int
    inner: int
    combiner: Combiner
    source: Buffer
    target: Buffer

    @property
    def reads(self) -> list[Buffer]:
        return [self.source]

    @property
    def writes(self) -> list[Buffer]:
        return [self.target]


@dataclass(eq=False)
class Scatter:
    """Combines the rows of `updates`, in order, into the rows of `target` that `indices` name, if those exist."""

    width: int
    combiner: Combiner | None
    indices: Buffer
    updates: Buffer
    target: Buffer
    """Already holds the base values."""

    @property
    def reads(self) -> list[Buffer]:
        return [self.indices, self.updates, self.target]

    @property
    def writes(self) -> list[Buffer]:
        return [self.target]


def buffers(accesses: tuple[Access, ...]) -> list[Buffer]:
    """The buffers with memory that the accesses reach, once each."""
    return list(dict.fromkeys(access.buffer for access in accesses if access.buffer.kind != "counting"))


def as_reduction(kernel: Contraction) -> Reduction:
    """The same product, as a plain sum of terms."""
    batch, rows, columns, depth = map(len, (kernel.batch, kernel.rows, kernel.columns, kernel.depth))
    left_axes = [*range(batch + rows), *[None] * columns, *range(batch + rows, batch + rows + depth)]
    right_columns = range(batch + depth, batch + depth + columns)
    right_axes = [*range(batch), *[None] * rows, *right_columns, *range(batch, batch + depth)]
    dtype = kernel.left.buffer.dtype
    factors = Instruction("load", dtype, (), 0), Instruction("load", dtype, (), 1)
    body = Body((*factors, Instruction("mul", dtype, (0, 1))), (2,))
    terms = Formula(body, (pick_axes(kernel.left, left_axes), pick_axes(kernel.right, right_axes)))
    return Reduction(kernel.batch + kernel.rows + kernel.columns, kernel.depth, terms, ("add",), kernel.finish)
