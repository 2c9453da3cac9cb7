"""A row region as jobs: pack the weights, run the tiles, and add up the blocks' sums."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from codegen.kernels import (
    Access,
    Affine,
    Bound,
    Buffer,
    Map,
    RowMap,
    RowReduce,
    RowRegion,
    RowStep,
    RowSum,
    Span,
    Tile,
    copying,
    dense,
)
from codegen.ptx.kernels.job import Card, Job, Part, Table
from codegen.ptx.kernels.maps import map_jobs
from codegen.ptx.kernels.reductions import total_jobs
from codegen.ptx.kernels.rows.geometry import Geometry, choose_geometry
from codegen.ptx.kernels.rows.residency import Item, Weights, plan_residency, split_phases
from codegen.ptx.kernels.rows.routine import Call, Place, RegionRoutine
from codegen.ptx.kernels.rows.steps import FetchStep, InBuffer, InTile, MapStep, Product, ReduceStep, SumStep
from codegen.sizes import ceil_div, round_up

Key = TypeVar("Key")


class _Planner:
    """Gives every operand of every step its place."""

    def __init__(self, region: RowRegion, card: Card) -> None:
        self.card, self.geometry = card, choose_geometry(region, card)
        self.table, self.phases = Table(), split_phases(list(_single_terms(region)))
        weights = (Weights.of(step) for step in region.steps if isinstance(step, RowMap) and step.product)
        packed = {each: self._packed_bytes(each) for each in weights}
        self.weight_offsets, self.weights_bytes = _stack(packed)
        self.sum_offsets, self.sums_bytes = _stack({target: target.nbytes for target in region.sums})
        self.nbytes: dict[Item, int] = dict(packed.items())
        self.nbytes |= {tile: self.geometry.tile_bytes(tile) for step in region.steps for tile in step.writes}
        self.residency = plan_residency(self.phases, self.nbytes, self.geometry.shared_capacity(card))
        self._begun: set[Buffer] = set()

    def _packed_bytes(self, weights: Weights) -> int:
        dealing = self.geometry.deal(weights.width)
        return round_up(weights.depth * dealing.groups * dealing.slots * weights.access.buffer.dtype.itemsize, 16)

    def calls(self) -> tuple[tuple[Call, ...], ...]:
        phases: list[list[Call]] = [[] for _ in self.phases]
        fetch = FetchStep(self.card.copies_asynchronously)
        for item, stays in self.residency.stays.items():
            for stay in (stay for stay in stays if stay.fetched):
                places = Place("shared", stay.offset), self._home(item)
                phases[stay.first].append(Call(fetch, self.nbytes[item] // 16, places))
        for phase, steps in enumerate(self.phases):
            phases[phase] += [self._call(step, phase) for step in steps]
        return tuple(map(tuple, phases))

    def _call(self, step: RowStep, phase: int) -> Call:
        if isinstance(step, RowMap):
            return self._map(step, phase)
        if isinstance(step, RowReduce):
            places = self._source(step.source, phase), *self._targets(step.target, phase)
            return Call(ReduceStep(step.width, step.combiner, _in_tile(step.source)), "rows", places)
        ((left, right),) = step.terms
        begun = step.target in self._begun
        self._begun.add(step.target)
        routine = SumStep(step.height, step.width, _in_tile(left), right and _in_tile(right))
        sides = (self._source(side, phase) for side in (left, right) if side)
        return Call(routine, 1 if begun else "later tile", (Place("sums", self.sum_offsets[step.target]), *sides))

    def _map(self, step: RowMap, phase: int) -> Call:
        places, product = [], None
        if step.product:
            product = Product(_in_tile(step.product.source), step.product.depth)
            places += [self._source(step.product.source, phase), self._nearest(Weights.of(step), phase)]
        for load in step.loads:
            places.append(self._source(load, phase).anywhere() if isinstance(load, Span) else self._in_table(load))
        results, stores = [], []
        for result, store in zip(step.body.results, step.stores, strict=True):
            targets = self._targets(store, phase) if isinstance(store, Span) else [self._in_table(store, written=True)]
            places += targets
            results += [result] * len(targets)
            stores += [_operand(store)] * len(targets)
        body = step.body._replace(results=tuple(results))
        return Call(
            MapStep(step.width, body, product, tuple(map(_operand, step.loads)), tuple(stores)), "rows", (*places,)
        )

    def _in_table(self, access: Access, *, written: bool = False) -> Place:
        buffer, (offset, (row_stride, _)), _ = access
        unit = 1 if buffer.kind == "counting" else buffer.dtype.itemsize
        return Place("table", self.table.address(buffer, offset, written=written), row_stride * unit)

    def _home(self, item: Item) -> Place:
        if isinstance(item, Tile):
            return Place("scratch", self.residency.homes[item])
        return Place("weights", self.weight_offsets[item])

    def _nearest(self, item: Item, phase: int) -> Place:
        offset = self.residency.shared_offset(item, phase)
        return self._home(item) if offset is None else Place("shared", offset)

    def _within(self, place: Place, span: Span) -> Place:
        return place._replace(offset=place.offset + span.start * self.geometry.pitch * span.tile.dtype.itemsize)

    def _source(self, span: Span, phase: int) -> Place:
        return self._within(self._nearest(span.tile, phase), span)

    def _targets(self, span: Span, phase: int) -> list[Place]:
        places = {self._nearest(span.tile, phase): None}
        if span.tile in self.residency.homes:
            places[self._home(span.tile)] = None
        return [self._within(place, span).anywhere() for place in places]


def _single_terms(region: RowRegion) -> Iterator[RowStep]:
    for step in region.steps:
        yield from (replace(step, terms=(term,)) for term in step.terms) if isinstance(step, RowSum) else [step]


def _stack(sizes: dict[Key, int]) -> tuple[dict[Key, int], int]:
    """Offsets for things laid end to end on 32-byte boundaries, and their total size."""
    offsets, end = {}, 0
    for key, size in sizes.items():
        offsets[key], end = end, end + round_up(size, 32)
    return offsets, end


def _in_tile(span: Span) -> InTile:
    return InTile(span.tile.dtype, span.stride)


def _operand(operand: Span | Access) -> InTile | InBuffer:
    if isinstance(operand, Span):
        return _in_tile(operand)
    row_stride, stride = operand.position.strides
    return InBuffer(operand.buffer.dtype, row_stride, stride, operand.buffer.kind == "counting")


def region_jobs(region: RowRegion, card: Card) -> list[Job]:
    planner = _Planner(region, card)
    geometry, residency, table = planner.geometry, planner.residency, planner.table
    tiles = ceil_div(region.rows, geometry.height)
    blocks = ceil_div(tiles, ceil_div(tiles, card.multiprocessors * geometry.resident_blocks))
    sizes = blocks * residency.scratch_bytes, planner.weights_bytes, blocks * planner.sums_bytes
    scratch, packed, sums = (Buffer("temporary", np.dtype("u1"), size) for size in sizes)
    table.number(region.rows)
    table.number(blocks)
    table.address(scratch, written=True)
    table.address(packed)
    table.address(sums, written=True)
    routine = RegionRoutine(
        geometry, planner.calls(), residency.scratch_bytes, planner.sums_bytes, card.copies_asynchronously
    )
    label = (
        f"row region of {region.rows} rows: {len(region.steps)} steps in {len(planner.phases)} phases, tiles of "
        f"{geometry.height} rows, {residency.shared_bytes // 1024} KiB shared and {residency.scratch_bytes // 1024} "
        "KiB global for each"
    )
    jobs = []
    for weights, offset in planner.weight_offsets.items():
        jobs += map_jobs(_packing(weights, geometry, packed, offset), card)
    jobs.append(Job(label, routine, table, blocks, residency.shared_bytes, geometry.threads, geometry.resident_blocks))
    for target, offset in planner.sum_offsets.items():
        strides = 1, planner.sums_bytes // target.dtype.itemsize
        partials = Access(Part.of(sums, offset, target.dtype), Affine(0, strides))
        jobs += total_jobs(partials, blocks, "add", target, (target.size,), card)
    return jobs


def _packing(weights: Weights, geometry: Geometry, packed: Buffer, offset: int) -> Map:
    """Lay the weights out as `[depth][group][slot]`, the order in which threads want them."""
    buffer, (start, (depth_stride, stride)), _ = weights.access
    dealing = geometry.deal(weights.width)
    extents = weights.depth, dealing.groups, dealing.slots
    exists = Bound(Affine(0, (0, 1, dealing.groups)), weights.width)
    source = Access(buffer, Affine(start, (depth_stride, stride, stride * dealing.groups)), (exists,))
    return Map(extents, copying(source, dense(Part.of(packed, offset, buffer.dtype), extents)))
