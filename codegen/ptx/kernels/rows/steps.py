"""The device functions that a region calls. Like layers share one, since where its operands lie is an argument.

Each takes an i32 and then pointers. For a step that makes tiles, the i32 is the number of rows that exist: the others
are stored as zeros, which keeps them out of the sums.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Protocol

import numpy as np

from codegen.ir import Combiner
from codegen.ir.functions import identity
from codegen.kernels import Body, Instruction
from codegen.llvm.bodies import apply, emit_body
from codegen.llvm.builder import BOOL, I32, I64, U32, Function, Pointer, Register
from codegen.ptx.kernels.rows.geometry import Geometry
from codegen.ptx.kernels.thread import divide, load_run, store_run, thread_number
from codegen.sizes import ceil_div

_LONGEST_UNROLLED = 24


class Step(Protocol):
    def write(self, number: Register, pointers: list[Pointer], geometry: Geometry, /) -> None: ...

    def __hash__(self) -> int: ...


class InTile(NamedTuple):
    dtype: np.dtype
    stride: int


class InBuffer(NamedTuple):
    """Its pointer is to the tile's first row. For a counting buffer, the address is the count."""

    dtype: np.dtype
    row_stride: int
    stride: int
    counting: bool


class Product(NamedTuple):
    source: InTile
    depth: int


@contextmanager
def _shares(function: Function, first: Register, count: int, step: int) -> Iterator[Register]:
    """`range(first, count, step)` for a `first` below `step`, with no loop where one trip is enough."""
    if count <= step:
        with function.if_(first < count):
            yield first
    else:
        with function.loop(first, count, step) as loop:
            yield loop.index


class _Features:
    """A thread's features `first + j * spacing`. Those past `width` repeat the first, and are not to be stored."""

    def __init__(self, first: Register, spacing: int, count: int, width: int) -> None:
        self.first, self.spacing = first, spacing
        always = first.function.constant(True, BOOL)
        self.exists = [always if (j + 1) * spacing <= width else first + j * spacing < width for j in range(count)]

    def pointers(self, base: Pointer, stride: int) -> list[Pointer]:
        function, dtype = base.function, I32 if abs(stride) * self.spacing < 2**20 else I64
        start, step = base + self.first.cast(dtype) * stride, self.spacing * stride
        offsets = (function.constant(j * step, dtype) for j in range(len(self.exists)))
        return [start + function.select(exists, offset, 0) for exists, offset in zip(self.exists, offsets, strict=True)]


def _thread_place(function: Function, geometry: Geometry, groups: int) -> tuple[Register, Register]:
    """The thread's group and first row. Threads left over from whole groups get a group with no work."""
    group, member = divide(thread_number(function), geometry.group_size)
    return function.select(group < geometry.groups, group, groups), member * geometry.thread_rows


def _store_rows(pointer: Pointer, values: Sequence[Register], row: Register, rows: Register) -> None:
    store_run(pointer, [pointer.function.select(row + n < rows, value, 0) for n, value in enumerate(values)])


