"""`gradients`: its arguments, and the choice of a mode."""

import enum
from typing import Any

from graphdiff.autodiff.sweep import Gradient, GradientCall, Sweep
from graphdiff.graph import (
    Graph,
    IndexedSlices,
    Tensor,
    TensorLike,
    convert_to_tensor,
    graph_of,
)
from graphdiff.graph.blocks import Block
from graphdiff.graph.collector import collector_paused
from graphdiff.graph.nest import as_list
from graphdiff.ops.arrays.broadcasting import broadcast_like
from graphdiff.ops.arrays.fills import ones_like, zeros_like
from graphdiff.ops.arrays.identity import identity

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
        sweep = Sweep(graph, [graph.as_graph_element(y) for y in targets], sources, stops)
        with graph.builder.differentiating(None, sweep.order):
            is_free = not stops and not graph.builder.scopes.change_gradients
            is_plain = is_free and all(weight is None for weight in weights)
            seeds = [_seed(sweep, y, weight) for y, weight in zip(targets, weights, strict=True)]
            differentiated = [] if is_plain and _run_in_taylor_mode(sweep, targets, sources) else sweep.run()
            results = [sweep.total(x) for x in sources]
            if is_free and sweep.order > 1 and all(x.op.type == "VariableV2" for x in sources):
                from graphdiff.autodiff.systems.restating import offer_forward_mode  # It imports this module.

                results = offer_forward_mode(sweep, list(zip(targets, seeds, strict=True)), sources, results)
            if zero_if_unconnected:
                results = [zeros_like(x) if grad is None else grad for x, grad in zip(xs, results, strict=True)]
    call = GradientCall(targets, sources, seeds, results, differentiated, sweep.order, is_plain)
    graph.add_to_collection(GradientCall, call)
    return list(results)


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


def _seed(sweep: Sweep, y: Tensor, weight: Any) -> Gradient | None:
    if weight is None and y.dtype.is_complex:
        raise TypeError(f"'{y.name}' is complex, so its gradient needs grad_ys")
    if y not in sweep.wanted:
        return None
    seed = ones_like(y, name="grad_ys") if weight is None else _weight_for(y, weight)
    sweep.send(seed, y)
    return seed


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


def _run_in_taylor_mode(sweep: Sweep, ys: list[Tensor], xs: list[Tensor]) -> bool:
    """Do the sweep's work more cheaply, if that is possible."""
    if sweep.order < _FIRST_TAYLOR_ORDER or len(ys) != 1 or len(xs) != 1 or not sweep.arrived:
        return False
    from graphdiff.autodiff.switch import in_taylor_mode  # It imports this module.

    if (gradient := in_taylor_mode(ys[0], xs[0], _FIRST_TAYLOR_ORDER)) is not None:
        sweep.arrived[xs[0]] = [gradient]
    return gradient is not None
