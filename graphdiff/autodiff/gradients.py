"""`gradients`: one backward sweep over the ops between `xs` and `ys`."""

import enum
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
    TensorLike,
    apply_op,
    convert_to_tensor,
    dtypes,
    format_dims,
    get_gradient_function,
    graph_of,
    merge_dims,
)
from graphdiff.graph.blocks import Block
from graphdiff.graph.collector import collector_paused
from graphdiff.graph.errors import describe_failure
from graphdiff.graph.nest import as_list
from graphdiff.graph.restatement import Restatement
from graphdiff.ops.arrays.broadcasting import broadcast_like
from graphdiff.ops.arrays.fills import ones_like, zeros_like
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.demand import needs_gradient, wanting
from graphdiff.ops.math.arithmetic import add_n
from graphdiff.ops.math.casts import cast

Gradient = Tensor | IndexedSlices

_TAKE_SLICES = frozenset({"Identity", "IdentityN", "ReadVariableOp", "AddN", "Cast"})
"""The gradient functions that pass an `IndexedSlices` on. All others are given dense tensors."""
_FIRST_TAYLOR_ORDER = 4
"""Below this, nested sweeps cost no more than Taylor mode once the compiler has merged them."""


class UnconnectedGradients(enum.Enum):
    """What `gradients` gives for an `x` on which no `y` depends."""

    NONE = "none"
    ZERO = "zero"


