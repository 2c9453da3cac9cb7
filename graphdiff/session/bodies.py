"""Conditionals and loops as the IR's `If` and `While`.

The IR's blocks are pure. So random streams pass through them as variables do, and their checks become one code that
says which failed first, and that the checks outside test.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen import ir
from graphdiff.graph import DType, Operation, dtypes
from graphdiff.graph.definition import OUT_OF_ROOM
from graphdiff.ops.control.elements import common_shape, widened
from graphdiff.session.counters import Counter, count_trips, find_counters
from graphdiff.session.nodes import Body, Node, absent_shape, random_ops

if TYPE_CHECKING:
    from graphdiff.session.lowering import Scope

_MOST_UNWATCHED_TRIPS = 1 << 16
"""A loop with a known count up to this runs to its end after a failed check, so the compiler can rely on the count."""


def lower_control(outer: Scope, node: Node) -> None:
    streams = random_ops([node])
    with ir.originating_from(node.op):
        values = _lower_if(outer, node, streams) if node.op.type == "If" else _Loop(outer, node, streams).lower()
    outer.values.update(zip([*node.outputs, *streams], values, strict=True))


def _run(scope: Scope, body: Body, arguments: Sequence[ir.Value] = ()) -> list[Any]:
    scope.values.update(zip(body.parameters, arguments, strict=True))
    for node in body.nodes:
        scope.add(node)
    return [None if source is None else scope.value_of(source) for source in body.results]


def _first_failure(checks: Sequence[ir.Check], first_code: int = 1) -> ir.Value:
    """0 if all of the checks hold."""
    code: ir.Value = ir.constant(0, np.int32)
    for number, check in reversed(list(enumerate(checks, first_code))):
        code = ir.select(check.holds, code, number)
    return code


def _details(checks: Sequence[ir.Check]) -> list[ir.Value]:
    return [detail for check in checks for detail in check.details]


def _report(outer: Scope, checks: Sequence[ir.Check], code: ir.Value, details: Sequence[ir.Value]) -> None:
    remaining = iter(details)
    for number, check in enumerate(checks, 1):
        own = tuple(next(remaining) for _ in check.details)
        outer.checks.append(replace(check, holds=ir.not_equal(code, number), details=own))


def _lower_if(outer: Scope, node: Node, streams: list[Operation]) -> list[ir.Value]:
    predicate = _truth(outer.value_of(node.inputs[0]))
    if (known := outer.fixed(predicate)) is not None:
        taken = zip(_run(outer, node.bodies[not known]), node.outputs, strict=True)
        values = [ir.full(absent_shape(y), 0, y.dtype.numpy) if x is None else x for x, y in taken]
        return values + list(map(outer.value_of, streams))

    then, otherwise = scopes = outer.nested(), outer.nested()
    first, second = (
        [*_run(scope, body), *map(scope.value_of, streams)] for scope, body in zip(scopes, node.bodies, strict=True)
    )
    first += [_first_failure(then.checks), *_details(then.checks), *[None] * len(_details(otherwise.checks))]
    second += [_first_failure(otherwise.checks, 1 + len(then.checks)), *[None] * len(_details(then.checks))]
    second += _details(otherwise.checks)
    types = [y.dtype for y in node.outputs] + [dtypes.int32] * (len(first) - len(node.outputs))
    pairs = [_matched(*entry) for entry in zip(first, second, types, strict=True)]

    arguments = list(dict.fromkeys([*then.captured, *otherwise.captured]))
    blocks = [
        ir.Block(tuple(map(scope.capture, arguments)), tuple(pair[side] for pair in pairs))
        for side, scope in enumerate(scopes)
    ]
    values, count = ir.outputs(ir.branch(predicate, arguments, *blocks)), len(node.outputs) + len(streams)
    _report(outer, then.checks + otherwise.checks, values[count], values[count + 1 :])
    # What only one branch gives is read only if that one ran, and may decide a shape there.
    for place, (x, y) in enumerate(zip(first[:count], second, strict=False)):
        if isinstance(only := x if y is None else y if x is None else None, ir.Constant):
            values[place] = only
    return values[:count]


def _matched(first: Any, second: Any, dtype: DType) -> list[ir.Value]:
    """Two branches' values for one output, in one shape."""
    given = [x for x in (first, second) if x is not None]
    shape = common_shape((x.shape for x in given), dtype)
    return [ir.full(shape, 0, given[0].dtype) if x is None else widened(x, shape) for x in (first, second)]


def _truth(predicate: ir.Value) -> ir.Value:
    if predicate.size != 1:
        raise ir.TypeMismatch("a predicate must have one element")
    return ir.reshape(predicate, ())


