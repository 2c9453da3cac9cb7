"""Whole Jacobians: one sweep, forward or reverse, on a batch of unit vectors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from graphdiff.autodiff.forward import differentiable, jvp
from graphdiff.autodiff.gradients import gradients, source_of
from graphdiff.autodiff.paths import ancestors, between, has_users_gradient
from graphdiff.autodiff.vectorizing.mapping import Batch, batch_sum
from graphdiff.graph import Tensor, constant, convert_to_tensor, format_dims, is_known, name_scope
from graphdiff.graph.nest import as_list
from graphdiff.ops.arrays.fills import arange
from graphdiff.ops.arrays.indicators import one_hot
from graphdiff.ops.arrays.joining import concat, stack
from graphdiff.ops.arrays.shapes import reshape, shape_of
from graphdiff.ops.arrays.transposing import transpose
from graphdiff.ops.math.arithmetic import add_n
from graphdiff.ops.math.reductions import reduce_prod

_MOST_UNROLLED = 32
"""Up to this many axes of a row get ops of their own. That keeps a network in one row region, at twice the speed."""


def jacobian(y: Any, x: Any, name: str | None = "jacobian") -> Tensor:
    """The derivative of each element of `y` with respect to each element of `x`, in the shape `y.shape + x.shape`.

    It costs one batched sweep: forward if `x` has fewer elements, and otherwise reverse.
    """
    with name_scope(name, "jacobian", [y, x]):
        return _jacobian(differentiable(convert_to_tensor(y)), x, 0)


def batch_jacobian(y: Any, x: Any, name: str | None = "batch_jacobian") -> Tensor:
    """The Jacobian of each row of `y` with respect to that row of `x`, in the shape `y.shape + x.shape[1:]`.

    No row of `y` may depend on another row of `x`.
    """
    with name_scope(name, "batch_jacobian", [y, x]):
        y = differentiable(convert_to_tensor(y))
        require_same_rows(y, differentiable(x))
        return _jacobian(y, x, 1)


def hessians(
    ys: Any,
    xs: Any,
    name: str | None = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
) -> list[Tensor]:
    """For each of `xs`, the second derivatives of the sum of `ys`, in the shape `x.shape + x.shape`.

    Raises `ValueError` for an `x` on which no `y` depends.
    """
    xs = as_list(xs)
    with name_scope(name, "hessians", xs):
        slopes = gradients(ys, xs, aggregation_method=aggregation_method)
        for x, slope in zip(xs, slopes, strict=True):
            if slope is None:
                raise ValueError(f"ys do not depend on '{x.name}'")
        return [_jacobian(convert_to_tensor(slope), x, 0) for x, slope in zip(xs, slopes, strict=True)]


def require_same_rows(y: Tensor, x: Tensor) -> None:
    """Raises `ValueError` if the static shapes show that the two have no first axis in common."""
    counts = {dims[0] for dims in (y.spec.shape, x.spec.shape) if dims} - {None}
    if () in (y.spec.shape, x.spec.shape) or len(counts) > 1:
        shapes = f"{format_dims(y.spec.shape)} and {format_dims(x.spec.shape)}"
        raise ValueError(f"'{y.name}' and '{x.name}' must have the same rows, but their shapes are {shapes}")


def _row_dims(x: Tensor, batch_rank: int) -> Any:
    return None if x.spec.shape is None else x.spec.shape[batch_rank:]


def along_each_axis(
    sweep: Callable[[Tensor], Sequence[Tensor]], model: Tensor, batch_rank: int, summed: bool = False
) -> list[Tensor]:
    """Each result of `sweep`, stacked or summed over the unit vectors in the shape of `model`, less its batch axes."""
    known = _row_dims(model, batch_rank)
    if batch_rank and is_known(known) and 0 < (size := math.prod(known)) <= _MOST_UNROLLED:
        sweeps = [sweep(constant(unit, model.dtype)) for unit in np.eye(size).reshape(size, *known)]
        return [add_n(results) if summed else stack(results) for results in zip(*sweeps, strict=True)]
    dims = shape_of(model)[batch_rank:]
    count = reduce_prod(dims)
    units = reshape(one_hot(arange(count), count, dtype=model.dtype), concat([[count], dims], 0))
    units.set_shape(None if known is None else (None, *known))
    batch = Batch(units)
    with batch.for_one_example():
        results = sweep(batch.row(units))
    return [batch_sum(x) if summed else x for x in batch.finish(results)]


def _jacobian(y: Tensor, x: Any, batch_rank: int) -> Tensor:
    value = differentiable(x)
    y_dims, x_dims = shape_of(y), shape_of(value)[batch_rank:]
    rows, outputs, inputs = reduce_prod(y_dims[:batch_rank]), reduce_prod(y_dims[batch_rank:]), reduce_prod(x_dims)
    if _prefers_forward(y, source_of(x, y.graph), batch_rank):
        (columns,) = along_each_axis(lambda unit: jvp([y], [x], [unit]), value, batch_rank)
        matrices = transpose(reshape(columns, [inputs, rows, outputs]), [1, 2, 0])
    else:
        (slopes,) = along_each_axis(lambda unit: _pulled_back(y, x, unit), y, batch_rank)
        matrices = transpose(reshape(slopes, [outputs, rows, inputs]), [1, 0, 2])
    result = reshape(matrices, concat([y_dims, x_dims], 0))
    if y.spec.shape is not None and value.spec.shape is not None:
        result.set_shape(y.spec.shape + value.spec.shape[batch_rank:])
    return result


def _pulled_back(y: Tensor, x: Any, weights: Tensor) -> list[Tensor]:
    return [convert_to_tensor(gradients(y, x, weights, unconnected_gradients="zero")[0])]


def _prefers_forward(y: Tensor, x: Tensor, batch_rank: int) -> bool:
    """The two modes differ for complex values and may for a gradient of the user's, so `gradients` decides those."""
    if y.dtype.is_complex or x.dtype.is_complex or _size(x, batch_rank) >= _size(y, batch_rank):
        return False
    path, _ = between(ancestors([y], [x], ()), [x], ())
    inner = list(path)
    for op in inner:
        inner += (member for block in op.blocks for member in block.ops)
    return not any(map(has_users_gradient, inner))


def _size(x: Tensor, batch_rank: int) -> tuple[float, int]:
    """An unknown extent is most likely a batch, and larger than any known one."""
    dims = _row_dims(x, batch_rank)
    if dims is None:
        return math.inf, 0
    return dims.count(None), math.prod(n for n in dims if n is not None)
