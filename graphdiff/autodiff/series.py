"""Taylor mode: the derivatives of every tensor along one straight line, each built once, when first asked for.

The derivative of order `k` of an op's output is that of order `k - 1` of its tangent, which is made of ordinary ops. So
the registered gradients give every order. Only products have a rule here, Leibniz's, which keeps the cost quadratic.
"""

import math
from collections.abc import Generator, Mapping, Sequence
from typing import Any

from graphdiff.autodiff.forward import output_tangents
from graphdiff.autodiff.paths import can_have_gradient, has_users_gradient, read_places, stops_gradients
from graphdiff.autodiff.twins import Twins
from graphdiff.graph import Operation, Tensor
from graphdiff.ops.arrays.fills import ones_like
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.math.arithmetic import add_n

Term = tuple[Tensor, int]
"""A tensor and an order of derivative."""
Steps = Generator[Term, Any, Tensor | None]
"""Yields the terms that it needs, and is sent each, so that a deep graph needs no recursion."""

_CONVOLUTIONS = ["Conv2D", "Conv3D", "DepthwiseConv2dNative"]
_PRODUCTS = frozenset(
    ["Mul", "MatMul", "BatchMatMulV2", "Einsum", "EinsumGrad"]
    + [name + form for name in _CONVOLUTIONS for form in ("", "BackpropInput", "BackpropFilter")]
    + ["Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"]
)
_SCALED_INPUT = {
    **dict.fromkeys(["RealDiv", "DivNoNan", "SoftplusGrad", "SoftsignGrad", "EluGrad", "SeluGrad"], 0),
    **dict.fromkeys(["TanhGrad", "SigmoidGrad", "SqrtGrad", "RsqrtGrad", "ReciprocalGrad"], 1),
}
"""Products in disguise: one input times a function of the other."""


class NeedsNesting(Exception):
    """Control flow is in the way, and is differentiated only as a whole."""


class Series:
    """Derivatives in `t` at 0, as `x` becomes `x + t * direction`. `None` stands for zero.

    A tensor that has an entry in `equals` is differentiated in that form.
    """

    def __init__(self, x: Tensor, direction: Tensor, equals: Mapping[Tensor, Tensor] = {}) -> None:
        self._graph, self._x, self._equals = x.graph, x, equals
        self._held: set[Tensor] = set()
        self._twins = Twins(self._held)
        """Gradients build the same functions again and again. Merging them makes the recurrences close."""
        self._compared = self._graph.version
        """How many of the graph's ops `_twins` has no need to see, or has seen."""
        self._terms: dict[Term, Tensor | None] = {(x, 1): self.held(direction)}
        self._meanings: dict[Tensor, Term] = {}
        """What each of Leibniz's sums stands for."""

    def held(self, tensor: Tensor) -> Tensor:
        """The same value, as a constant here. Later calls still differentiate through it."""
        self._held.add(copy := identity(tensor))
        return copy

    def moving_ops(self) -> list[Operation]:
        """Those through which a derivative has passed so far."""
        moving = (y for (y, _), term in self._terms.items() if term is not None and y is not self._x)
        return list(dict.fromkeys(y.op for y in moving))

    def derivative(self, tensor: Tensor, order: int) -> Tensor | None:
        """Builds the term, and all that it needs."""
        stack, answer = [self._derivative(tensor, order)], None
        while stack:
            try:
                needed = stack[-1].send(answer)
            except StopIteration as done:
                stack.pop()
                answer = done.value
            else:
                stack.append(self._derivative(*needed))
                answer = None
        return answer

    def _derivative(self, y: Tensor, order: int) -> Steps:
        if order == 0:
            return y
        self._twins.add(self._graph.builder.operations[self._compared :])
        y, self._compared = self._equals.get(y, self._twins.get(y, y)), self._graph.version
        if y in self._meanings:
            base, done = self._meanings[y]
            return (yield base, done + order)
        if (y, order) not in self._terms:
            self._terms[y, order] = yield from self._build(y, order)
        return self._terms[y, order]

    def _build(self, y: Tensor, order: int) -> Steps:
        if y is self._x or y in self._held or y.op.index < self._x.op.index or not can_have_gradient(y):
            return None
        op, places = y.op, differentiated_places(y.op)
        tangents: list[Tensor | None] = [None] * len(op.inputs)
        for place in places:
            tangents[place] = yield op.inputs[place], 1
        if all(tangent is None for tangent in tangents):
            return None
        if op.blocks or any(x.dtype.depth for x in (*op.inputs, y)):
            raise NeedsNesting
        is_pair = len(places) == 2 and not has_users_gradient(op)
        if is_pair and op.type in _PRODUCTS:
            return (yield from self._leibniz(op, places, order))
        if is_pair and op.type in _SCALED_INPUT and all(tangent is not None for tangent in tangents):
            place = _SCALED_INPUT[op.type]
            with self._deriving(op, order):
                product = op.inputs[place] * _applied(op, {place: ones_like(op.inputs[1 - place])})
            return (yield product, order)
        if order > 1:
            tangent = yield y, 1
            return None if tangent is None else (yield tangent, order - 1)
        with self._deriving(op, order):
            for output, tangent in zip(op.outputs, output_tangents(op, tangents), strict=True):
                self._terms.setdefault((output, 1), tangent)
        return self._terms[y, 1]

    def _leibniz(self, op: Operation, places: Sequence[int], order: int) -> Steps:
        first, second = (op.inputs[place] for place in places)
        terms = []
        for share in range(order + 1):
            left, right = (yield first, share), (yield second, order - share)
            if left is not None and right is not None:
                with self._deriving(op, order):
                    term = _applied(op, dict(zip(places, (left, right), strict=True)))
                    terms.append(term * math.comb(order, share) if 0 < share < order else term)
        if not terms:
            return None
        with self._deriving(op, order):
            total = add_n(terms)
        self._meanings[total] = op.outputs[0], order
        return total

    def _deriving(self, op: Operation, order: int) -> Any:
        return self._graph.builder.differentiating(op.forward_op or op, op.derivative_order + order)


def differentiated_places(op: Operation) -> list[int]:
    """The inputs through which a derivative can pass."""
    if stops_gradients(op):
        return []
    places = read_places(op)[op.attrs["N"] if op.type == "CustomGradient" else 0 :]
    return [place for place in places if can_have_gradient(op.inputs[place])]


def _applied(op: Operation, changes: dict[int, Tensor]) -> Tensor:
    inputs = [changes.get(place, x) for place, x in enumerate(op.inputs)]
    return op.graph.builder.add_op(op.type, inputs, None, op.attrs).outputs[0]
