"""A job is a routine and the table of 64-bit words that it runs on.

A routine is hashable data that can write its own code. It names no buffer and no outermost extent (those are words in
the table), so like layers share one, and a new batch size usually finds its code compiled already.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

import numpy as np

from codegen.kernels import Access, Affine, Body, Bound, Buffer, Formula
from codegen.llvm.builder import I32, I64, Function, Pointer, Register
from codegen.ptx.kernels.thread import GLOBAL, divide, thread_number

THREADS = 256
"""The block size of every job that can share a launch with others."""
WIDEST_RUN = 4
"""The most neighbouring elements that a thread takes at once."""


class Card(NamedTuple):
    """What the choice of kernels depends on."""

    architecture: str
    multiprocessors: int
    shared_bytes: int

    @property
    def copies_asynchronously(self) -> bool:
        return int(self.architecture.removeprefix("sm_")) >= 80


@dataclass(eq=False, kw_only=True)
class Part(Buffer):
    """Another buffer from byte `start`, a multiple of 32, on, with a dtype of its own."""

    whole: Buffer
    start: int

    @staticmethod
    def of(whole: Buffer, start: int, dtype: np.dtype) -> "Part":
        return Part(whole.kind, dtype, (whole.nbytes - start) // dtype.itemsize, whole=whole, start=start)


class Address(NamedTuple):
    buffer: Buffer
    start: int
    """In bytes."""


class Axes(NamedTuple):
    """A group of loop axes, walked by one flat index."""

    count_slot: int
    inner: tuple[int, ...]
    """All extents but the first."""
    rank: int

    def split(self, flat: Register) -> list[Register]:
        index = []
        for extent in reversed(self.inner):
            flat, position = divide(flat, extent)
            index.append(position)
        return [flat, *reversed(index)][: self.rank]


class Walk(NamedTuple):
    """An access whose buffer and offset have moved into the table."""

    slot: int
    dtype: np.dtype
    counting: bool
    strides: tuple[int, ...]
    bounds: tuple[Bound, ...]
    alignment: int
    """A power of two that divides the offset."""

    def is_run(self, axis: int, count: int) -> bool:
        """Whether `count` elements along `axis`, from a multiple of `count`, are one aligned run in memory."""
        others = (stride for other, stride in enumerate(self.strides) if other != axis)
        aligned = math.gcd(self.alignment, *others) % count == 0
        return aligned and self.strides[axis] == 1 and not self.counting and not self.is_bounded_along(axis)

    def is_bounded_along(self, axis: int) -> bool:
        return any(bound.position.strides[axis] for bound in self.bounds)


class Recipe(NamedTuple):
    """A formula on walks."""

    body: Body
    loads: tuple[Walk, ...]
    stores: tuple[Walk, ...]


@dataclass
class Table:
    """Collects a job's words. Each method returns what a routine needs to find the word again."""

    words: list[int | Address] = field(default_factory=list)
    reads: dict[Buffer, None] = field(default_factory=dict)
    writes: dict[Buffer, None] = field(default_factory=dict)
    largest: int = 0
    """A bound on the job's indices."""

    def number(self, number: int) -> int:
        self.largest = max(self.largest, number)
        self.words.append(number)
        return len(self.words) - 1

    def address(self, buffer: Buffer, offset: int = 0, *, written: bool = False) -> int:
        self.largest = max(self.largest, buffer.size)
        if buffer.kind == "counting":
            return self.number(offset)
        whole, start = (buffer.whole, buffer.start) if isinstance(buffer, Part) else (buffer, 0)
        (self.writes if written else self.reads)[whole] = None
        self.words.append(Address(whole, start + offset * buffer.dtype.itemsize))
        return len(self.words) - 1

    def axes(self, extents: Sequence[int]) -> Axes:
        return Axes(self.number(math.prod(extents)), tuple(extents[1:]), len(extents))

    def walk(self, access: Access, *, written: bool = False) -> Walk:
        buffer, (offset, strides), bounds = access
        for (start, steps), limit in bounds:
            self.largest = max(self.largest, abs(start) + limit, *map(abs, steps))
        slot = self.address(buffer, offset, written=written)
        return Walk(slot, buffer.dtype, buffer.kind == "counting", strides, bounds, math.gcd(offset, WIDEST_RUN))

    def recipe(self, formula: Formula) -> Recipe:
        loads = tuple(map(self.walk, formula.loads))
        return Recipe(formula.body, loads, tuple(self.walk(store, written=True) for store in formula.stores))


class Code:
    """A routine's view of the kernel that it is written into."""

    def __init__(self, function: Function, table: Pointer, word_count: int, block: Register, wide: bool) -> None:
        self.function, self.table = function, table
        self.index_dtype = I64 if wide else I32
        self.thread = thread_number(function).cast(self.index_dtype)
        self.block = block.cast(self.index_dtype)
        # Loaded at once, so that their latencies overlap. Unused ones are dropped.
        self._words = [(table + slot).load() for slot in range(word_count)]

    def index(self, number: int) -> Register:
        return self.function.constant(number, self.index_dtype)

    def number(self, slot: int) -> Register:
        return self._words[slot].cast(self.index_dtype)

    def pointer(self, slot: int, dtype: np.dtype) -> Pointer:
        return self.function.pointer_at(self._words[slot], dtype, GLOBAL)

    def position(self, affine: Affine, index: Sequence[Register]) -> Register:
        terms = (position * stride for position, stride in zip(index, affine.strides, strict=True))
        return sum(terms, self.index(affine.offset))


class Routine(Protocol):
    def write(self, code: Code) -> None: ...

    def __hash__(self) -> int: ...


@dataclass(eq=False)
class Job:
    label: str
    routine: Routine
    table: Table
    blocks: int
    shared_bytes: int = 0
    threads: int = THREADS
    resident_blocks: int = 0
    """Set by a job that wants a launch of its own: how many blocks must fit a multiprocessor's registers."""

    @property
    def wide(self) -> bool:
        """Whether it needs 64-bit indices. The margin covers indices that run past the end before they are masked."""
        return max(self.table.largest, self.blocks * self.threads) >= 2**30
