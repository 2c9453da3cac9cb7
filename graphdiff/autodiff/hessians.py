"""`hessians`."""

from typing import Any

from graphdiff.autodiff.gradients import gradients
from graphdiff.graph import Tensor, convert_to_tensor, name_scope
from graphdiff.ops.control.functional import map_fn
from graphdiff.ops.fills import arange
from graphdiff.ops.indicators import one_hot
from graphdiff.ops.joining import concat
from graphdiff.ops.shapes import reshape, shape, size


def hessians(
    ys: Any,
    xs: Any,
    name: str | None = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
) -> list[Tensor]:
    """For each of `xs`, the second derivatives of the sum of `ys`, in the shape `x.shape + x.shape`.

    A loop computes one row on each trip. Raises `ValueError` for an `x` on which no `y` depends.
    """
    xs = list(xs) if isinstance(xs, list | tuple) else [xs]
    with name_scope(name, "hessians", xs):
        slopes = gradients(ys, xs, aggregation_method=aggregation_method)
        for x, slope in zip(xs, slopes, strict=True):
            if slope is None:
                raise ValueError(f"ys do not depend on '{x.name}'")
        return [_jacobian(convert_to_tensor(slope), x) for x, slope in zip(xs, slopes, strict=True)]


def _jacobian(slope: Tensor, x: Any) -> Tensor:
    count, dims = size(slope), shape(slope)

    def row(place: Tensor) -> Tensor:
        weights = reshape(one_hot(place, count, dtype=slope.dtype), dims)
        return convert_to_tensor(gradients(slope, x, weights, unconnected_gradients="zero")[0])

    return reshape(map_fn(row, arange(count), slope.dtype), concat([dims, dims], 0))
