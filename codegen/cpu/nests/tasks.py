"""Decides how a map, a reduction or a scan is looped over and cut into chunks."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.nests import costs
from codegen.cpu.nests.groups import Group
from codegen.cpu.nests.patterns import NestPattern, access_pattern, affines, formula_pattern, stride
from codegen.cpu.nests.text import nest_routine
from codegen.cpu.nests.vectors import Cursor
from codegen.cpu.task import Argument, Task
from codegen.ir import Combiner, Shape
from codegen.kernels import Access, Affine, Body, Buffer, Formula, Map, Reduction, Scan, passing
from codegen.sizes import ceil_div, row_major_strides

_NO_TERMS = Formula(Body((), ()), ())
# A longer float32 sum or product is carried in float64.
_MOST_NARROW_TERMS = 16
_FEWEST_TERMS_IN_A_PART = 32
_MOST_PARTIAL_SUMS = 1 << 20


class _Layout(NamedTuple):
    vector_axis: int | None
    kept: Group
    reduced: Group
    cycles: float


def emit_map(kernel: Map, host: Host) -> list[Task]:
    nest = Reduction(kernel.extents, (), _NO_TERMS, (), kernel.formula)
    return [_task(nest, _lay_out(nest, host), host)]


def emit_scan(kernel: Scan, host: Host) -> list[Task]:
    kept = [(kernel.outer, kernel.length * kernel.inner), (kernel.inner, 1)]
    extents, strides = zip(*(axis for axis in kept if axis[0] > 1), (kernel.length, kernel.inner), strict=True)
    position = Affine(0, strides)
    terms, finish = _reading([kernel.source], position), _storing([kernel.target], position)
    nest = Reduction(extents[:-1], extents[-1:], terms, (kernel.combiner,), finish)
    return [_task(nest, _lay_out(nest, host, running=True), host, running=True)]


def emit_reduction(kernel: Reduction, host: Host) -> list[Task]:
    layout = _lay_out(kernel, host)
    parts = layout.reduced.tiles
    if parts == 1:
        return [_task(kernel, layout, host)]

    size = math.prod(kernel.kept)
    partials = [Buffer("temporary", dtype, parts * size) for _, dtype in _accumulators(kernel)]
    strides = row_major_strides(kernel.kept)
    first = Reduction(
        kernel.kept, kernel.reduced, kernel.terms, kernel.combiners, _storing(partials, Affine(0, strides))
    )
    second = Reduction(
        kernel.kept, (parts,), _reading(partials, Affine(0, (*strides, size))), kernel.combiners, kernel.finish
    )
    return [_task(first, layout, host, part_stride=size), *emit_reduction(second, host)]


def _reading(buffers: Sequence[Buffer], position: Affine) -> Formula:
    return Formula(passing("load", [x.dtype for x in buffers]), tuple(Access(buffer, position) for buffer in buffers))


def _storing(buffers: Sequence[Buffer], position: Affine) -> Formula:
    return Formula(
        passing("total", [x.dtype for x in buffers]), (), tuple(Access(buffer, position) for buffer in buffers)
    )


def _accumulators(nest: Reduction) -> tuple[tuple[Combiner, np.dtype], ...]:
    long, body = math.prod(nest.reduced) > _MOST_NARROW_TERMS, nest.terms.body
    dtypes = (body.instructions[result].dtype for result in body.results)
    return tuple(
        (combiner, np.dtype(np.float64) if long and dtype.kind == "f" and combiner in ("add", "mul") else dtype)
        for combiner, dtype in zip(nest.combiners, dtypes, strict=True)
    )


def _task(nest: Reduction, layout: _Layout, host: Host, *, running: bool = False, part_stride: int = 0) -> Task:
    axis, kept, reduced, cycles = layout
    terms, finish = formula_pattern(nest.terms, axis), formula_pattern(nest.finish, axis)
    pattern = NestPattern(kept.pattern, reduced.pattern, terms, _accumulators(nest), finish, running)

    accesses = _accesses(nest)
    arguments: list[Argument] = [word for access in accesses for word in Cursor.arguments(access, axis)]
    positions = [affine for access in accesses for affine in affines(access)]
    if nest.combiners:
        walked = positions if running else [affine for access in nest.terms.loads for affine in affines(access)]
        arguments += [kept.tiles, part_stride, *kept.arguments(positions), *reduced.arguments(walked)]
    else:
        arguments += kept.arguments(positions)
    return Task(nest_routine(pattern, host), arguments, kept.tiles * reduced.tiles, cycles >= costs.PARALLEL_CYCLES)


def _accesses(nest: Reduction) -> tuple[Access, ...]:
    return nest.terms.loads + nest.finish.loads + nest.finish.stores


def _lay_out(nest: Reduction, host: Host, *, running: bool = False) -> _Layout:
    extents, kept_rank = nest.kept + nest.reduced, len(nest.kept)
    body = (nest.terms if nest.combiners else nest.finish).body
    lanes = costs.natural_lanes(body, host)
    candidates: list[int | None] = [*reversed(range(kept_rank if running else len(extents)))] or [None]
    cycles, _, axis = min((_cycles(nest, axis, lanes, running), order, axis) for order, axis in enumerate(candidates))
    columns = 1 if axis is None else extents[axis]
    strided = [access.position for access in _accesses(nest) if access_pattern(access, axis).is_lane_by_lane]
    if not strided:
        lanes *= costs.registers_per_vector(body, math.prod(extents), columns, lanes)

    def cut(axes: range, tiles: int) -> Group:
        rows = [other for other in axes if other != axis]
        if strided:
            rows.sort(key=lambda other: -sum(abs(stride(position, other)) for position in strided))
        row_extents = tuple(extents[other] for other in rows)
        if axis is None or axis not in axes:
            return Group.cut(rows, row_extents, 1, 1, tiles, False)
        # Storing an element twice is harmless, even from two threads, unless its old value is read.
        overlaps = columns >= lanes and (axis >= kept_rank or set(nest.writes).isdisjoint(nest.reads))
        return replace(Group.cut(rows, row_extents, lanes, columns, tiles, bool(strided)), overlaps=overlaps)

    chunks = costs.chunk_count(cycles)
    parts = 1 if running else _parts(nest.kept, nest.reduced, axis, chunks)
    kept = cut(range(kept_rank), ceil_div(chunks, parts))
    return _Layout(axis, kept, cut(range(kept_rank, len(extents)), parts), cycles)


def _parts(kept: Shape, reduced: Shape, vector_axis: int | None, chunks: int) -> int:
    """How many pieces to cut the reduced axes into.

    That is done when the kept axes give too few chunks. It is preferred to cutting a kept vector axis, since memory is
    much faster along a few whole rows than down a narrow column.
    """
    totals = math.prod(kept)
    kept_rows = totals // kept[vector_axis] if vector_axis is not None and vector_axis < len(kept) else totals
    most = min(math.prod(reduced) // _FEWEST_TERMS_IN_A_PART, _MOST_PARTIAL_SUMS // totals)
    return max(1, min(chunks // kept_rows, most))


def _cycles(nest: Reduction, axis: int | None, lanes: int, running: bool) -> float:
    """Of the whole nest, with its vectors along `axis`."""
    kept, reduced = math.prod(nest.kept), math.prod(nest.reduced)
    term = costs.vector_cycles(nest.terms, axis, lanes) + 2 * len(nest.combiners)
    finish = costs.vector_cycles(nest.finish, axis, lanes) * (reduced if running else 1)
    if axis is None:
        return kept * (reduced * term + finish)
    extent = (nest.kept + nest.reduced)[axis]
    vectors = ceil_div(extent, lanes)
    if axis < len(nest.kept):
        return kept // extent * (vectors * (reduced * term + finish) + costs.ROW_CYCLES)
    rows = reduced // extent * (vectors * term + costs.ROW_CYCLES)
    return kept * (rows + costs.LANE_COMBINING_CYCLES * len(nest.combiners) + finish)
