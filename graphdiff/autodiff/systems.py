"""Restates the derivatives in a system of equations in forward mode, once its loss shows that this is cheaper.

A network with several outputs takes a reverse sweep for each output and for each derivative that is differentiated
again. If rows never mix, a forward sweep along one column of the input serves all the outputs at once. Both are the
same formula in the network's own tensors, regrouped, so only rounding changes, and where NaN appears beside infinity.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np

from graphdiff.autodiff.forward import tangent_for
from graphdiff.autodiff.gradients import gradient_calls
from graphdiff.autodiff.paths import has_users_gradient
from graphdiff.autodiff.rows import columns_taken, keeps_rows, may_repeat_rows
from graphdiff.autodiff.series import Series, differentiated_places
from graphdiff.graph import Operation, Tensor, dtypes
from graphdiff.graph.restatement import Restatement
from graphdiff.ops.arrays.broadcasting import broadcast_like, sum_like
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.math.reductions import reduce_sum

MOST_COLUMNS = 8
HIGHEST_ORDER = 3

Direction = tuple[Tensor, int]
"""A column of an input."""
Sweep = tuple[Operation, tuple[Direction, ...]]
"""A matrix product, differentiated along each of some directions in turn."""


class _Slope(NamedTuple):
    """Some columns of `gradients(y, x)`."""

    y: Tensor
    x: Tensor
    columns: range


class _Path(NamedTuple):
    """What lies between a slope's `x` and its `y`, and beneath the earlier slopes that are among that."""

    products: set[Operation]
    slopes: list[Tensor]
    aligned: set[Tensor]
    """The tensors that are sure to have as many rows as `x`."""
    is_row_wise: bool


def in_forward_mode(losses: Sequence[Tensor], wanted: Collection[Tensor]) -> Restatement:
    """New forms for the slopes in `losses` that gain by it. `wanted` are the tensors that depend on the weights."""
    slopes = _slopes_in(losses, wanted)
    paths: dict[Tensor, _Path] = {}
    for tensor, slope in slopes.items():
        paths[tensor] = _path(slope, slopes, paths)
    restatement = Restatement()
    along: dict[Direction, Series] = {}
    first_new = losses[0].graph.version
    for tensor in _worth_restating(slopes, paths):
        restatement.equals[tensor] = equal = _restated(tensor, slopes[tensor], along, restatement)
        pending = [equal.op]
        while pending:
            if (op := pending.pop()).index >= first_new and op not in restatement.places:
                restatement.places[op] = tensor.op.index
                pending += [*(x.op for x in op.inputs), *op.control_inputs]
    return restatement


def _slopes_in(losses: Sequence[Tensor], wanted: Collection[Tensor]) -> dict[Tensor, _Slope]:
    """In order of creation."""
    results = {
        result: _Slope(call.ys[0], x, range(width))
        for call in gradient_calls(losses[0].graph)
        if call.is_plain and len(call.ys) == 1
        for x, result in zip(call.xs, call.results, strict=True)
        if isinstance(result, Tensor) and result.op.derivative_order and (width := _width(x))
    }
    slopes: dict[Tensor, _Slope] = {}
    pending, seen = [loss for loss in losses if results and loss in wanted], set()
    while pending:
        if (tensor := pending.pop()) in seen:
            continue
        seen.add(tensor)
        whole, columns = (_is_ordinary(tensor.op) and columns_taken(tensor)) or (tensor, None)
        if tensor in results:
            slopes[tensor] = results[tensor]
        elif whole in results and columns:
            slopes[tensor] = results[whole]._replace(columns=columns)
        # A slope does not need the value that was differentiated, which may therefore be missing from `wanted`.
        is_beneath = tensor in slopes or tensor not in wanted
        pending += [source for source in _sources(tensor, slopes) if is_beneath or source in wanted]
    return {tensor: slopes[tensor] for tensor in sorted(slopes, key=lambda x: (x.op.index, x.value_index))}


def _width(x: Tensor) -> int:
    """Of a batch of points with few coordinates, and otherwise 0."""
    match x.spec.shape:
        case (_,):
            return 1
        case (_, int(width)) if width <= MOST_COLUMNS:
            return width
    return 0


