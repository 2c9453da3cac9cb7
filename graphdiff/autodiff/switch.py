"""Answers a deeply nested `gradients` call in Taylor mode.

Suppose that `g = gradients(u, x)`, and that each later call differentiates the same selection from the result before
it, such as column 0. Each selection's sum is an inner product with one fixed vector `v`. Derivatives commute, so call
`k` gives the derivative of order `k - 1` of `g` along `v`, in every column, whether or not rows are independent.

That holds only if `g` is the true gradient of a smooth function, so anything else keeps the ordinary sweep. The two
agree up to rounding, and up to where NaN appears beside an infinite derivative.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

from graphdiff.autodiff.paths import ancestors, can_have_gradient, has_users_gradient, read_inputs
from graphdiff.autodiff.series import Series
from graphdiff.autodiff.sweep import GradientCall, backpropagate, gradient_calls
from graphdiff.graph import GRADIENTS, Tensor, convert_to_tensor
from graphdiff.ops.arrays.fills import ones_like
from graphdiff.ops.arrays.identity import identity

_SELECTIONS = {"StridedSlice", "Slice", "Split", "SplitV", "Unpack", "Sum"}
_SELECTIONS |= {"Identity", "Reshape", "Squeeze", "ExpandDims"}
_SMOOTH = {
    *_SELECTIONS,
    *("ConcatV2", "Pack", "Transpose", "Tile", "BroadcastTo", "Cast", "Mean", "MatMul", "BatchMatMulV2", "Einsum"),
    *("BiasAdd", "AddN", "AddV2", "Sub", "Neg", "Mul", "RealDiv", "Square", "SquaredDifference", "Pow", "Reciprocal"),
    *("Sqrt", "Rsqrt", "Exp", "Expm1", "Log", "Log1p", "Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Atan"),
    *("Sigmoid", "Softplus", "Erf"),
}


class _Link(NamedTuple):
    """`selected` was taken from `gradient`, a result of `call`, in the way that `signature` stands for."""

    selected: Tensor
    signature: Hashable
    gradient: Tensor
    call: GradientCall


def in_taylor_mode(y: Tensor, x: Tensor, lowest_order: int) -> Tensor | None:
    """The gradient of `y`, if it is of `lowest_order` or more along one direction, and is not identically zero."""
    chain = _chain(y, x)
    if len(chain) + 1 < lowest_order or not _is_true_derivative(chain, x):
        return None
    first = chain[-1]
    # Later orders build on the terms of earlier ones.
    key = Series, first.gradient, first.signature
    if not (known := x.graph.get_collection_ref(key)):
        found = backpropagate(None, [(first.selected, ones_like(first.selected))], [first.gradient])
        known.append(Series(x, convert_to_tensor(found[first.gradient])))
    term = known[0].derivative(first.gradient, len(chain))
    if term is None:
        return None
    result = identity(term)
    result.set_shape(x.shape)
    return result


def _chain(y: Tensor, x: Tensor) -> list[_Link]:
    """The equal selections from gradients with respect to `x` that lead to `y`, latest first."""
    calls = {
        result: call
        for call in gradient_calls(x.graph)
        for source, result in zip(call.xs, call.results, strict=True)
        if call.is_plain and source is x and isinstance(result, Tensor)
    }
    chain: list[_Link] = []
    ys: Sequence[Tensor] = [y]
    while len(ys) == 1 and (link := _link(ys[0], calls)) and link.signature == (chain or [link])[0].signature:
        chain.append(link)
        ys = link.call.ys
    return chain


def _link(selected: Tensor, calls: dict[Tensor, GradientCall]) -> _Link | None:
    tensor, steps = selected, []
    while tensor not in calls:
        op = tensor.op
        if op.type not in _SELECTIONS:
            return None
        (source,) = filter(can_have_gradient, op.inputs)
        indices: list[Any] = [index.spec.value for index in op.inputs if index is not source]
        if any(index is None for index in indices):
            return None
        steps.append((op.type, repr(op.attrs), tensor.value_index, *(index.tobytes() for index in indices)))
        tensor = source
    return _Link(selected, tuple(steps), tensor, calls[tensor])


def _is_true_derivative(chain: list[_Link], x: Tensor) -> bool:
    root = chain[-1].call
    if not all(op.type in _SMOOTH and op.outputs[0].dtype.is_floating for op in root.differentiated):
        return False
    moving = {x}
    for op in ancestors([*root.ys, *(link.selected for link in chain)], [x], ()):
        if not moving.isdisjoint(read_inputs(op)):
            moving.update(results := list(filter(can_have_gradient, op.outputs)))
            if results and (op.blocks or has_users_gradient(op) or GRADIENTS.get(op.type) is None):
                return False
    return x.dtype.is_floating
