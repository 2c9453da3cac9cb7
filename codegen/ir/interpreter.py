"""What each primitive means, in NumPy. It folds constants and is the tests' reference; no session runs on it."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from codegen.ir import values as v
from codegen.ir.control import Block, If, Output, While
from codegen.ir.functions import CONVERSIONS, FUNCTIONS, identity
from codegen.ir.program import CheckFailed, Program

_UFUNCS: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def interpret(
    program: Program, feeds: Sequence[np.ndarray], state: Sequence[np.ndarray] = ()
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The results and the new state."""
    inputs: dict[v.Value, np.ndarray] = dict(zip(program.feeds + program.state, [*feeds, *state], strict=True))
    known = inputs | dict(zip(program.roots, evaluate(program.roots, inputs), strict=True))
    for check in program.checks:
        if not known[check.holds]:
            raise CheckFailed(check.message, check.origin)
    return [known[x] for x in program.results], [known[program.writes.get(x, x)] for x in program.state]


def evaluate(roots: Sequence[v.Value], inputs: Mapping[v.Value, np.ndarray] | None = None) -> list[np.ndarray]:
    known = dict(inputs or {})
    outputs: dict[v.Value, list[np.ndarray]] = {}
    for value in v.topological_order(roots):
        if value in known:
            continue
        operands = [known[operand] for operand in value.operands]
        if isinstance(value, If):
            known[value], outputs[value] = (
                operands[0],
                _call(value.then if operands[0] else value.otherwise, operands[1:]),
            )
        elif isinstance(value, While):
            known[value], outputs[value] = _repeat(value, *operands)
        elif isinstance(value, Output):
            known[value] = outputs[value.operand][value.index]
        else:
            known[value] = apply(value, operands)
    return [known[root] for root in roots]


def _call(block: Block, arguments: Sequence[np.ndarray]) -> list[np.ndarray]:
    return evaluate(block.results, dict(zip(block.inputs, arguments, strict=True)))


def _repeat(loop: While, limit: np.ndarray, go: np.ndarray, *rest: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The number of trips, and the outputs."""
    carried, invariants = list(rest[: loop.carried]), rest[loop.carried :]
    tapes = [np.zeros((loop.capacity, *row.shape), row.dtype) for row in loop.body.results[1 + loop.carried :]]
    trip = 0
    while go and trip < limit:
        go, *results = _call(loop.body, [np.array(trip, np.int64), *carried, *invariants])
        carried = results[: loop.carried]
        for tape, row in zip(tapes, results[loop.carried :], strict=True):
            tape[trip : trip + 1] = row
        trip += 1
    return np.array(trip, np.int64), carried + tapes


def apply(value: v.Value, operands: Sequence[np.ndarray]) -> np.ndarray:
    """One primitive, on its operands' arrays."""
    with np.errstate(all="ignore"):
        return np.asarray(_compute(value, *operands), value.dtype)


def _compute(value: v.Value, *args: np.ndarray) -> np.ndarray:
    if value.size == 0:
        return np.zeros(value.shape, value.dtype)
    match value:
        case v.Constant(array=array):
            return array
        case v.Iota():
            return np.arange(value.size)
        case v.Elementwise(function=function) if function in CONVERSIONS:
            return CONVERSIONS[function](args[0], value.dtype)
        case v.Elementwise(function=function):
            return FUNCTIONS[function].reference(*args)
        case v.View():
            return _view(value, args[0])
        case v.Concat(axis=axis):
            return np.concatenate(args, axis)
        case v.Reduce(combiner=combiner, axes=axes):
            return _UFUNCS[combiner].reduce(_widened(args[0]), axes, initial=identity(combiner, value.dtype))
        case v.Scan(combiner=combiner, axis=axis):
            return _UFUNCS[combiner].accumulate(_widened(args[0]), axis)
        case v.Contract():
            return _contract(value, *args)
        case v.Gather():
            table, indices = args
            return np.take(table, indices, 0, mode="clip") if len(table) else np.zeros(value.shape, value.dtype)
        case v.Scatter():
            return _scatter(value, *args)
    raise KeyError(f"{value} was given no array")


def _widened(x: np.ndarray) -> np.ndarray:
    """Long float sums are defined by their exact value, which double precision stands in for."""
    return x.astype(np.result_type(x, np.float64)) if x.dtype.kind in "fc" else x


def _view(view: v.View, x: np.ndarray) -> np.ndarray:
    match view:
        case v.Broadcast():
            return np.broadcast_to(x, view.shape)
        case v.Transpose(perm=perm):
            return x.transpose(perm)
        case v.Slice(starts=starts, steps=steps):
            onward = x[tuple(slice(start, None, step) for start, step in zip(starts, steps, strict=True))]
            return onward[tuple(map(slice, view.shape))]
        case v.Pad(before=before):
            padded = np.zeros(view.shape, view.dtype)
            padded[tuple(slice(start, start + extent) for start, extent in zip(before, x.shape, strict=True))] = x
            return padded
        case v.Windows(axis=axis, stride=stride, dilation=dilation):
            count, size = view.shape[axis : axis + 2]
            return np.take(x, np.arange(count)[:, None] * stride + np.arange(size) * dilation, axis)
    return x.reshape(view.shape)


def _contract(product: v.Contract, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    rows_end = left.ndim - product.depth_rank
    batch, rows = math.prod(left.shape[: product.batch_rank]), math.prod(left.shape[product.batch_rank : rows_end])
    depth, columns = math.prod(left.shape[rows_end:]), product.size // (batch * rows)
    matrices = _widened(left).reshape(batch, rows, depth) @ _widened(right).reshape(batch, depth, columns)
    return matrices.reshape(product.shape)


def _scatter(scatter: v.Scatter, base: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> np.ndarray:
    result = base.copy()
    inside = (indices >= 0) & (indices < len(base))
    if scatter.combiner is None:
        result[indices[inside]] = updates[inside]
    else:
        _UFUNCS[scatter.combiner].at(result, indices[inside], updates[inside])
    return result