def _is_ordinary(op: Operation) -> bool:
    is_real = all(y.dtype in (dtypes.float32, dtypes.float64) for y in op.outputs)
    return is_real and not (op.derivative_order or op.control_inputs or op.block or has_users_gradient(op))


def _sources(tensor: Tensor, slopes: dict[Tensor, _Slope]) -> list[Tensor]:
    """What it is a function of. A slope is seen through to what was differentiated."""
    if tensor in slopes:
        return [slopes[tensor].y]
    return [tensor.op.inputs[place] for place in differentiated_places(tensor.op)]


def _path(slope: _Slope, slopes: dict[Tensor, _Slope], earlier: dict[Tensor, _Path]) -> _Path:
    y, x, _ = slope
    beneath: dict[Tensor, list[Tensor]] = {}
    pending = [y]
    while pending:
        if (tensor := pending.pop()) not in beneath and tensor.op.index > x.op.index:
            beneath[tensor] = _sources(tensor, slopes)
            pending += beneath[tensor]

    moving, aligned, products, inner = {x}, {x}, set(), []
    is_row_wise = x.dtype.is_floating and x not in slopes and not x.op.derivative_order
    for tensor in sorted(beneath, key=lambda tensor: tensor.op.index):
        if not (batches := [source for source in beneath[tensor] if source in moving]):
            continue
        moving.add(tensor)
        op = tensor.op
        if tensor in slopes:
            # One input's single row could meet many of another's, and its slope would then be a sum over rows.
            is_row_wise &= earlier[tensor].is_row_wise and not aligned.isdisjoint(earlier[tensor].aligned)
            aligned.add(tensor)
            inner.append(tensor)
        elif not (_is_ordinary(op) and keeps_rows(op, batches)):
            is_row_wise = False
        elif not aligned.isdisjoint(batches) and not may_repeat_rows(op, aligned):
            aligned.add(tensor)
        if op.type == "MatMul" and tensor not in slopes:
            products.add(op)
    return _Path(products, inner, aligned, is_row_wise and y in moving)


def _worth_restating(slopes: dict[Tensor, _Slope], paths: dict[Tensor, _Path]) -> list[Tensor]:
    """Those whose products would take under three forward sweeps, the value's included, for two reverse ones.

    The two modes take about the same time there, since reverse mode's own gradient needs forward sweeps as well.
    """
    forward: dict[Tensor, set[Sweep]] = {}
    reverse: set[tuple[Operation, Hashable]] = set()
    barred: set[Operation] = set()
    for tensor, (y, x, columns) in slopes.items():
        products, inner, _, is_row_wise = paths[tensor]
        lower: set[Sweep] = {(op, ()) for op in products}
        lower.update(sweep for other in inner for sweep in forward[other] if sweep[0] in products)
        if not is_row_wise or any(len(directions) == HIGHEST_ORDER for _, directions in lower):
            barred |= products
            lower.clear()
        forward[tensor] = lower | {(op, (*directions, (x, k))) for op, directions in lower for k in columns}
        reverse.update((op, columns_taken(y) or y) for op in products)
    reverse_counts = Counter(op for op, _ in reverse)
    forward_counts = Counter(op for op, _ in set().union(*forward.values()))
    return [
        tensor
        for tensor, path in paths.items()
        if barred.isdisjoint(path.products)
        and sum(3 * reverse_counts[op] - 2 * forward_counts[op] for op in path.products) > 0
    ]


def _restated(tensor: Tensor, slope: _Slope, along: dict[Direction, Series], restatement: Restatement) -> Tensor:
    y, x, columns = slope
    rank = len(y.shape)
    model = reshape(x, [-1, _width(x)])[:, :1]
    pieces = []
    for k in columns:
        if (x, k) not in along:
            unit = np.eye(_width(x))[k]
            along[x, k] = Series(x, tangent_for(x, unit), restatement.equals)
        rate = along[x, k].derivative(y, 1)
        if rate is None:
            pieces.append(zeros_like(model))
            continue
        total = reduce_sum(broadcast_like(rate, y), list(range(1, rank)))
        # If `x` has one row that was repeated, its gradient is the sum over the rows.
        pieces.append(sum_like(reshape(total, [-1, 1]), model))
    equal = identity(reshape(concat(pieces, 1), [-1, *tensor.shape.as_list()[1:]]))
    equal.set_shape(tensor.shape)
    return equal
