"""High derivatives along a line, and the Laplacian."""

import operator
from collections.abc import Callable
from typing import Any

from graphdiff.autodiff.forward import differentiable, jvp, output_tangents, tangent_for
from graphdiff.autodiff.gradients import source_of
from graphdiff.autodiff.jacobians import along_each_axis, require_same_rows
from graphdiff.autodiff.paths import has_users_gradient
from graphdiff.autodiff.series import NeedsNesting, Series, differentiated_places
from graphdiff.graph import Operation, Tensor, convert_to_tensor, name_scope
from graphdiff.graph.collector import collector_paused
from graphdiff.ops.arrays.fills import ones_like, zeros_like
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.elementwise import Elementwise
from graphdiff.ops.math.arithmetic import square


def derivatives(y: Any, x: Any, order: int, direction: Any = None, name: str | None = "derivatives") -> list[Tensor]:
    """Derivatives 1 to `order` of `y`, each in its shape, as `x` moves along `direction`.

    `direction` is broadcast to the shape of `x`, and is all ones by default. With rows of `(x, t)`, `[1, 0]` gives
    `u_x`, `u_xx` and so on for every row. The cost grows with the square of the order.
    """
    if operator.index(order) < 1:
        raise ValueError(f"order must be 1 or more, not {order}")
    with collector_paused(), name_scope(name, "derivatives", [y, x]):
        y = differentiable(convert_to_tensor(y))
        direction = tangent_for(x, 1 if direction is None else direction)
        series = Series(source_of(x, y.graph), direction)
        try:
            terms = [series.derivative(y, k) for k in range(1, order + 1)]
        except NeedsNesting:
            return _nested(y, x, order, direction)
        return [zeros_like(y) if term is None else _in_shape_of(y, term) for term in terms]


def _in_shape_of(y: Tensor, term: Tensor) -> Tensor:
    result = identity(term)
    result.set_shape(y.shape)
    return result


def _nested(y: Tensor, x: Any, order: int, direction: Tensor) -> list[Tensor]:
    terms, direction = [y], identity(direction)
    for _ in range(order):
        terms += jvp(terms[-1:], [x], [direction], stop_gradients=direction)
    return terms[1:]


def laplacian(y: Any, x: Any, name: str | None = "laplacian") -> Tensor:
    """For each element of `y`, the sum of its second derivatives with respect to each element in that row of `x`.

    No row of `y` may depend on another row of `x`. With `n` elements in a row, it costs `n + 1` forward sweeps.
    """
    with collector_paused(), name_scope(name, "laplacian", [y, x]):
        y = differentiable(convert_to_tensor(y))
        require_same_rows(y, differentiable(x))
        try:
            bends = _bends(y, x)
        except NeedsNesting:
            return _summed_over_axes(lambda unit: {y: _nested(y, x, 2, unit)[1]}, x)[y]
        # The second derivative of f(z) is f'(z) z'' + f''(z) z' z'. One sweep carries the first term for all axes.
        return _in_shape_of(y, jvp([y], list(bends), list(bends.values()))[0])


def _bends(y: Tensor, x: Any) -> dict[Tensor, Tensor]:
    """What each op's own curvature adds to the Laplacian of each of its outputs."""

    def along(unit: Tensor) -> dict[Tensor, Tensor]:
        series, bends = Series(source_of(x, y.graph), unit), {}
        series.derivative(y, 1)
        for op in series.moving_ops():
            places = differentiated_places(op)
            tangents: Any = [series.derivative(z, 1) if place in places else None for place, z in enumerate(op.inputs)]
            if _is_real_function(op):
                bends[op.outputs[0]] = square(tangents[0])
                continue
            with y.graph.builder.differentiating(op, op.derivative_order + 1):
                rates = output_tangents(op, [None if v is None else series.held(v) for v in tangents])
            for output, rate in zip(op.outputs, rates, strict=True):
                if rate is not None and (bend := series.derivative(rate, 1)) is not None:
                    bends[output] = bend
        return bends

    bends = {}
    for output, total in _summed_over_axes(along, x).items():
        if not _is_real_function(op := output.op):
            bends[output] = total
        elif (curvature := Series(op.inputs[0], ones_like(output)).derivative(output, 2)) is not None:
            bends[output] = curvature * total
    return bends


def _is_real_function(op: Operation) -> bool:
    """Whether it maps each real number by itself, so that its curvature is the same along every axis."""
    is_unary = issubclass(op.definition, Elementwise) and len(op.inputs) == 1 and not has_users_gradient(op)
    return is_unary and op.inputs[0].dtype.is_floating and op.outputs[0].dtype.is_floating


def _summed_over_axes(sweep: Callable[[Tensor], dict[Tensor, Tensor]], x: Any) -> dict[Tensor, Tensor]:
    """The sum of each entry that `sweep` gives, over the unit vectors of a row of `x`."""
    keys: dict[Tensor, None] = {}

    def values(unit: Tensor) -> list[Tensor]:
        entries = sweep(tangent_for(x, unit))
        keys.update(dict.fromkeys(entries))
        return [entries[key] for key in keys]

    totals = along_each_axis(values, differentiable(x), 1, summed=True)
    return dict(zip(keys, totals, strict=True))
