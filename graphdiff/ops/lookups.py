"""For lowerings: reading and writing at indices that are run-time values, as the IR's gathers and scatters of rows."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from codegen import ir
from codegen.ir.functions import identity
from graphdiff.graph import Op

_LONGEST_FORESIGHT = 64
"""How many values `foreseen` looks at before it gives up, which keeps lowering linear in the size of a graph."""


def foreseen(value: ir.Value) -> np.ndarray | None:
    """The elements of `value`, if a few steps lead to it from constants alone."""
    ancestors = [value]
    for ancestor in ancestors:
        is_fed = not ancestor.operands and not isinstance(ancestor, ir.Constant | ir.Iota)
        if is_fed or len(ancestors) > _LONGEST_FORESIGHT:
            return None
        ancestors += ancestor.operands
    return ir.evaluate([value])[0]


def along(vector: ir.Value, axis: int, rank: int) -> ir.Value:
    """`vector`, shaped to broadcast along `axis`."""
    return ir.reshape(vector, [vector.size if place == axis else 1 for place in range(rank)])


def pad_axis(x: ir.Value, axis: int, before: int, after: int) -> ir.Value:
    """`x` with zeros before and after it along one axis."""
    return ir.pad(x, *([amount * (place == axis) for place in range(x.rank)] for amount in (before, after)))


def checked_indices(op: Op, indices: ir.Value, extent: int) -> ir.Value:
    """`indices` in int64. The run fails unless all are below `extent` and none is negative."""
    indices = ir.cast(indices, np.int64)
    op.check((indices >= 0) & (indices < extent), f"an index is not in [0, {extent})")
    return indices


def flat_indices(op: Op, coordinates: ir.Value, extents: Sequence[int]) -> ir.Value:
    """The place in row-major order of each vector along the last axis. The run fails if one is outside `extents`."""
    coordinates, limits = ir.cast(coordinates, np.int64), np.array(extents, np.int64)
    op.check((coordinates >= 0) & (coordinates < limits), f"an index is out of range for extents {list(extents)}")
    flat = ir.full(coordinates.shape[:-1], 0, np.int64)
    for axis, extent in enumerate(extents):
        flat = flat * extent + ir.reshape(ir.slice_axis(coordinates, -1, slice(axis, axis + 1)), flat.shape)
    return flat


def _as_run(indices: ir.Value, extent: int) -> slice | None:
    """The slice that `indices` amount to, if they are known to be consecutive. Views fuse better than gathers do."""
    known = foreseen(indices) if 0 < indices.size <= extent else None
    if known is None or known.flat[0] < 0 or known.flat[-1] >= extent or (np.diff(known.ravel()) != 1).any():
        return None
    return slice(int(known.flat[0]), int(known.flat[-1]) + 1)


def _rows(shape: ir.Shape, indices: ir.Value, axis: int, batch_rank: int) -> ir.Value:
    """The indices as rows of a table that has the axes up to `axis` flattened."""
    batch, outer, count = map(math.prod, (shape[:batch_rank], shape[batch_rank:axis], indices.shape[batch_rank:]))
    if batch * outer == 1:
        return ir.reshape(indices, [count])
    starts = ir.reshape(ir.iota([batch * outer]), [batch, outer, 1]) * shape[axis]
    return ir.reshape(starts + ir.reshape(indices, [batch, 1, count]), [batch * outer * count])


def take(x: ir.Value, indices: ir.Value, axis: int, batch_rank: int = 0) -> ir.Value:
    """`x` at int64 `indices` along `axis`. The two share their first `batch_rank` axes."""
    row = x.shape[axis + 1 :]
    shape = x.shape[:axis] + indices.shape[batch_rank:] + row
    if not batch_rank and (run := _as_run(indices, x.shape[axis])):
        return ir.reshape(ir.slice_axis(x, axis, run), shape)
    if axis == 0:
        return ir.gather(x, indices)
    table = ir.reshape(x, [math.prod(x.shape[: axis + 1]), *row])
    return ir.reshape(ir.gather(table, _rows(x.shape, indices, axis, batch_rank)), shape)


def count_preceding(rows: ir.Value, values: ir.Value, precedes: Callable[..., ir.Value]) -> ir.Value:
    """For each of a matrix of values, how many elements of the same row of sorted `rows` precede it. By bisection."""
    extent, count = rows.shape[1], ir.full(values.shape, 0, np.int64)
    for bit in reversed(range(extent.bit_length())):
        further = ir.minimum(count + (1 << bit), extent)
        count = ir.select(precedes(take(rows, further - 1, 1, 1), values), further, count)
    return count


def scatter_past_nan(combiner: ir.Combiner | None, table: ir.Value, indices: ir.Value, rows: ir.Value) -> ir.Value:
    """`ir.scatter`, except that a minimum or a maximum passes over an update of NaN, as TensorFlow's does."""
    if combiner in ("min", "max") and rows.dtype.kind == "f":
        rows = ir.select(ir.equal(rows, rows), rows, identity(combiner, rows.dtype))
    return ir.scatter(combiner, table, indices, rows)


def put(values: ir.Value, shape: ir.Shape, indices: ir.Value, axis: int, batch_rank: int = 0) -> ir.Value:
    """The adjoint of `take`: zeros of `shape`, with each of `values` added in the place that it would be taken from."""
    row = shape[axis + 1 :]
    if not batch_rank and (run := _as_run(indices, shape[axis])):
        piece = ir.reshape(values, [*shape[:axis], indices.size, *row])
        return pad_axis(piece, axis, run.start, shape[axis] - run.stop)
    rows = _rows(shape, indices, axis, batch_rank)
    table = ir.full([math.prod(shape[: axis + 1]), *row], 0, values.dtype)
    combiner: ir.Combiner = "max" if values.dtype == bool else "add"
    return ir.reshape(ir.scatter(combiner, table, rows, ir.reshape(values, [rows.size, *row])), shape)