@dataclass(frozen=True)
class MapStep:
    """Its pointers are the product's source and packed weights, the loads, and the stores."""

    width: int
    body: Body
    product: Product | None
    loads: tuple[InTile | InBuffer, ...]
    stores: tuple[InTile | InBuffer, ...]

    def write(self, rows: Register, pointers: list[Pointer], geometry: Geometry) -> None:
        function = rows.function
        factors, pointers = (pointers[:2], pointers[2:]) if self.product else ([], pointers)
        dealing = geometry.deal(self.width)
        first_group, row = _thread_place(function, geometry, dealing.groups)
        with _shares(function, first_group, dealing.groups, geometry.groups) as group:
            features = _Features(group, dealing.groups, dealing.each, self.width)
            # Loaded first, so that the product hides their latency.
            loaded = [
                self._load(operand, pointer, features, row, rows, geometry)
                for operand, pointer in zip(self.loads, pointers, strict=False)
            ]
            totals = self._multiply(self.product, factors, group, row, geometry) if self.product else []

            def results(j: int, n: int) -> list[Register]:
                def leaf(instruction: Instruction, operands: Sequence[Register]) -> Register:
                    return (totals if instruction.function == "total" else loaded[instruction.attribute])[j][n]

                return emit_body(function, self.body, 1, leaf)

            computed = [[results(j, n) for n in range(geometry.thread_rows)] for j in range(dealing.each)]
            for number, (operand, pointer) in enumerate(zip(self.stores, pointers[len(self.loads) :], strict=True)):
                values = [[point[number] for point in feature] for feature in computed]
                self._store(operand, pointer.view(operand.dtype), values, features, row, rows, geometry)

    @staticmethod
    def _load(
        operand: InTile | InBuffer,
        base: Pointer,
        features: _Features,
        row: Register,
        rows: Register,
        geometry: Geometry,
    ) -> list[list[Register]]:
        """The operand, by feature and then by row."""
        base, count = base.view(operand.dtype), geometry.thread_rows
        if isinstance(operand, InTile):
            return [load_run(at, count) for at in features.pointers(base + row, operand.stride * geometry.pitch)]
        base = base.view(np.uint8) if operand.counting else base
        offsets = [base.function.minimum(row + n, rows - 1).cast(I64) * operand.row_stride for n in range(count)]
        places = [[at + offset for offset in offsets] for at in features.pointers(base, operand.stride)]
        return [[at.address() if operand.counting else at.load() for at in feature] for feature in places]

    @staticmethod
    def _store(
        operand: InTile | InBuffer,
        base: Pointer,
        values: list[list[Register]],
        features: _Features,
        row: Register,
        rows: Register,
        geometry: Geometry,
    ) -> None:
        if isinstance(operand, InTile):
            places = features.pointers(base + row, operand.stride * geometry.pitch)
            for at, exists, feature in zip(places, features.exists, values, strict=True):
                with base.function.if_(exists):
                    _store_rows(at, feature, row, rows)
            return
        places = features.pointers(base + row.cast(I64) * operand.row_stride, operand.stride)
        for at, exists, feature in zip(places, features.exists, values, strict=True):
            for n, value in enumerate(feature):
                (at + n * operand.row_stride).store(value, mask=exists & (row + n < rows))

    def _multiply(
        self, factor: Product, pointers: list[Pointer], group: Register, row: Register, geometry: Geometry
    ) -> list[list[Register]]:
        function, dtype, dealing = group.function, factor.source.dtype, geometry.deal(self.width)
        source, weights = pointers[0].view(dtype) + row, pointers[1].view(dtype) + group * dealing.slots
        source_step, weights_step = factor.source.stride * geometry.pitch, dealing.groups * dealing.slots

        def accumulate(sums: list[Register], source: Pointer, weights: Pointer, count: int) -> list[Register]:
            for k in range(count):
                xs = load_run(source + k * source_step, geometry.thread_rows)
                ws = load_run(weights + k * weights_step, dealing.slots)[: dealing.each]
                sums = [function.fma(x, w, total) for (w, x), total in zip(product(ws, xs), sums, strict=True)]
            return sums

        sums, left = [function.constant(0, dtype)] * (dealing.each * geometry.thread_rows), factor.depth
        if left > _LONGEST_UNROLLED:
            chunk = min(range(16, 7, -1), key=lambda size: left % size)
            with function.loop(function.constant(0, I32), left // chunk, carried=[source, weights, *sums]) as loop:
                source, weights, *sums = loop.carried
                sums = accumulate(sums, source, weights, chunk)
                loop.next = [source + chunk * source_step, weights + chunk * weights_step, *sums]
            (source, weights, *sums), left = loop.results, left % chunk
        sums = accumulate(sums, source, weights, left)
        return [sums[start : start + geometry.thread_rows] for start in range(0, len(sums), geometry.thread_rows)]


@dataclass(frozen=True)
class ReduceStep:
    """Its pointers are the source, and each place that the result goes to."""

    width: int
    combiner: Combiner
    source: InTile

    def write(self, rows: Register, pointers: list[Pointer], geometry: Geometry) -> None:
        function, (source, *targets), dtype = rows.function, pointers, self.source.dtype
        group, row = _thread_place(function, geometry, 1)
        with function.if_(group == 0):
            empty = [function.constant(identity(self.combiner, dtype), dtype)] * geometry.thread_rows
            with function.loop(function.constant(0, I32), self.width, carried=empty) as loop:
                place = source.view(dtype) + row + loop.index * (self.source.stride * geometry.pitch)
                pairs = zip(loop.carried, load_run(place, geometry.thread_rows), strict=True)
                loop.next = [apply(function, self.combiner, dtype, total, term) for total, term in pairs]
            for target in targets:
                _store_rows(target.view(dtype) + row, loop.results, row, rows)


@dataclass(frozen=True)
class SumStep:
    """One term of a sum over rows. Its i32 says whether the block's sum has begun; then the sum, left and right."""

    height: int
    width: int
    left: InTile
    right: InTile | None

    def write(self, begun: Register, pointers: list[Pointer], geometry: Geometry) -> None:
        function, dtype = begun.function, self.left.dtype
        target, *operands = (pointer.view(dtype) for pointer in pointers)
        down, across = self._thread_tile(geometry.threads)
        lines, columns = ceil_div(self.height, down), ceil_div(self.width, across)
        with _shares(function, thread_number(function), lines * columns, geometry.threads) as number:
            line, column = divide(number, columns)
            mine = _Features(line, lines, down, self.height), _Features(column, columns, across, self.width)
            places = [at for start in mine[0].pointers(target, self.width) for at in mine[1].pointers(start, 1)]
            exists = [first & second for first, second in product(mine[0].exists, mine[1].exists)]
            zeros = [function.constant(0, dtype)] * len(places)
            before = function.choose(begun != 0, lambda: [at.load() for at in places], lambda: zeros)
            sides = [
                features.pointers(base, side.stride * geometry.pitch)
                for features, base, side in zip(mine, operands, (self.left, self.right), strict=False)
                if side
            ]
            run = 16 // dtype.itemsize
            with function.loop(function.constant(0, I32), geometry.height, run, zeros) as loop:
                runs = [[load_run(at + loop.index, run) for at in side] for side in sides]
                for n in range(run):
                    terms = zip(product(*([feature[n] for feature in side] for side in runs)), loop.next, strict=True)
                    loop.next = [function.fma(x[0], x[1], total) if self.right else x[0] + total for x, total in terms]
            for at, mask, old, new in zip(places, exists, before, loop.results, strict=True):
                at.store(old + new, mask=mask)

    def _thread_tile(self, threads: int) -> tuple[int, int]:
        def cost(tile: tuple[int, int]) -> float:
            down, across = tile
            count = ceil_div(self.height, down) * ceil_div(self.width, across)
            return ceil_div(count, threads) * (down * across + 2 * (down + across) + 4)

        sizes = range(1, 6 if self.left.dtype.itemsize == 4 else 5)
        return min(product(sizes[: self.height], sizes[: self.width]), key=cost)


@dataclass(frozen=True)
class FetchStep:
    """Copies from global to shared memory; its i32 counts 16-byte units. The data is there after the next barrier."""

    asynchronous: bool

    def write(self, count: Register, pointers: list[Pointer], geometry: Geometry) -> None:
        function = count.function
        with function.loop(thread_number(function), count, geometry.threads) as loop:
            target, source = (pointer.view(U32) + loop.index * 4 for pointer in pointers)
            if self.asynchronous:
                function.call("llvm.nvvm.cp.async.cg.shared.global.16", [target, source])
            else:
                store_run(target, load_run(source, 4))
