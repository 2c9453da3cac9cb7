"""Row regions: many steps that run on one tile of a batch's rows before the next tile is touched.

A back end chooses how many rows a tile has and where tiles live. The rows that fill up the last tile must not be
loaded, stored or summed.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codegen.ir import Combiner
from codegen.kernels.formulas import Access, Body, Buffer
from codegen.kernels.nests import buffers


@dataclass(eq=False)
class Tile:
    """A value that exists only inside the region, stored `[feature][row]`. Each feature is written once."""

    dtype: np.dtype
    width: int


class Span(NamedTuple):
    """Feature `f` of a step is feature `start + f * stride` of `tile`. A stride of 0 repeats one feature."""

    tile: Tile
    start: int = 0
    stride: int = 1


class RowProduct(NamedTuple):
    """Each row's `depth` features of `source`, times a matrix that all rows share."""

    source: Span
    depth: int
    weights: Access
    """Over `(depth, width)`, with no bounds."""


@dataclass(eq=False)
class RowMap:
    """A body, run for `width` features of every row. It has no gathers.

    Accesses are over `(row, feature)` and have no bounds; one whose row stride is 0 is the same for all rows.
    """

    width: int
    body: Body
    loads: tuple[Span | Access, ...]
    stores: tuple[Span | Access, ...]
    product: RowProduct | None = None
    """If there is one, it is the body's total 0."""

    @property
    def reads(self) -> list[Tile]:
        spans = [*self.loads, *([self.product.source] if self.product else [])]
        return [span.tile for span in spans if isinstance(span, Span)]

    @property
    def writes(self) -> list[Tile]:
        return [span.tile for span in self.stores if isinstance(span, Span)]


@dataclass(eq=False)
class RowReduce:
    """Combines `width` features of each row into one."""

    width: int
    combiner: Combiner
    source: Span
    target: Span

    @property
    def reads(self) -> list[Tile]:
        return [self.source.tile]

    @property
    def writes(self) -> list[Tile]:
        return [self.target.tile]


@dataclass(eq=False)
class RowSum:
    """Adds `left[i] * right[j]`, over all rows and all terms, into element `(i, j)` of `target`: a weight's gradient.

    A plain sum over rows has a `width` of 1, and None for every `right`. Several steps may add into one target, which
    is a contiguous float `[height, width]` that starts from zero.
    """

    height: int
    width: int
    terms: tuple[tuple[Span, Span | None], ...]
    target: Buffer

    @property
    def reads(self) -> list[Tile]:
        return [span.tile for term in self.terms for span in term if span is not None]

    @property
    def writes(self) -> list[Tile]:
        return []


RowStep = RowMap | RowReduce | RowSum


@dataclass(eq=False)
class RowRegion:
    rows: int
    steps: tuple[RowStep, ...]
    """In an order that keeps few tiles alive. No step reads a buffer that the region writes."""

    @property
    def sums(self) -> list[Buffer]:
        return list(dict.fromkeys(step.target for step in self.steps if isinstance(step, RowSum)))

    @property
    def reads(self) -> list[Buffer]:
        maps = [step for step in self.steps if isinstance(step, RowMap)]
        loads = (load for step in maps for load in step.loads if isinstance(load, Access))
        return buffers((*loads, *(step.product.weights for step in maps if step.product)))

    @property
    def writes(self) -> list[Buffer]:
        stores = (store for step in self.steps if isinstance(step, RowMap) for store in step.stores)
        return buffers(tuple(store for store in stores if isinstance(store, Access))) + self.sums
