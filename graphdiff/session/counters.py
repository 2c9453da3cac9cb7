"""Finding the loop variables that count, and from them a loop's number of trips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from codegen import ir

if TYPE_CHECKING:
    from graphdiff.session.lowering import BlockScope

_FARTHEST = 1 << 61
"""No loop gets this far, and distances up to it do not overflow."""


class Counter(NamedTuple):
    start: ir.Value
    step: int
    stepped: ir.Value
    """Its value at the end of the body."""

    def after(self, trips: ir.Value, start: ir.Value) -> ir.Value:
        return start + ir.cast(trips, start.dtype) * self.step


def find_counters(
    scope: BlockScope, inputs: Sequence[ir.Value], results: Sequence[ir.Value], initial: Sequence[ir.Value]
) -> dict[int, Counter]:
    """By their places among the carried values: the integers to which each trip adds the same constant."""
    counters = {}
    for place, (old, new, start) in enumerate(zip(inputs, results, initial, strict=True)):
        if old.shape or old.dtype not in (np.int32, np.int64) or not ir.is_call(new, "add", "sub"):
            continue
        left, right = new.operands[::-1] if ir.is_call(new, "add") and new.operands[1] is old else new.operands
        step = scope.fixed(right) if left is old else None
        if step is not None and 0 < abs(int(step)) < 1 << 31:
            counters[place] = Counter(start, int(step) if ir.is_call(new, "add") else -int(step), new)
    return counters


def count_trips(
    scope: BlockScope, counters: dict[int, Counter], limit: ir.Value, go: ir.Value
) -> tuple[ir.Value, list[ir.Value]]:
    """Moves what `go` says of the counters into the limit. Gives that, and the conditions that remain."""
    remaining, pending = [], [go]
    while pending:
        condition = pending.pop()
        if ir.is_call(condition, "and"):
            pending += condition.operands
        elif (trips := _trips_until(scope, counters, condition)) is not None:
            limit = ir.minimum(limit, trips)
        elif not scope.fixed(condition):
            remaining.append(condition)
    return limit, remaining


def _trips_until(scope: BlockScope, counters: dict[int, Counter], condition: ir.Value) -> ir.Value | None:
    if not ir.is_call(condition, "lt", "le"):
        return None
    outside: dict[ir.Value, ir.Value] = {inner: outer for outer, inner in scope.captured.items()}
    for counter in counters.values():
        own, bound = condition.operands if counter.step > 0 else condition.operands[::-1]
        if own is not counter.stepped or _may_wrap(scope, counter, bound, ir.is_call(condition, "le")):
            continue
        if all(x in outside for x in ir.topological_order([bound]) if isinstance(x, ir.Input)):
            end, start = (_clamped(x) for x in (*ir.substitute([bound], outside), counter.start))
            distance = (end - start if counter.step > 0 else start - end) + int(ir.is_call(condition, "le"))
            return (distance + (abs(counter.step) - 1)) / abs(counter.step)
    return None


def _may_wrap(scope: BlockScope, counter: Counter, bound: ir.Value, inclusive: bool) -> bool:
    """Whether the counter could overflow on its way past the bound, and so go on."""
    overshoot, known, limits = abs(counter.step) - 1 + inclusive, scope.fixed(bound), np.iinfo(bound.dtype)
    if known is None:
        return overshoot > 0
    return not limits.min <= int(known) + overshoot * (1 if counter.step > 0 else -1) <= limits.max


def _clamped(x: ir.Value) -> ir.Value:
    return ir.minimum(ir.maximum(x, -_FARTHEST), _FARTHEST) if x.dtype == np.int64 else ir.cast(x, np.int64)
