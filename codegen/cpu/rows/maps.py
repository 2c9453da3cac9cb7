"""Elementwise work on tiles, and combinations across a row's features."""

from functools import cache, lru_cache
from typing import Literal, NamedTuple

import numpy as np

from codegen.cpu.rows.products import multiply
from codegen.cpu.rows.steps import Call, Step, Tiling
from codegen.cpu.rows.transfers import load_rows, store_rows
from codegen.cpu.task import Address, Argument, Routine
from codegen.ir import Combiner
from codegen.kernels import Access, Body, Instruction, RowMap, RowReduce, Span, Tile
from codegen.llvm.bodies import apply, emit_body
from codegen.llvm.builder import Register


class _Kind(NamedTuple):
    """What a map's text depends on, of one load or store."""

    place: Literal["tile", "shared", "counting"]
    dtype: np.dtype
    stride: int = 0
    """Of a span."""


def map_calls(tiling: Tiling, step: RowMap) -> list[Call]:
    before, after, loads, stores = [], [], [], []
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

    if step.product:
        # The totals wait where a result will go, so that they take no more of the cache.
        dtype = step.product.source.tile.dtype
        totals = next((span for span in stores if span.tile.dtype == dtype), None) or Span(Tile(dtype, step.width))
        before.append(multiply(tiling, step.product, step.width, totals))
        loads.append(totals)
        if len(stores) == 1 and step.body.instructions[step.body.results[0]].function == "total":
            return before + after

    arguments: list[Argument | Span] = [step.width]
    for place in (*loads, *stores):
        if isinstance(place, Span):
            arguments.append(place)
        else:
            offset, (_, stride) = place.position
            arguments += [offset if place.buffer.kind == "counting" else Address(place.buffer, offset), stride]
    routine = _map(tiling, step.body, tuple(map(_kind, loads)), tuple(map(_kind, stores)))
    return [*before, Call(routine, arguments), *after]


def _kind(place: Span | Access) -> _Kind:
    if isinstance(place, Span):
        return _Kind("tile", place.tile.dtype, place.stride)
    return _Kind("counting" if place.buffer.kind == "counting" else "shared", place.buffer.dtype)


@lru_cache(4096)
def _map(tiling: Tiling, body: Body, loads: tuple[_Kind, ...], stores: tuple[_Kind, ...]) -> Routine:
    """If the body has a total, that is the last load."""
    step = Step(tiling.host)
    function, width = step.function, step.integer()
    widest = max((instruction.dtype for instruction in body.instructions), key=lambda dtype: dtype.itemsize)
    lanes = min(2 * tiling.lanes(widest), tiling.rows)
    places = [
        (step.span(kind.dtype), kind.stride * tiling.rows)
        if kind.place == "tile"
        else (step.pointer(kind.dtype) if kind.place == "shared" else step.integer(), step.integer())
        for kind in loads + stores
    ]
    with function.loop(0, width) as feature:
        starts = [base + feature.index * stride for base, stride in places]
        with function.loop(0, tiling.rows, lanes) as row:

            def leaf(instruction: Instruction, _: list[Register]) -> Register:
                number = len(loads) - 1 if instruction.function == "total" else instruction.attribute
                if loads[number].place == "tile":
                    return (starts[number] + row.index).load(lanes)
                return starts[number].load() if loads[number].place == "shared" else starts[number]

            for start, result in zip(starts[len(loads) :], emit_body(function, body, lanes, leaf), strict=True):
                (start + row.index).store(result)
    return step.end("row map")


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
