"""The gradient of a conditional is a conditional, and that of a loop is a loop through its tapes from the end."""

import math
from collections.abc import Sequence
from typing import Any

from graphdiff.autodiff.paths import ancestors, between
from graphdiff.autodiff.recall import link
from graphdiff.autodiff.sweep import Gradient, add_gradients, backpropagate
from graphdiff.graph import IndexedSlices, Operation, RegisterGradient, Tensor, convert_to_tensor, dtypes
from graphdiff.graph.blocks import Block
from graphdiff.ops.arrays.fills import zeros
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.scattering import tensor_scatter_nd_add
from graphdiff.ops.arrays.shapes import expand_dims, shape_of
from graphdiff.ops.control.lists import concatenated, read, zeros_for
from graphdiff.ops.control.owners import LoopBuilder, export, make_if, results_of
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.math.casts import cast

_LARGEST_DENSE_TABLE = 1 << 16
"""In elements. A sparse gradient's shape depends on the trips, which cuts the run in two and pays only above this."""


@RegisterGradient("If")
def _IfGrad(op: Operation, *grads: Tensor | None) -> list[Any]:
    graph, captured = op.graph, [x for x in op.inputs[1:] if needs_gradient(x)]
    blocks, found = [graph.builder.new_block(), graph.builder.new_block()], []
    for backward, forward in zip(blocks, op.blocks, strict=True):
        link(backward, forward)
        pairs = zip(forward.results, grads, strict=False)
        seeds = [(y, grad) for y, grad in pairs if y is not None and grad is not None]
        with graph.builder.inside(backward):
            found.append(backpropagate(forward, seeds, captured))
    reached = [x for x in captured if any(x in branch for branch in found)]
    if not reached:
        return [None] * len(op.inputs)
    # Inside a loop the rows would differ in number from trip to trip, and the host would have to drive it.
    is_outermost = blocks[0].parent is None
    sparse = {x for x in reached if is_outermost and all(isinstance(g[x], IndexedSlices) for g in found if x in g)}
    results: list[list[Tensor]] = [[], []]
    for backward, branch, tensors in zip(blocks, found, results, strict=True):
        with graph.builder.inside(backward):
            for x in reached:
                tensors += _rows(branch.get(x), x) if x in sparse else [_dense(branch.get(x), x)]
    outputs = iter(make_if(op.inputs[0], blocks, results))
    totals = {
        x: IndexedSlices(next(outputs), next(outputs), shape_of(x)) if x in sparse else next(outputs) for x in reached
    }
    return [None, *map(totals.get, op.inputs[1:])]


def _dense(grad: Gradient | None, x: Tensor) -> Tensor:
    return zeros_for(x) if grad is None else convert_to_tensor(grad)


def _rows(grad: Any, x: Tensor) -> list[Tensor]:
    if grad is None:
        return [zeros(concat([zeros([1], dtypes.int64), shape_of(x)[1:]], 0), x.dtype), zeros([0], dtypes.int64)]
    return [grad.values, cast(grad.indices, dtypes.int64)]


@RegisterGradient("While")
def _WhileGrad(op: Operation, *grads: Tensor | None) -> list[Tensor | None]:
    graph, forward, count = op.graph, op.blocks[1], op.attrs["N"]
    results: list[Any] = forward.results
    captured = [x for x in op.inputs[count + 1 :] if needs_gradient(x)]
    given = {place: grad for place, grad in enumerate(grads) if grad is not None}
    taped = {place: grad for place, grad in given.items() if place > count and results[place].op.block is forward}
    passed = {results[place]: grad for place, grad in given.items() if place > count and place not in taped}
    places = _differentiated_variables(op, captured, list(given))
    if not places and not taped:
        return [*[None] * (count + 1), *map(passed.get, op.inputs[count + 1 :])]

    builder, trips = LoopBuilder(graph), op.outputs[count]
    parameters = [forward.parameters[place] for place in places]
    seeds = [
        (results[k], builder.carry(given[k] if k in given else zeros_for(op.outputs[k]), x.op.attrs["shape"]))
        for k, x in zip(places, parameters, strict=True)
    ]
    last_trip = trips - 1
    with graph.builder.inside(builder.body):
        trip = last_trip - builder.trip
        link(builder.body, forward, trip)
        for place, grad in taped.items():
            row = results[place]
            seeds.append((row, read(grad, trip, row.spec.shape, is_tape=True, like=row)))
        found = backpropagate(forward, seeds, parameters + captured)
        updated = [_dense(found.get(x), x) for x in parameters]
    is_outermost = builder.body.parent is None
    tables = [x for x in captured if is_outermost and x not in passed and _is_looked_up(x, found.get(x))]
    reached = [x for x in captured if x in found and x not in tables]
    with graph.builder.inside(builder.body):
        slices = {x: [identity(part) for part in _rows(found[x], x)] for x in tables}
    for x in reached:
        total = builder.carry(passed[x] if x in passed else zeros_for(x), x.spec.shape)
        with graph.builder.inside(builder.body):
            updated.append(_accumulated(total, found[x]))

    totals = results_of(builder.finish(updated, trips))
    for_initial = dict(zip(places, totals, strict=False))
    for_captured: dict[Tensor, Any] = passed | dict(zip(reached, totals[len(places) :], strict=True))
    for x, parts in slices.items():
        values, indices = (concatenated(export(builder.body, part), trips, part.spec.shape) for part in parts)
        for_captured[x] = IndexedSlices(values, indices, shape_of(x))
    return [*map(for_initial.get, range(count)), None, *map(for_captured.get, op.inputs[count + 1 :])]


def _is_looked_up(x: Tensor, grad: Gradient | None) -> bool:
    """Whether the gradient for `x` stays sparse, so that an update costs only the rows that the loop has read."""
    is_table = x.op.type in ("VariableV2", "ReadVariableOp") and math.prod(x.spec.shape) > _LARGEST_DENSE_TABLE
    return is_table and isinstance(grad, IndexedSlices)


def _accumulated(total: Tensor, term: Gradient) -> Any:
    if isinstance(term, IndexedSlices):
        return tensor_scatter_nd_add(total, expand_dims(term.indices, -1), term.values)
    return add_gradients([total, term])


def _differentiated_variables(op: Operation, captured: Sequence[Tensor], seeded: Sequence[int]) -> list[int]:
    """The loop variables that depend on what is differentiated, and on which some output with a gradient depends."""
    body: Block = op.blocks[1]
    count = op.attrs["N"]
    results: list[Any] = body.results
    active = {k for k in range(count) if needs_gradient(op.inputs[k])}
    while True:
        _, wanted = between(body.ops, [*captured, *(body.parameters[k] for k in active)], ())
        if not (more := {k for k in range(count) if results[k] in wanted} - active):
            break
        active |= more
    useful = set(seeded)
    while True:
        ys = [results[k] for k in useful if results[k] in wanted]
        used = {*ys, *(x for inner in between(ancestors(ys, (), (), body), wanted, ())[0] for x in inner.inputs)}
        if not (more := {k for k in active if body.parameters[k] in used} - useful):
            return sorted(active & useful)
        useful |= more
