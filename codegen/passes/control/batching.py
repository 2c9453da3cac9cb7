"""Takes out of a counted loop the work that no trip waits for, and does it for all trips at once.

What needs no carried value goes before the loop. What no carried value needs goes after it, and reads tapes. Many thin
products so become one large one, and a sum of products over the trips becomes one deep product.
The new arrays are bounded by the loop's own tapes and inputs, plus a constant.
"""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from codegen import ir
from codegen.ir.stacking import stacked
from codegen.kernels import Tuning
from codegen.passes.control.counters import MOST_ELEMENTS, Line
from codegen.passes.control.open_loop import OpenLoop, needed_until
from codegen.passes.control.sums import are_thin, factors_of, is_sum, summed
from codegen.passes.simplify.substitution import count_users

SPARE_BYTES = 32 << 20
MOST_ROWS = 511
"""A product with more rows in each trip gains nothing from a batch of trips, and may be part of a row region."""


def batch_across_trips(loop: OpenLoop, tuning: Tuning) -> None:
    if loop.rows and loop.capacity < (loop.count or 0):
        return
    loop.capacity = loop.count or 0
    _Batcher(loop).sink()
    _Batcher(loop).hoist(tuning.most_rows_hoisted)


def can_stack(value: ir.Value, varying: set[ir.Value]) -> bool:
    if isinstance(value, ir.Gather):
        return value.operand not in varying
    return isinstance(value, ir.Elementwise | ir.View | ir.Concat | ir.Scan | ir.Reduce | ir.Contract)


def _nbytes(values: Iterable[ir.Value]) -> int:
    return sum(value.size * value.dtype.itemsize for value in values)


