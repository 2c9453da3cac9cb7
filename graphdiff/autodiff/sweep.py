"""One backward sweep over the ops between some `xs` and `ys`, and the record of the calls that made one."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from graphdiff.autodiff.paths import ancestors, between, can_have_gradient
from graphdiff.autodiff.twins import Twins
from graphdiff.graph import (
    Graph,
    IndexedSlices,
    Operation,
    Tensor,
    apply_op,
    convert_to_tensor,
    dtypes,
    format_dims,
    get_gradient_function,
    graph_of,
    merge_dims,
)
from graphdiff.graph.blocks import Block
from graphdiff.graph.errors import describe_failure
from graphdiff.graph.nest import as_list
from graphdiff.graph.restatement import Restatement
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.demand import needs_gradient, wanting
from graphdiff.ops.math.arithmetic import add_n
from graphdiff.ops.math.casts import cast

Gradient = Tensor | IndexedSlices

_TAKE_SLICES = frozenset({"Identity", "IdentityN", "ReadVariableOp", "AddN", "Cast"})
"""The gradient functions that pass an `IndexedSlices` on. All others are given dense tensors."""


@dataclass(frozen=True)
class GradientCall:
    """The record of one `gradients` call. `differentiated` are the ops whose gradient functions it called."""

    ys: list[Tensor]
    xs: list[Tensor]
    seeds: list[Gradient | None]
    results: list[Gradient | None]
    differentiated: list[Operation]
    order: int
    is_plain: bool
    """It had no `grad_ys` and no `stop_gradients`, and was in no scope that changes gradients."""


def gradient_calls(graph: Graph) -> list[GradientCall]:
    """The record of each `gradients` call on `graph`, oldest first."""
    return graph.get_collection(GradientCall)


class Sweep:
    """The gradients that have reached each tensor so far. They go through the new forms that `restated` has."""

    def __init__(
        self,
        graph: Graph,
        ys: list[Tensor],
        xs: list[Tensor],
        stops: set[Tensor],
        within: Block | None = None,
        restated: Restatement | None = None,
    ) -> None:
        self.graph, self.stops = graph, stops
        equals, repeats = (restated.equals, restated.repeats) if restated else ({}, {})
        ops = ancestors([*ys, *equals.values(), *repeats.values()], xs, {*stops, *equals}, within)
        if restated:
            ops.sort(key=restated.position)
        self.path, self.wanted = between(ops, [*xs, *equals], stops)
        self.order = 1 + max((op.derivative_order for op in self.path), default=0)
        if within is not None:
            self.order = graph.builder.scopes.derivative[1]
        self.twins: dict[Tensor, Tensor] = {}
        if self.order > 1 or restated:
            # What a call returned may be fed, so it stays apart from its twins.
            returned = {grad for call in gradient_calls(graph) for grad in call.results if isinstance(grad, Tensor)}
            self.twins = Twins({*xs, *stops, *returned, *equals.values()})
            self.twins.update(repeats | equals)
            self.twins.add(ops)
        self.arrived: defaultdict[Tensor, list[Gradient]] = defaultdict(list)

    def send(self, grad: Gradient, tensor: Tensor) -> None:
        self.arrived[self.twins.get(tensor, tensor)].append(grad)

    def total(self, tensor: Tensor) -> Gradient | None:
        terms = self.arrived.get(tensor)
        if not terms:
            return None
        if len(terms) > 1:
            terms[:] = [add_gradients(terms)]
        return terms[0]

    def run(self) -> list[Operation]:
        """Send the gradients back to `xs`, and return the ops that they went through."""
        differentiated = []
        with wanting(self.wanted):
            for op in reversed(self.path):
                if any(y in self.arrived and y not in self.stops for y in op.outputs):
                    differentiated.append(op)
                    with self.graph.builder.differentiating(op, self.order), self.graph.name_scope(f"{op.name}_grad"):
                        self._differentiate(op)
        return differentiated

    def _differentiate(self, op: Operation) -> None:
        for x, grad in zip(op.inputs, input_gradients(op, [self._incoming(op, y) for y in op.outputs]), strict=True):
            if grad is not None:
                self.send(grad, x)

    def _incoming(self, op: Operation, y: Tensor) -> Gradient | None:
        grad = None if y in self.stops else self.total(y)
        if grad is None:
            return zeros_like(y) if can_have_gradient(y) and not op.blocks else None
        return grad if op.gradient_type in _TAKE_SLICES else convert_to_tensor(grad)


def input_gradients(op: Operation, grads: Sequence[Gradient | None]) -> list[Gradient | None]:
    """What the op's gradient function gives, checked, for each input that needs a gradient."""
    function: Any = get_gradient_function(op)
    results = as_list(function(op, *grads))
    if len(results) != len(op.inputs):
        raise ValueError(
            describe_failure(op, f"its gradient function gave {len(results)} gradients for {len(op.inputs)} inputs")
        )
    pairs = zip(op.inputs, results, strict=True)
    return [_checked(grad, x, op) if grad is not None and needs_gradient(x) else None for x, grad in pairs]


def _checked(grad: Any, x: Tensor, op: Operation) -> Gradient:
    """`grad` with the static shape of `x`. Raises `ValueError` if it cannot be a gradient for `x`."""
    if not isinstance(grad, Tensor | IndexedSlices):
        grad = convert_to_tensor(grad, preferred_dtype=x.dtype)
    if grad.dtype is not x.dtype:
        raise ValueError(describe_failure(op, f"its gradient for '{x.name}' is {grad.dtype.name}, not {x.dtype.name}"))
    if isinstance(grad, Tensor):
        try:
            grad.spec.shape = merge_dims(grad.spec.shape, x.spec.shape)
        except ValueError:
            shapes = f"{format_dims(grad.spec.shape)}, not {format_dims(x.spec.shape)}"
            raise ValueError(describe_failure(op, f"its gradient for '{x.name}' has shape {shapes}")) from None
    return grad


def add_gradients(terms: Sequence[Gradient]) -> Gradient:
    """The sum of gradients for one tensor or list. It is sparse if they all are."""
    if terms[0].dtype.depth:
        return apply_op("ListSum", terms)
    slices = [term for term in terms if isinstance(term, IndexedSlices)]
    if len(slices) < len(terms):
        return add_n(terms)
    indices = [term.indices for term in slices]
    if any(index.dtype is not indices[0].dtype for index in indices):
        indices = [cast(index, dtypes.int64) for index in indices]
    return IndexedSlices(concat([term.values for term in slices], 0), concat(indices, 0), slices[0].dense_shape)


def backpropagate(
    block: Block | None, seeds: Sequence[tuple[Tensor, Tensor]], xs: list[Tensor]
) -> dict[Tensor, Gradient]:
    """What reaches `xs` from pairs of a tensor and a seed, through the ops of `block` if given. It leaves no record."""
    sweep = Sweep(graph_of(xs), [y for y, _ in seeds], xs, set(), block)
    for y, seed in seeds:
        if y in sweep.wanted:
            sweep.send(seed, y)
    sweep.run()
    return {x: total for x in xs if (total := sweep.total(x)) is not None}
