"""Simplifies a loop's body, and drops the carried values and tapes that can be had without it. This is exact."""

import numpy as np

from codegen import ir
from codegen.ir.stacking import stacked
from codegen.passes.control.blocks import simplify_results, stand_in
from codegen.passes.control.counters import Lines
from codegen.passes.control.open_loop import OpenLoop

MOST_ROUNDS = 8
MOST_PIECES = 8
MOST_TRIAL_VALUES = 2000
"""Of a carried constant's next value, which is simplified on the assumption that the constant stays."""


def settle(loop: OpenLoop) -> None:
    loop.replace({})
    for _ in range(MOST_ROUNDS):
        lines = loop.lines()
        replacements = lines.decided or _unwritten_rows(loop, lines)
        if not replacements:
            replacements = {x: form for x in loop.next if (form := _closed_form(loop, x)) is not None}
            replacements = replacements or _split_joins(loop)
            loop.resolve(replacements)
        if not replacements:
            break
        loop.replace(replacements)
    loop.resolve({x: x_0 for x, x_0 in loop.initial.items() if not x.size})
    if isinstance(loop.go, ir.Constant) and loop.go.array and not isinstance(loop.entry, ir.Constant):
        loop.limit, loop.entry = ir.select(loop.entry, loop.limit, 0), loop.go


def _closed_form(loop: OpenLoop, carried: ir.Value) -> ir.Value | None:
    """Its value after `trip` trips, if it never changes or is a counter."""
    initial, later = loop.initial[carried], loop.next[carried]
    if later is carried or later is initial or not carried.size:
        return initial
    if carried.shape or carried.dtype.kind not in "biu":
        return None
    if ir.is_call(later, "add", "sub") and isinstance(later, ir.Elementwise):
        for counter, step in (later.operands, later.operands[::-1])[: 1 + (later.function == "add")]:
            if counter is carried and (isinstance(step, ir.Constant) or step in loop.arguments):
                return ir.elementwise(later.function, initial, step * ir.cast(loop.trip, carried.dtype))
    if isinstance(initial, ir.Constant):
        values = ir.topological_order([later])
        if len(values) <= MOST_TRIAL_VALUES:
            (trial,) = simplify_results(ir.substitute([later], {carried: initial}))
            if isinstance(trial, ir.Constant) and trial.array == initial.array:
                return initial
    return None


def _split_joins(loop: OpenLoop) -> dict[ir.Value, ir.Value]:
    """A value that every trip takes apart and joins again, such as a complex one, is carried as its pieces."""
    values = ir.topological_order(loop.roots)
    read_whole = {*loop.roots, *(x for value in values if not isinstance(value, ir.Slice) for x in value.operands)}
    joins: dict[ir.Value, ir.Value] = {}
    for carried, later in list(loop.next.items()):
        if isinstance(later, ir.Concat) and carried not in read_whole and len(later.operands) <= MOST_PIECES:
            pieces, start = [stand_in(x) for x in later.operands], 0
            for piece, next_piece in zip(pieces, later.operands, strict=True):
                span = slice(start, start := start + piece.shape[later.axis])
                loop.initial[piece], loop.next[piece] = (
                    ir.slice_axis(loop.initial[carried], later.axis, span),
                    next_piece,
                )
            joins[carried] = later.with_operands(pieces)
    return joins


def _unwritten_rows(loop: OpenLoop, lines: Lines) -> dict[ir.Value, ir.Value]:
    """A row of a carried table that is read in the one trip that writes it still has its initial value."""
    found: dict[ir.Value, ir.Value] = {}
    for value in ir.topological_order(loop.roots):
        if isinstance(value, ir.Gather) and isinstance(write := loop.next.get(value.operand), ir.Scatter):
            table, index = value.operands
            read, written = lines.get(index), lines.get(write.operands[1])
            if write.operand is table and read and written and read.first.size == written.first.size == 1:
                same = read.step == written.step != 0 and np.array_equal(read.first.ravel(), written.first)
                if same and read.is_within(table.shape[0], lines.trips):
                    found[value] = value.with_operands([loop.initial[table], index])
    return found


def shrink_tapes(loop: OpenLoop) -> None:
    """Tape each value once, and no broadcast, reshape or transpose of one. A counted loop's tapes fit it exactly."""
    old, varying, capacity = loop.rows, loop.varying(), loop.capacity
    loop.rows, loop.capacity = {}, capacity if loop.count is None or loop.count > capacity else loop.count

    def tape(row: ir.Value) -> ir.Value:
        shape = (loop.capacity, *row.shape)
        if 0 in shape:
            return ir.full(shape, 0, row.dtype)
        if row not in varying:
            return ir.broadcast_to(row, shape)
        if isinstance(row, ir.Reshape | ir.Broadcast | ir.Transpose):
            return stacked(row, [tape(row.operand)], loop.capacity)
        return loop.tape(row)

    def padded(x: ir.Value) -> ir.Value:
        return ir.pad(x, [0] * x.rank, [capacity - loop.capacity] + [0] * (x.rank - 1))

    loop.outputs = ir.substitute(loop.outputs, {name: padded(tape(row)) for name, row in old.items()})