class _Batcher:
    def __init__(self, loop: OpenLoop) -> None:
        self.loop, self.trips = loop, loop.capacity
        self.order, self.varying, self.lines = ir.topological_order(loop.roots), loop.varying(), loop.lines()
        self.users = count_users(self.order, loop.roots)
        self.free: set[ir.Value] = {loop.trip}
        """What varies, but only with the number of the trip."""
        for value in self.order:
            settled = all(x in self.free or x not in self.varying for x in value.operands)
            if value in self.varying and settled and can_stack(value, self.varying):
                self.free.add(value)
        self.outside = set(self.free)
        """What is stacked from its operands. Other values that vary are taped."""
        self.stacks: dict[ir.Value, ir.Value] = {}
        rows = [x for x in self.free if isinstance(x, ir.Gather) and x.operands[1] in self.lines]
        tables = min(_nbytes({x.operand for x in rows}), self.trips * _nbytes(rows))
        self.allowance = SPARE_BYTES + 2 * (tables + _nbytes(loop.rows))

    def hoist(self, most_rows: int) -> None:
        products = [x for x in self.order if x in self.free and self._is_thin_product(x, most_rows)]
        if products and self._fits(products):
            self.loop.replace({x: ir.gather(self._stack(x), self.loop.trip) for x in products})

    def sink(self) -> None:
        loop = self.loop
        accumulators = {x: terms for x in loop.next if (terms := self._terms(x))}
        sums = {x: terms for x, terms in accumulators.items() if all(map(is_sum, terms))}
        if not are_thin(term for terms in sums.values() for term in terms):
            sums = {}
        if any(self._is_thin_product(x) for x in self.order if x in self.varying):
            # A network's loss. With its sum over the batch gone, the rows of the loop may never mix.
            sums |= {x: terms for x, terms in accumulators.items() if x.size == 1 and self._has_reduction(terms)}
        scatters = {x: scatter for x in loop.next if (scatter := self._scatter(x)) is not None}
        for attempt in (sums, scatters), ({}, scatters), ({}, {}):
            if self._try_sinking(*attempt):
                return

    def _try_sinking(self, sums: dict[ir.Value, list[ir.Value]], scatters: dict[ir.Value, ir.Scatter]) -> bool:
        loop = self.loop
        staying = [loop.go, *(later for x, later in loop.next.items() if x not in sums and x not in scatters)]
        recurrent, heavy = set(ir.topological_order(staying)), set[ir.Value]()
        self.outside = set(self.free)
        for value in self.order:
            if value in self.varying and value not in self.free and can_stack(value, self.varying):
                is_heavy = self._is_thin_product(value) or (bool(sums) and isinstance(value, ir.Reduce))
                if value not in recurrent and (is_heavy or heavy.intersection(value.operands)):
                    heavy.add(value)
                if value in heavy or (isinstance(value, ir.View) and not isinstance(value, ir.Slice)):
                    self.outside.add(value)
        scatters = {x: s for x, s in scatters.items() if s.operands[1] in self.lines or s.operands[2] in heavy}
        rows = {tape: row for tape, row in loop.rows.items() if row in self.outside}

        terms = [term for own in sums.values() for term in own]
        needed = [
            *rows.values(),
            *factors_of(terms),
            *(x for scatter in scatters.values() for x in scatter.operands[1:]),
        ]
        if not self._fits(needed, _nbytes(scatters)):
            return False
        ends = {tape: self._stack(row) for tape, row in rows.items()}
        ends |= {x: self._scattered(loop.initial[x], scatter) for x, scatter in scatters.items()}
        totals = dict(zip(terms, summed(terms, self._stack), strict=True))
        ends |= {x: sum((totals[term] for term in own), loop.initial[x]) for x, own in sums.items()}
        loop.resolve(ends)
        return True

    def _is_thin_product(self, value: ir.Value, most_rows: int = MOST_ROWS) -> bool:
        if not isinstance(value, ir.Contract):
            return False
        left = value.operand
        rows = math.prod(left.shape[: left.rank - value.depth_rank])
        return (rows if left in self.varying else value.size // rows) <= most_rows

    def _has_reduction(self, terms: Sequence[ir.Value]) -> bool:
        return any(isinstance(x, ir.Reduce) and x in self.varying for x in needed_until(terms, lambda x: x.size > 1))

    def _terms(self, carried: ir.Value) -> list[ir.Value]:
        """What each trip adds to a carried value, if nothing else in the body reads it."""
        terms, pending, found = [], [self.loop.next[carried]], 0
        while pending:
            value = pending.pop()
            if ir.is_call(value, "add") and self.users[value] == 1 and value.operands[0] is not value.operands[1]:
                pending += value.operands
            elif value is carried:
                found += 1
            else:
                terms.append(value)
        return terms if found == self.users[carried] == 1 and carried.dtype.kind == "f" else []

    def _scatter(self, carried: ir.Value) -> ir.Scatter | None:
        """The scatter that each trip applies to a carried value, if nothing else in the body reads it."""
        value, scatters = self.loop.next[carried], []
        while isinstance(value, ir.Reshape | ir.Scatter) and self.users[value] == 1:
            if value.operand in value.operands[1:]:
                return None
            scatters += [value] if isinstance(value, ir.Scatter) else []
            value = value.operand
        return scatters[0] if value is carried and self.users[carried] == len(scatters) == 1 else None

    def _cone(self, roots: Sequence[ir.Value]) -> list[ir.Value]:
        def stops(value: ir.Value) -> bool:
            return value not in self.outside or value in self.lines or value in self.stacks

        return [value for value in needed_until(roots, stops) if value in self.varying]

    def _fits(self, roots: Sequence[ir.Value], more_bytes: int = 0) -> bool:
        """Elementwise work mostly fuses, so only its largest value counts."""
        cone = [x for x in self._cone(roots) if not self._is_slice(x)]
        points = [x for x in cone if x in self.outside and isinstance(x, ir.Elementwise)]
        stored = [x for x in cone if x not in self.outside or not isinstance(x, ir.Elementwise | ir.View)]
        each_trip = _nbytes(stored) + max((_nbytes([x]) for x in points if x not in self.lines), default=0)
        return self.trips * each_trip <= self.allowance + 2 * more_bytes

    def _is_slice(self, value: ir.Value) -> bool:
        if not isinstance(value, ir.Gather) or value not in self.free:
            return False
        line = self.lines.get(value.operands[1])
        return bool(line and line.first.size == 1 and line.step and line.is_within(value.operand.shape[0], self.trips))

    def _stack(self, root: ir.Value) -> ir.Value:
        """A value of the body for all the trips."""
        stacks, trips = self.stacks, self.trips
        for value in self._cone([root]):
            if value in stacks:
                continue
            with ir.originating_from(value.origin):
                if value in self.lines:
                    stacks[value] = _counted(self.lines[value], value.dtype, trips)
                elif self._is_slice(value):
                    table, (first, step) = value.operand, self.lines[value.operands[1]]
                    rest = table.rank - 1
                    starts, steps = [first.item()] + [0] * rest, [step] + [1] * rest
                    rows = ir.strided_slice(table, starts, (trips, *table.shape[1:]), steps)
                    stacks[value] = ir.reshape(rows, (trips, *value.shape))
                elif value in self.outside:
                    stacks[value] = stacked(value, [stacks.get(x, x) for x in value.operands], trips)
                else:
                    stacks[value] = self.loop.tape(value)
        return stacks[root] if root in stacks else ir.broadcast_to(root, (trips, *root.shape))

    def _scattered(self, initial: ir.Value, scatter: ir.Scatter) -> ir.Value:
        """What all the trips' scatters make of the initial value."""
        base, (_, index, update) = ir.reshape(initial, scatter.shape), scatter.operands
        count, line = self.trips * index.size, self.lines.get(index)
        updates = ir.reshape(self._stack(update), (count, *base.shape[1:]))
        if line and index.size == abs(line.step) == 1 and line.is_within(base.shape[0], count):
            low, high = line.span(count)
            before, old, after = (
                ir.slice_axis(base, 0, slice(*x)) for x in ((low,), (low, high + 1), (high + 1, None))
            )
            new = ir.slice_axis(updates, 0, slice(None, None, line.step))
            result = ir.concat(
                [before, ir.elementwise(scatter.combiner, old, new) if scatter.combiner else new, after], 0
            )
        else:
            result = ir.scatter(scatter.combiner, base, ir.reshape(self._stack(index), [count]), updates)
        return ir.reshape(result, initial.shape)


def _counted(line: Line, dtype: np.dtype, trips: int) -> ir.Value:
    """A short stack is a constant, in which a later loop can see the line again."""
    shape = (trips,) + (1,) * line.first.ndim
    if trips * line.first.size <= MOST_ELEMENTS:
        return ir.constant(line.first + line.step * np.arange(trips).reshape(shape), dtype)
    return ir.cast(ir.iota(shape) * line.step + line.first, dtype)
