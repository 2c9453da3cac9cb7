"""A `While` in a form that is easy to change. Closing it hoists whatever no trip changes."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from codegen import ir
from codegen.passes.control.blocks import Arguments, simplify_results, stand_in
from codegen.passes.control.counters import Lines, upper_bound


class OpenLoop:
    """All its values are built on `arguments`, the inputs that stand for values from outside.

    In the body, `trip` and the carried inputs have their values at the start of a trip. In `outputs` they have their
    last ones, so `trip` is the count, and the keys of `rows` are the tapes.
    """

    def __init__(self, node: ir.While) -> None:
        self.arguments, self.capacity = Arguments(), node.capacity
        self.limit, self.entry, *operands = map(self.arguments.inside, node.operands)
        self._most_trips = upper_bound(node.operand)
        own = [stand_in(x) for x in node.body.inputs[: 1 + node.carried]]
        self.trip, carried = own[0], own[1:]
        inputs = dict[ir.Value, ir.Value](zip(node.body.inputs, [*own, *operands[node.carried :]], strict=True))
        self.go, *results = ir.substitute(node.body.results, inputs)
        self.initial: dict[ir.Value, ir.Value] = dict(zip(carried, operands, strict=False))
        self.next: dict[ir.Value, ir.Value] = dict(zip(carried, results, strict=False))
        self.rows: dict[ir.Value, ir.Value] = {}
        self.outputs: list[ir.Value] = [self.trip, *carried, *map(self.tape, results[node.carried :])]

    @property
    def roots(self) -> list[ir.Value]:
        """Of the body."""
        return [self.go, *self.next.values(), *self.rows.values()]

    @roots.setter
    def roots(self, roots: Sequence[ir.Value]) -> None:
        self.go, *rest = roots
        self.next = dict(zip(self.next, rest, strict=False))
        self.rows = dict(zip(self.rows, rest[len(self.next) :], strict=True))

    @property
    def most_trips(self) -> int | None:
        if isinstance(self.entry, ir.Constant) and not self.entry.array:
            return 0
        return self._most_trips

    @property
    def count(self) -> int | None:
        is_sure = isinstance(self.limit, ir.Constant) and _is_true(self.entry) and _is_true(self.go)
        return self.most_trips if is_sure or self.most_trips == 0 else None

    def lines(self) -> Lines:
        return Lines(ir.topological_order(self.roots), self.trip, self.most_trips)

    def tape(self, row: ir.Value) -> ir.Value:
        """The tape of a value of the body."""
        for tape, taped in self.rows.items():
            if taped is row:
                return tape
        tape = ir.Input((), row.dtype, (self.capacity, *row.shape), origin=row.origin)
        self.rows[tape] = row
        return tape

    def replace(self, replacements: Mapping[ir.Value, ir.Value]) -> None:
        """In the body, which is then simplified."""
        self.roots = simplify_results(ir.substitute(self.roots, replacements))

    def resolve(self, ends: Mapping[ir.Value, ir.Value]) -> None:
        """Drop carried values and tapes, whose places in `outputs` other values take."""
        self.outputs = ir.substitute(self.outputs, ends)
        for name in ends:
            for table in self.initial, self.next, self.rows:
                table.pop(name, None)

    def varying(self) -> set[ir.Value]:
        """The values of the body that cannot be computed once, before it. A nested loop may not be meant to run."""
        found: set[ir.Value] = {self.trip, *self.next}
        for value in ir.topological_order(self.roots):
            if any(x in found for x in value.operands) or (ir.blocks_of(value) and not self.count):
                found.add(value)
        return found

    def close(self) -> list[ir.Value]:
        """The count and the outputs, as values outside."""
        ends: dict[ir.Value, ir.Value] = {}
        if self.count is not None:
            ends[self.trip] = ir.constant(self.count, np.int64)
        if self.count == 0:
            ends |= self.initial | {tape: ir.zeros_like(tape) for tape in self.rows}
        elif self.count == 1:
            first = ir.substitute(self.roots[1:], self.initial | {self.trip: ir.constant(0, np.int64)})
            names = [*self.next, *self.rows]
            ends |= {name: ir.broadcast_to(x, name.shape) for name, x in zip(names, first, strict=True)}
        else:
            node = self._node()
            ends = dict(zip([self.trip, *self.next, *self.rows], [node, *ir.outputs(node)], strict=True)) | ends
        return ir.substitute(ir.substitute(self.outputs, ends), self.arguments)

    def _node(self) -> ir.While:
        varying, lines = self.varying(), self.lines()
        inside = needed_until(self.roots, lambda x: x not in varying and x not in lines and not _costs_nothing(x))
        hoisted = [x for x in inside if x not in varying and x not in lines and not _costs_nothing(x)]
        inputs = {x: stand_in(x) for x in hoisted}
        parameters = [x for x in (self.trip, *self.next, *inputs.values()) if isinstance(x, ir.Input)]
        body = ir.Block(tuple(parameters), tuple(ir.substitute(self.roots, inputs)))
        return ir.loop(self.limit, self.entry, list(self.initial.values()), hoisted, body, self.capacity)


def _is_true(value: ir.Value) -> bool:
    return isinstance(value, ir.Constant) and bool(value.array)


def _costs_nothing(value: ir.Value) -> bool:
    return isinstance(value, ir.Constant | ir.Iota | ir.Broadcast)


def needed_until(roots: Sequence[ir.Value], stops: Callable[[ir.Value], bool]) -> list[ir.Value]:
    """What `roots` need, in order, without looking behind a value that `stops`."""
    order, needed = ir.topological_order(roots), set(roots)
    for value in reversed(order):
        if value in needed and not stops(value):
            needed.update(value.operands)
    return [value for value in order if value in needed]