class AggregationMethod:
    """TensorFlow's ways to add up gradients. Here they are all the same: the compiler fuses the sum."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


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


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str | None = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: UnconnectedGradients | str = UnconnectedGradients.NONE,
) -> list[Any]:
    """For each of `xs`, the derivative of the sum of all `ys`, as new ops that can be differentiated again.

    `grad_ys` weights each of `ys`, by ones if not given. `stop_gradients` are treated as constants. An `x` on which no
    `y` depends gets `None`, or zeros with `unconnected_gradients="zero"`. A complex `x` gets the conjugate derivative.

    `colocate_gradients_with_ops`, `gate_gradients` and `aggregation_method` only tune TensorFlow, and change nothing.
    """
    zero_if_unconnected = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    if aggregation_method not in (None, *range(3)):
        raise ValueError(f"aggregation_method must be one of tf.AggregationMethod, not {aggregation_method!r}")
    ys, xs = as_list(ys), as_list(xs)
    weights = [None] * len(ys) if grad_ys is None else as_list(grad_ys)
    if len(weights) != len(ys):
        raise ValueError(f"there are {len(weights)} grad_ys for {len(ys)} ys")
    graph = graph_of([*ys, *xs])
    with collector_paused(), graph.as_default(), graph.name_scope(name or "gradients"):
        targets, sources = [convert_to_tensor(y) for y in ys], [source_of(x, graph) for x in xs]
        stops = {source_of(x, graph) for x in as_list(() if stop_gradients is None else stop_gradients)}
        if graph.builder.scopes.block is not None:
            # In the gradient of a block, new ops have taken stand-ins for that block's tensors.
            homes = {y.op.block for y in targets}
            sources = [x if x.op.block in homes else _stand_in(x, graph.builder.scopes.block) for x in sources]
        sweep = _Sweep(graph, [graph.as_graph_element(y) for y in targets], sources, stops)
        is_free = not stops and not graph.builder.scopes.change_gradients
        is_plain = is_free and all(weight is None for weight in weights)
        with graph.builder.differentiating(None, sweep.order):
            if is_free and (restatement := sweep.restate_slopes(targets, sources)):
                sweep = _Sweep(graph, targets, sources, stops, restatement=restatement)
            seeds = [sweep.seed(y, weight) for y, weight in zip(targets, weights, strict=True)]
            differentiated = [] if is_plain and sweep.run_in_taylor_mode(targets, sources) else sweep.run()
            results = [sweep.total(x) for x in sources]
            if zero_if_unconnected:
                results = [zeros_like(x) if grad is None else grad for x, grad in zip(xs, results, strict=True)]
    call = GradientCall(targets, sources, seeds, results, differentiated, sweep.order, is_plain)
    graph.add_to_collection(GradientCall, call)
    return list(results)


def backpropagate(
    block: Block | None, seeds: Sequence[tuple[Tensor, Tensor]], xs: list[Tensor]
) -> dict[Tensor, Gradient]:
    """What reaches `xs` from pairs of a tensor and a seed, through the ops of `block` if given. It leaves no record."""
    sweep = _Sweep(graph_of(xs), [y for y, _ in seeds], xs, set(), block)
    for y, seed in seeds:
        if y in sweep.wanted:
            sweep.send(seed, y)
    sweep.run()
    return {x: total for x in xs if (total := sweep.total(x)) is not None}


def _stand_in(x: Tensor, block: Block) -> Tensor:
    """What ops in `block` take for `x`, if `block` or one around it is the gradient of the block of `x`."""
    outer: Block | None = block
    while outer is not None and (outer.forward is None or outer.forward is not x.op.block):
        outer = outer.parent
    return x if outer is None else outer.recall(x)


def source_of(x: Any, graph: Graph) -> Tensor:
    """The tensor that collects the gradient for `x`. For a variable, all of its reads lead there."""
    if not isinstance(x, TensorLike):
        raise TypeError(f"gradients are taken with respect to tensors and variables, not {x!r}")
    return graph.as_graph_element(x)


class _Sweep:
    """The gradients that have reached each tensor so far."""

    def __init__(
        self,
        graph: Graph,
        ys: list[Tensor],
        xs: list[Tensor],
        stops: set[Tensor],
        within: Block | None = None,
        restatement: Restatement | None = None,
    ) -> None:
        self.graph, self.stops = graph, stops
        equals = restatement.equals if restatement else {}
        ops = ancestors([*ys, *equals.values()], xs, {*stops, *equals}, within)
        if restatement:
            ops.sort(key=restatement.position)
        self.path, self.wanted = between(ops, [*xs, *equals], stops)
        self.order = 1 + max((op.derivative_order for op in self.path), default=0)
        if within is not None:
            self.order = graph.builder.scopes.derivative[1]
        self.twins: dict[Tensor, Tensor] = {}
        if self.order > 1:
            # What a call returned may be fed, so it stays apart from its twins.
            returned = {grad for call in gradient_calls(graph) for grad in call.results if isinstance(grad, Tensor)}
            self.twins = Twins({*xs, *stops, *returned, *equals.values()})
            self.twins.add(ops)
        self.twins.update(equals)
        self.arrived: defaultdict[Tensor, list[Gradient]] = defaultdict(list)

    def seed(self, y: Tensor, weight: Any) -> Gradient | None:
        if weight is None and y.dtype.is_complex:
            raise TypeError(f"'{y.name}' is complex, so its gradient needs grad_ys")
        if y not in self.wanted:
            return None
        seed = ones_like(y, name="grad_ys") if weight is None else _weight_for(y, weight)
        self.send(seed, y)
        return seed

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

    def run_in_taylor_mode(self, ys: list[Tensor], xs: list[Tensor]) -> bool:
        """Do the work of `run` more cheaply, if that is possible."""
        if self.order < _FIRST_TAYLOR_ORDER or len(ys) != 1 or len(xs) != 1 or not self.arrived:
            return False
        from graphdiff.autodiff.switch import in_taylor_mode  # It imports this module.

        if (gradient := in_taylor_mode(ys[0], xs[0], _FIRST_TAYLOR_ORDER)) is not None:
            self.arrived[xs[0]] = [gradient]
        return gradient is not None

    def restate_slopes(self, ys: list[Tensor], xs: list[Tensor]) -> Restatement | None:
        """If `xs` are weights and `ys` use derivatives of a network, cheaper forms of those derivatives."""
        if self.order == 1 or any(x.op.type != "VariableV2" for x in xs):
            return None
        from graphdiff.autodiff.systems import in_forward_mode  # It imports this module.

        if not (restatement := in_forward_mode(ys, self.wanted)).equals:
            return None
        self.graph.builder.restatements.append(restatement)
        return restatement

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


def _weight_for(y: Tensor, weight: Any) -> Gradient:
    if not isinstance(weight, TensorLike):
        weight = convert_to_tensor(weight, y.dtype)
    if weight.dtype is not y.dtype:
        raise TypeError(f"'{y.name}' is {y.dtype.name}, but its grad_ys is {weight.dtype.name}")
    if isinstance(weight, IndexedSlices):
        return weight
    seed = identity(weight, "grad_ys")
    # Arithmetic on the list that `gradients` gives adds a first axis of one, which programs pass back in.
    if seed.spec.shape and y.spec.rank == len(seed.spec.shape) - 1 and seed.spec.shape[0] == 1:
        seed = seed[0]
    return broadcast_like(seed, y)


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
