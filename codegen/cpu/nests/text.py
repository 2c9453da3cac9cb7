"""The one routine behind maps, reductions and scans: for each kept point, combine the terms, and then finish.

Its vectors run along a kept axis or along a reduced one. A map is the case with no terms.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from codegen.cpu.host import Host
from codegen.cpu.nests.groups import TileLoops
from codegen.cpu.nests.patterns import NestPattern
from codegen.cpu.nests.vectors import Cursor, Lanes
from codegen.cpu.routines import MOST_REMEMBERED_TEXTS, Arguments, end, new_entry
from codegen.cpu.task import Routine
from codegen.ir import Combiner
from codegen.ir.functions import identity
from codegen.llvm.bodies import apply
from codegen.llvm.builder import Register


@lru_cache(MOST_REMEMBERED_TEXTS)
def nest_routine(pattern: NestPattern, host: Host) -> Routine:
    """Its arguments are each access, the kept group and then, if there are terms, the reduced group.

    Before that come the number of kept tiles, and how far the stores move for each further tile of the reduced group.
    """
    function = new_entry(host)
    table, chunk, _ = function.parameters
    arguments = Arguments(table)
    cursors = [Cursor.read(arguments, access) for access in pattern.terms.accesses + pattern.finish.accesses]
    if not pattern.accumulators:

        def visit(cursors: list[Cursor], lanes: Lanes, _: list[Any]) -> list[Any]:
            lanes.evaluate(pattern.finish, cursors)
            return []

        TileLoops(arguments, pattern.kept, _positions(cursors), chunk).run(cursors, Lanes(function), [], visit)
    else:
        _write_reduction(pattern, arguments, cursors, chunk)
    return end(function, "scan" if pattern.running else "reduction" if pattern.accumulators else "map")


def _write_reduction(pattern: NestPattern, arguments: Arguments, cursors: list[Cursor], chunk: Register) -> None:
    function = chunk.function
    kept_tiles, part_stride = arguments.integers(2)
    part = chunk // kept_tiles
    terms, first_store = len(pattern.terms.loads), len(cursors) - len(pattern.finish.stores)
    cursors[first_store:] = [cursor.displaced(part * part_stride) for cursor in cursors[first_store:]]
    walked = len(cursors) if pattern.running else terms
    kept = TileLoops(arguments, pattern.kept, _positions(cursors), chunk % kept_tiles)
    reduced = TileLoops(arguments, pattern.reduced, _positions(cursors[:walked]), part)

    width = max(pattern.kept.lanes, pattern.reduced.lanes)
    combiners = [combiner for combiner, _ in pattern.accumulators]
    identities = [
        function.constant(identity(combiner, dtype), dtype, width) for combiner, dtype in pattern.accumulators
    ]

    def visit_term(cursors: list[Cursor], lanes: Lanes, totals: list[Register]) -> list[Register]:
        values = lanes.evaluate(pattern.terms, cursors)
        if pattern.reduced.lanes > 1:
            fillers = [value.like(identity(how, value.dtype)) for how, value in zip(combiners, values, strict=True)]
            values = lanes.fill_spare_lanes(values, fillers)
        totals = list(map(combine, combiners, totals, values))
        if pattern.running:
            lanes.evaluate(pattern.finish, cursors[terms:], totals)
        return totals

    def visit_kept(cursors: list[Cursor], lanes: Lanes, _: list[Any]) -> list[Any]:
        totals = reduced.run(cursors[:walked], lanes, identities, visit_term)
        if pattern.reduced.lanes > 1:
            totals = list(map(_combine_lanes, combiners, totals))
        if not pattern.running:
            lanes.evaluate(pattern.finish, cursors[terms:], totals)
        return []

    kept.run(cursors, Lanes(function), [], visit_kept)


def combine(combiner: Combiner, total: Register, term: Register) -> Register:
    return apply(total.function, combiner, total.dtype, total, term.cast(total.dtype))


def _combine_lanes(combiner: Combiner, vector: Register) -> Register:
    while (half := vector.lanes // 2) > 0:
        vector = combine(combiner, vector.shuffle(range(half)), vector.shuffle(range(half, 2 * half)))
    return vector


def _positions(cursors: Sequence[Cursor]) -> int:
    return sum(len(cursor.positions) for cursor in cursors)
