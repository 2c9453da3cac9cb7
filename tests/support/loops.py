"""Loops for the compiler's tests, written in the IR."""

import numpy as np

from codegen import ir
from tests.support.agreement import Case

TRUE = ir.constant(True)


def repeat(count, body, initial, invariants=()):
    """The outputs of `count` trips of `body(trip, *carried, *invariants)`, which gives carried values and then rows."""
    limit = count if isinstance(count, ir.Value) else ir.constant(count, np.int64)
    inputs = tuple(ir.placeholder(x.dtype, x.shape) for x in (limit, *initial, *invariants))
    block = ir.Block(inputs, (TRUE, *body(*inputs)))
    return ir.outputs(ir.loop(limit, TRUE, initial, invariants, block, 0 if limit is count else count))


def exact_case(results, feeds):
    """For a program whose arithmetic is exact. `feeds` has the array of each input."""
    case = Case(ir.Program(tuple(feeds), tuple(results)), list(feeds.values()))
    for result, array in zip(results, ir.evaluate(results, feeds), strict=True):
        case.reference.give(result, array)
    return case


def whole_numbers(*shapes, dtype="f4"):
    rng = np.random.default_rng(0)
    return {ir.placeholder(dtype, shape): rng.integers(-2, 3, shape).astype(dtype) for shape in shapes}


def recurrence(steps, rows, width, dtype="f4"):
    """The structure of a recurrent network and its gradient, on small whole numbers."""
    feeds = whole_numbers((steps, rows, 24), (rows, width), (24, width), (width, width), dtype=dtype)
    xs, start, entry, weights = feeds

    def forward(trip, h, xs, entry, weights):
        return ir.remainder(ir.contract(ir.gather(xs, trip), entry) + ir.contract(h, weights), 5), h

    def backward(trip, slope, of_weights, of_bias, states, weights):
        h = ir.gather(states, steps - 1 - trip)
        slope = ir.remainder(slope * h + 1, 3)
        of_weights += ir.contract(ir.transpose(h, [1, 0]), slope)
        return ir.contract(slope, ir.transpose(weights, [1, 0])), of_weights, of_bias + ir.reduce("add", slope, [0])

    last, states = repeat(steps, forward, [start], [xs, entry, weights])
    zeros = [ir.full(shape, 0, dtype) for shape in (weights.shape, [width])]
    return exact_case([last, *repeat(steps, backward, [last, *zeros], [states, weights])], feeds)
