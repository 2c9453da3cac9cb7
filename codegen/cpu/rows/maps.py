"""Elementwise work on tiles, and combinations across a row's features."""

from collections import Counter
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, Literal, NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.nests.costs import body_cycles
from codegen.cpu.products.blocks import concatenate
from codegen.cpu.rows.products import ProductShape, each_product_block, multiply, product_arguments
from codegen.cpu.rows.steps import Call, Step, Tiling
from codegen.cpu.rows.transfers import load_rows, store_rows
from codegen.cpu.task import Address, Argument, Routine
from codegen.ir import Combiner
from codegen.kernels import Access, Body, Instruction, RowMap, RowReduce, RowStep, Span, Tile
from codegen.llvm.bodies import apply, emit_body
from codegen.llvm.builder import Function, Index, Register

DEEPEST_FUSED_PRODUCT = 32
DEAREST_FUSED_CYCLES = 20
FEWEST_FUSED_USES = 3


class _Kind(NamedTuple):
    """What a map's text depends on, of one load or store."""

    place: Literal["tile", "shared", "counting"]
    dtype: np.dtype
    stride: int
    """Along features."""


def worth_fusing(steps: Sequence[RowStep], host: Host) -> set[RowMap]:
    """The maps whose bodies should run on their products' registers, and not in a pass of their own.

    That saves about 5% of a shallow product's time, where registers are plenty. But the body is written out for each
    register, and takes three times as long to compile, so several layers must share it.
    """
    if host.registers < 32:
        return set()
    texts = {
        step: (step.body, ProductShape.of(step.product, step.width))
        for step in steps
        if isinstance(step, RowMap)
        and step.product
        and step.product.depth <= DEEPEST_FUSED_PRODUCT
        and body_cycles(step.body) <= DEAREST_FUSED_CYCLES
    }
    uses = Counter(texts.values())
    return {step for step, text in texts.items() if uses[text] >= FEWEST_FUSED_USES}


def map_calls(tiling: Tiling, step: RowMap, fused: bool) -> list[Call]:
    before, after, stores = [], [], []
    loads: list[Span | Access] = []
    for load in step.loads:
        if isinstance(load, Access) and load.position.strides[0] != 0:
            width = step.width if load.position.strides[1] else 1
            loads.append(span := Span(Tile(load.buffer.dtype, width), 0, int(width > 1)))
            before.append(load_rows(tiling, load, width, span))
        else:
            loads.append(load)
    for store in step.stores:
        stores.append(span := store if isinstance(store, Span) else Span(Tile(store.buffer.dtype, step.width)))
        if isinstance(store, Access):
            after.append(store_rows(tiling, span, step.width, store))

    only = step.body.instructions[step.body.results[0]].function if len(stores) == 1 else None
    if step.product and only == "total":
        return [multiply(tiling, step.product, step.width, stores[0]), *after]
    if step.product and fused:
        shape = ProductShape.of(step.product, step.width)
        routine = _product_and_map(tiling, shape, step.body, _kinds(loads), _kinds(stores))
        return [*before, Call(routine, _arguments([*loads, *stores]) + product_arguments(step.product)), *after]
    if step.product:
        # The totals wait where a result will go, so that they take no more of the cache.
        dtype = step.product.source.tile.dtype
        totals = next((span for span in stores if span.tile.dtype == dtype), None) or Span(Tile(dtype, step.width))
        before.append(multiply(tiling, step.product, step.width, totals))
        loads.append(totals)
    routine = _map(tiling, step.body, _kinds(loads), _kinds(stores))
    return [*before, Call(routine, [*_arguments([*loads, *stores]), step.width]), *after]


def _kinds(places: Sequence[Span | Access]) -> tuple[_Kind, ...]:
    return tuple(
        _Kind("tile", place.tile.dtype, place.stride)
        if isinstance(place, Span)
        else _Kind(
            "counting" if place.buffer.kind == "counting" else "shared", place.buffer.dtype, place.position.strides[1]
        )
        for place in places
    )


def _arguments(places: Sequence[Span | Access]) -> list[Argument | Span]:
    def argument(access: Access) -> Argument:
        offset = access.position.offset
        return offset if access.buffer.kind == "counting" else Address(access.buffer, offset)

    return [place if isinstance(place, Span) else argument(place) for place in places]


