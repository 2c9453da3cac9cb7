"""Forward mode. A gradient is linear in its seed, so its own gradient with respect to that seed is the tangent."""

from collections.abc import Sequence
from typing import Any

from graphdiff.autodiff.gradients import gradients, source_of
from graphdiff.autodiff.paths import can_have_gradient, read_inputs
from graphdiff.autodiff.sweep import backpropagate, input_gradients
from graphdiff.graph import (
    GRADIENTS,
    Operation,
    Tensor,
    TensorLike,
    convert_to_tensor,
    format_dims,
    graph_of,
    name_scope,
)
from graphdiff.graph.errors import describe_failure
from graphdiff.graph.nest import as_list
from graphdiff.ops.arrays.broadcasting import broadcast_like
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.demand import wanting


def jvp(ys: Any, xs: Any, tangents: Any, name: str | None = "jvp", stop_gradients: Any = None) -> list[Any]:
    """For each of `ys`, its rate of change as each of `xs` moves along its tangent: the Jacobian times a vector.

    A tangent is broadcast to the shape of its `x`, and `None` is zero. A `y` that depends on no `x` gets zeros, or
    `None` if it is not floating or complex. `stop_gradients` are treated as constants.
    """
    ys, xs, tangents = as_list(ys), as_list(xs), _one_for_each(xs, tangents)
    with name_scope(name, "jvp", [*ys, *xs]):
        ys = [convert_to_tensor(y) for y in ys]
        moving = [(x, tangent_for(x, v)) for x, v in zip(xs, tangents, strict=True) if v is not None]
        seeds = {y: zeros_like(y) for y in ys if can_have_gradient(y)}
        grads = gradients(list(seeds), [x for x, _ in moving], list(seeds.values()), stop_gradients=stop_gradients)
        pairs = [(convert_to_tensor(grad), v) for grad, (_, v) in zip(grads, moving, strict=True) if grad is not None]
        _require_transposable(list(seeds.values()))
        rates = gradients([grad for grad, _ in pairs], list(seeds.values()), [v for _, v in pairs])
        found = {y: _dense(rate, y) for y, rate in zip(seeds, rates, strict=True)}
        return [found.get(y) for y in ys]


def hvp(y: Any, xs: Any, vs: Any, name: str | None = "hvp") -> list[Tensor]:
    """The Hessian of the sum of `y` with respect to all of `xs`, times the vector `vs`, in one part for each `x`."""
    xs, vs = as_list(xs), _one_for_each(xs, vs)
    with name_scope(name, "hvp", [*as_list(y), *xs]):
        vs = [None if v is None else tangent_for(x, v) for x, v in zip(xs, vs, strict=True)]
        # A Hessian is symmetric, so a second reverse sweep serves as well as a forward one.
        pairs = [(grad, v) for grad, v in zip(gradients(y, xs), vs, strict=True) if grad is not None and v is not None]
        products = gradients([grad for grad, _ in pairs], xs, [v for _, v in pairs])
        return [_dense(product, x) for product, x in zip(products, xs, strict=True)]


def _one_for_each(xs: Any, tangents: Any) -> list[Any]:
    """For a bare `x`, a list of numbers is one tangent."""
    if not isinstance(xs, list | tuple):
        is_wrapped = isinstance(tangents, list | tuple) and len(tangents) == 1 and hasattr(tangents[0], "shape")
        return list(tangents) if is_wrapped else [tangents]
    if len(as_list(tangents)) != len(xs):
        raise ValueError(f"there are {len(as_list(tangents))} tangents for {len(xs)} xs")
    return as_list(tangents)


def _dense(gradient: Any, x: Any) -> Tensor:
    return zeros_like(x) if gradient is None else convert_to_tensor(gradient)


def differentiable(x: Any) -> Tensor:
    """The value of `x`, with respect to which a derivative is to be taken."""
    if not can_have_gradient(source_of(x, graph_of([x]))):
        raise TypeError(f"'{x.name}' is {x.dtype.name}, but derivatives need floating or complex values")
    return convert_to_tensor(x)


def tangent_for(x: Any, tangent: Any) -> Tensor:
    """`tangent` in the dtype and the shape of `x`."""
    value = differentiable(x)
    tangent = convert_to_tensor(tangent, None if isinstance(tangent, TensorLike) else value.dtype)
    if tangent.dtype is not value.dtype:
        raise TypeError(f"'{x.name}' is {value.dtype.name}, but its tangent is {tangent.dtype.name}")
    try:
        return broadcast_like(tangent, value)
    except ValueError:
        shapes = f"{format_dims(value.spec.shape)}, but its tangent has shape {format_dims(tangent.spec.shape)}"
        raise ValueError(f"'{x.name}' has shape {shapes}") from None


def output_tangents(op: Operation, tangents: Sequence[Tensor | None]) -> list[Tensor | None]:
    """One op's step in forward mode, where `None` is zero."""
    seeds = {y: zeros_like(y) for y in op.outputs if can_have_gradient(y)}
    with wanting({x for x, v in zip(op.inputs, tangents, strict=True) if v is not None}):
        grads = input_gradients(op, [seeds.get(y) for y in op.outputs])
    pairs = [(convert_to_tensor(g), v) for g, v in zip(grads, tangents, strict=True) if g is not None and v is not None]
    _require_transposable(list(seeds.values()))
    found = backpropagate(None, pairs, list(seeds.values()))
    return [convert_to_tensor(found[seeds[y]]) if seeds.get(y) in found else None for y in op.outputs]


def _require_transposable(seeds: list[Tensor]) -> None:
    """A seed that goes into an op with no gradient would otherwise give a tangent of zero, without a word."""
    reached, pending = set(seeds), list(seeds)
    while pending:
        x = pending.pop()
        for op in x.consumers():
            if x not in read_inputs(op):
                continue
            results = set(filter(can_have_gradient, op.outputs))
            if results and GRADIENTS.get(op.gradient_type) is None and op.forward_op is not None:
                reason = f"forward mode has to transpose its gradient function, which uses {op.type}"
                raise LookupError(describe_failure(op.forward_op, f"{reason}, an op with no gradient"))
            pending += results - reached
            reached |= results
