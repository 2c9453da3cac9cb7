"""Finds the derivatives with respect to a batch of points that a loss uses, and what each passes through."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from graphdiff.autodiff.paths import has_users_gradient
from graphdiff.autodiff.series import differentiated_places
from graphdiff.autodiff.sweep import gradient_calls
from graphdiff.autodiff.systems.rows import columns_taken, keeps_rows, may_repeat_rows
from graphdiff.graph import Operation, Tensor, dtypes

MOST_COLUMNS = 8


class Slope(NamedTuple):
    """Some columns of `gradients(y, x)`."""

    y: Tensor
    x: Tensor
    columns: range


class Path(NamedTuple):
    """What lies between a slope's `x` and its `y`, and beneath the earlier slopes that are among that."""

    products: set[Tensor]
    slopes: list[Tensor]
    moving: set[Tensor]
    """The tensors that depend on `x`."""
    aligned: set[Tensor]
    """The tensors that are sure to have as many rows as `x`."""
    is_row_wise: bool


def slopes_in(losses: Sequence[Tensor], wanted: Collection[Tensor]) -> dict[Tensor, Slope]:
    """In order of creation. `wanted` are the tensors that depend on the weights.

    There are none if the losses use another gradient, whose reverse sweeps would remain, or a gradient function of the
    user's, which would be called twice.
    """
    results = {
        result: Slope(call.ys[0], x, range(width))
        for call in gradient_calls(losses[0].graph)
        if call.is_plain and len(call.ys) == 1
        for x, result in zip(call.xs, call.results, strict=True)
        if isinstance(result, Tensor) and result.op.derivative_order and (width := width_of(x))
    }
    slopes: dict[Tensor, Slope] = {}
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
        elif tensor.op.derivative_order or _holds_users_gradient(tensor.op):
            return {}
        # A slope does not need the value that was differentiated, which may therefore be missing from `wanted`.
        is_beneath = tensor in slopes or tensor not in wanted
        pending += [source for source in _sources(tensor, slopes) if is_beneath or source in wanted]
    return {tensor: slopes[tensor] for tensor in sorted(slopes, key=lambda x: (x.op.index, x.value_index))}


def width_of(x: Tensor) -> int:
    """Of a batch of points with few coordinates, and otherwise 0."""
    match x.spec.shape:
        case (_,):
            return 1
        case (_, int(width)) if width <= MOST_COLUMNS:
            return width
    return 0


def _holds_users_gradient(op: Operation) -> bool:
    return has_users_gradient(op) or any(_holds_users_gradient(inner) for block in op.blocks for inner in block.ops)


def _is_ordinary(op: Operation) -> bool:
    is_real = all(y.dtype in (dtypes.float32, dtypes.float64) for y in op.outputs)
    return is_real and not (op.derivative_order or op.control_inputs or op.block or has_users_gradient(op))


def _sources(tensor: Tensor, slopes: dict[Tensor, Slope]) -> list[Tensor]:
    """What it is a function of. A slope is seen through to what was differentiated."""
    if tensor in slopes:
        return [slopes[tensor].y]
    return [tensor.op.inputs[place] for place in differentiated_places(tensor.op)]


def path_of(slope: Slope, slopes: dict[Tensor, Slope], earlier: dict[Tensor, Path]) -> Path:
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
            products.add(tensor)
    return Path(products, inner, moving - {x}, aligned, is_row_wise and y in moving)