class _Loop:
    """The condition is lowered twice: before the loop, and at the end of the body."""

    def __init__(self, outer: Scope, node: Node, streams: list[Operation]) -> None:
        self._outer, self._node, self._streams = outer, node, streams
        self._condition, self._body = node.bodies
        self._count = len(self._condition.parameters)
        self._types = [x.dtype for x in self._condition.parameters] + [dtypes.uint64] * len(streams)

    def _test(self, scope: Scope, variables: Sequence[ir.Value]) -> tuple[ir.Value, list[ir.Value]]:
        """Whether to go on, and all that is carried."""
        go, *variables = _run(scope, self._condition, variables)
        return _truth(go), [*variables, *map(scope.value_of, self._streams)]

    def lower(self) -> list[ir.Value]:
        outer, node = self._outer, self._node
        limit, *initial = map(outer.value_of, node.inputs[: 1 + self._count])
        go, initial = self._test(outer, initial)
        known_go, known_limit = outer.fixed(go), outer.fixed(limit)
        if (known_go is not None and not known_go) or (known_limit is not None and known_limit <= 0):
            tapes = [ir.full([0], 0, y.dtype.numpy) for y in node.outputs[1 + self._count :]]
            return self._in_order(ir.constant(0, np.int64), initial, tapes)
        while True:
            shapes = self._lower_body(initial)
            if shapes == [x.shape for x in initial]:
                return self._close(ir.cast(limit, np.int64), go, initial)
            initial = list(map(widened, initial, shapes))

    def _in_order(self, trips: ir.Value, carried: list[ir.Value], tapes: list[ir.Value]) -> list[ir.Value]:
        return [trips, *carried[: self._count], *tapes, *carried[self._count :]]

    def _lower_body(self, initial: list[ir.Value]) -> list[ir.Shape]:
        """Gives the shapes that suit every trip. A list may turn out to need more room than it started with."""
        scope = self._scope = self._outer.nested(is_loop=True)
        self._trip = ir.placeholder(np.int64, ())
        self._inputs = [ir.placeholder(x.dtype, x.shape) for x in initial]
        scope.values.update(zip(self._streams, self._inputs[self._count :], strict=True))
        results = _run(scope, self._body, [self._trip, *self._inputs[: self._count]])
        self._rows = results[self._count :]
        self._go, self._results = self._test(scope, results[: self._count])
        changes = zip(initial, self._results, self._types, strict=True)
        return [common_shape([old.shape, new.shape], dtype) for old, new, dtype in changes]

    def _close(self, limit: ir.Value, go: ir.Value, initial: list[ir.Value]) -> list[ir.Value]:
        outer, scope, op = self._outer, self._scope, self._node.op
        counters = find_counters(scope, self._inputs, self._results, initial)
        limit, conditions = count_trips(scope, counters, limit, self._go)
        most = outer.fixed(limit)
        count = max(int(most), 0) if most is not None and outer.fixed(go) and not conditions else None

        constants = [scope.fixed(row) for row in self._rows]
        rows = [row for row, array in zip(self._rows, constants, strict=True) if array is None]
        capacity, may_overflow = count or 0, False
        if count is None and self._rows:
            capacity = outer.stage.capacity(op) if most is None else max(min(outer.stage.capacity(op), int(most)), 0)
            may_overflow = most is None or capacity < int(most)
        steps = ir.minimum(limit, capacity) if may_overflow else limit

        inputs, results = [*self._inputs], [widened(x, y.shape) for x, y in zip(self._results, initial, strict=True)]
        starts = [*initial]
        if scope.checks:
            extras = [_first_failure(scope.checks), *_details(scope.checks)]
            earlier = [ir.placeholder(x.dtype, x.shape) for x in extras]
            kept = [ir.select(ir.equal(earlier[0], 0), new, old) for new, old in zip(extras, earlier, strict=True)]
            inputs, results, starts = inputs + earlier, results + kept, starts + list(map(ir.zeros_like, extras))
        if count is None or count > _MOST_UNWATCHED_TRIPS or scope.guards_a_loop:
            # After a failed check, values are arbitrary, and could keep a loop going for ever.
            go = go & outer.all_is_well()
            conditions += [ir.equal(results[len(initial)], 0)] if scope.checks else []
        else:
            go, steps = ir.constant(True), ir.constant(count, np.int64)
        again = functools.reduce(operator.and_, conditions) if conditions else ir.constant(True)

        closed_forms: dict[ir.Value, ir.Value] = {
            inputs[place]: counter.after(self._trip, scope.admit(counter.start)) for place, counter in counters.items()
        }
        body = ir.Block(
            (self._trip, *inputs, *scope.captured.values()),
            tuple(ir.substitute([again, *results, *rows], closed_forms)),
        )
        loop = ir.loop(steps, go, starts, list(scope.captured), body, capacity)
        values = ir.outputs(loop)
        if scope.checks:
            _report(outer, scope.checks, values[len(initial)], values[len(initial) + 1 : len(starts)])
        if may_overflow:
            outer.checks.append(ir.Check((loop < capacity) | (limit <= capacity), OUT_OF_ROOM, op))
        trips = loop if count is None else ir.constant(count, np.int64)
        taped = iter(values[len(starts) :])
        tapes = [next(taped) if x is None else _repeated(x, capacity) for x in constants]
        return self._in_order(trips, _final(values[: len(initial)], counters, trips), tapes)


def _repeated(row: np.ndarray, count: int) -> ir.Value:
    """A tape that lowering can see through, as it must if the row is the count of an inner loop."""
    return ir.broadcast_to(ir.constant(row[None]), (count, *row.shape))


def _final(carried: list[ir.Value], counters: dict[int, Counter], trips: ir.Value) -> list[ir.Value]:
    return [counters[k].after(trips, counters[k].start) if k in counters else x for k, x in enumerate(carried)]