class _Corner(NamedTuple):
    """Where each of a map's loads, and then each of its stores, is at one feature and row."""

    function: Function
    tile_rows: int
    kinds: tuple[_Kind, ...]
    positions: list[Any]

    @staticmethod
    def read(step: Step, tiling: Tiling, kinds: tuple[_Kind, ...]) -> "_Corner":
        """The counterpart of `_arguments`."""
        readers = {"tile": step.span, "shared": step.pointer, "counting": lambda _: step.integer()}
        return _Corner(step.function, tiling.rows, kinds, [readers[kind.place](kind.dtype) for kind in kinds])

    def moved(self, features: Index, rows: Index) -> "_Corner":
        @cache
        def distance(in_tile: bool, stride: int) -> Index:
            return features * (stride * self.tile_rows) + rows if in_tile else features * stride

        distances = (distance(kind.place == "tile", kind.stride) for kind in self.kinds)
        return self._replace(positions=[x + y for x, y in zip(self.positions, distances, strict=True)])

    def evaluate(self, body: Body, lanes: int, total: Register | None = None) -> None:
        """A total that is not given is the last load."""
        first_store = len(self.kinds) - len(body.results)

        def leaf(instruction: Instruction, _: list[Register]) -> Register:
            if instruction.function == "total" and total is not None:
                return total
            number = first_store - 1 if instruction.function == "total" else instruction.attribute
            position, place = self.positions[number], self.kinds[number].place
            return position if place == "counting" else position.load(lanes if place == "tile" else 1)

        for target, result in zip(
            self.positions[first_store:], emit_body(self.function, body, lanes, leaf), strict=True
        ):
            target.store(result)


@lru_cache(4096)
def _map(tiling: Tiling, body: Body, loads: tuple[_Kind, ...], stores: tuple[_Kind, ...]) -> Routine:
    step = Step(tiling.host)
    function, corner, width = step.function, _Corner.read(step, tiling, loads + stores), step.integer()
    widest = max((instruction.dtype for instruction in body.instructions), key=lambda dtype: dtype.itemsize)
    lanes = min(2 * tiling.lanes(widest), tiling.rows)
    # One loop over features and rows alike, since each loop costs LLVM about a millisecond.
    with function.loop(0, width * tiling.rows, lanes) as element:
        feature, row = element.index >> tiling.rows.bit_length() - 1, element.index & tiling.rows - 1
        corner.moved(feature, row).evaluate(body, lanes)
    return step.end("row map")


@lru_cache(1024)
def _product_and_map(
    tiling: Tiling, shape: ProductShape, body: Body, loads: tuple[_Kind, ...], stores: tuple[_Kind, ...]
) -> Routine:
    step = Step(tiling.host)
    start = _Corner.read(step, tiling, loads + stores)
    for feature, row, totals in each_product_block(step, tiling, shape):
        corner = start.moved(feature, row)
        for i, vectors in enumerate(totals):
            total = concatenate(vectors)
            corner.moved(i, 0).evaluate(body, total.lanes, total)
    return step.end(f"{shape}, and a map")


def reduce_call(tiling: Tiling, step: RowReduce) -> Call:
    routine = _reduce(tiling, step.source.tile.dtype, step.combiner)
    return Call(routine, [step.width, step.source.stride * tiling.rows, step.source, step.target])


@cache
def _reduce(tiling: Tiling, dtype: np.dtype, combiner: Combiner) -> Routine:
    step, lanes = Step(tiling.host), min(4 * tiling.lanes(dtype), tiling.rows)
    function, (width, stride), source, target = step.function, step.integers(2), step.span(dtype), step.span(dtype)
    with function.loop(0, tiling.rows, lanes) as row:
        first = source + row.index
        with function.loop(1, width, carried=[first.load(lanes)]) as feature:
            term = (first + feature.index * stride).load(lanes)
            feature.next = [apply(function, combiner, dtype, feature.carried[0], term)]
        (target + row.index).store(feature.results[0])
    return step.end(f"row {combiner} {dtype}")
