"""Going through native stages and host steps, among which are the conditionals and loops that the host drives."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from graphdiff.graph import Tensor
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.ops.control.elements import Elements, dense
from graphdiff.session.layers import likeness
from graphdiff.session.nodes import Fed, Node, Source, absent_shape, is_variable, tensor_of
from graphdiff.session.partition import Stage, partition, uses_lists
from graphdiff.session.placement import Place
from graphdiff.session.pruning import PrunedGraph
from graphdiff.session.steps import NativeStep, SharedPlans, run_on_host
from graphdiff.session.store import Store

StageRunner = Callable[[NativeStep, list[np.ndarray], list[np.ndarray]], list[np.ndarray]]


class Values(dict[Source, Any]):
    """What passes between steps. Constants, variables and outer values are looked up when they are asked for."""

    def __init__(self, store: Store, given: Iterable[tuple[Source, Any]], outer: "Values | None" = None) -> None:
        super().__init__(given)
        self._store, self._outer = store, outer

    def __missing__(self, source: Tensor) -> Any:
        if self._outer is not None:
            return self._outer[source]
        if is_variable(source):
            return self._store.read(source.op)
        return np.asarray(source.op.attrs["value"], order="C")

    def owned(self, source: Source) -> np.ndarray:
        """An array that the user may keep and change."""
        return self[source].copy() if isinstance(source, Fed) or source.op.type == "Const" else self[source]


class Route:
    """The steps of a plan, of a body, or of a stage that turned out not to be native. `hosted` nodes are host steps."""

    def __init__(
        self,
        graph: PrunedGraph,
        feeds: Sequence[Tensor],
        place: Place,
        store: Store,
        hosted: Iterable[Node] = (),
        in_layers: bool = False,
    ) -> None:
        self._store = store
        self._route_of = cache(partial(_inner_route, place, store))
        shared: dict[Hashable, SharedPlans] = defaultdict(dict)

        def native(stage: Stage) -> NativeStep:
            kind = likeness(stage.nodes, stage.inputs + stage.specialised, stage.outputs) if in_layers else None
            detour = cache(partial(_detour, stage, place, store))
            return NativeStep(stage, place, store, detour, None if kind is None else shared[kind])

        steps = partition(graph, feeds, frozenset(hosted), in_layers)
        self.steps = [native(step) if isinstance(step, Stage) else step for step in steps]

    def walk(
        self, values: Values, run_stage: StageRunner = NativeStep.run, steps: Iterable[NativeStep | Node] | None = None
    ) -> Values:
        """Go through the steps, or some of them, with `run_stage` for the native ones."""
        for step in self.steps if steps is None else steps:
            if isinstance(step, NativeStep):
                stage = step.stage
                inputs = [dense(values[x], tensor_of(x).dtype) for x in stage.inputs]
                results = run_stage(step, inputs, [values[x] for x in stage.specialised])
                values.update(zip(stage.outputs, results, strict=False))
            else:
                values.update(zip(step.outputs, self._run_host_step(step, values), strict=True))
        return values

    def _run_host_step(self, node: Node, values: Values) -> list[Any]:
        if node.bodies:
            return self._branch(node, values) if node.op.type == "If" else self._repeat(node, values)
        if node.op.type == "IsVariableInitialized":
            (source,) = node.inputs
            return [np.array(not is_variable(source) or self._store.is_initialized(tensor_of(source).op))]
        return run_on_host(node.op, [values[source] for source in node.inputs])

    def _call(
        self, node: Node, which: int, arguments: Sequence[Any], outer: Values, in_layers: bool = False
    ) -> list[Any]:
        body = node.bodies[which]
        values = Values(self._store, zip(body.parameters, arguments, strict=True), outer)
        self._route_of(node, which, in_layers).walk(values)
        return [None if source is None else values[source] for source in body.results]

    def _branch(self, node: Node, values: Values) -> list[Any]:
        results = self._call(node, int(not _truth(node, values[node.inputs[0]])), (), values)
        pairs = zip(results, node.outputs, strict=True)
        return [np.zeros(absent_shape(y), y.dtype.numpy) if x is None else x for x, y in pairs]

    def _repeat(self, node: Node, values: Values) -> list[Any]:
        count = len(node.bodies[0].parameters)
        limit, *carried = (values[source] for source in node.inputs[: 1 + count])
        tapes: list[dict[int, Any]] = [{} for _ in node.outputs[1 + count :]]
        trips, most, shapes_vary = 0, int(limit), _declares_varying_shapes(node)
        while True:
            go, *carried = self._call(node, 0, carried, values)
            if not _truth(node, go) or trips >= most:
                return [np.array(trips, np.int64), *carried, *map(Elements, tapes)]
            results = self._call(node, 1, [np.array(trips, np.int64), *carried], values, shapes_vary)
            shapes_vary = shapes_vary or _shapes_of(results[:count]) != _shapes_of(carried)
            carried = results[:count]
            for tape, row in zip(tapes, results[count:], strict=True):
                tape[trips] = row
            trips += 1


def _declares_varying_shapes(loop: Node) -> bool:
    """Whether an invariant is wider than the shape that enters the loop."""
    pairs = zip(loop.bodies[0].parameters, map(tensor_of, loop.inputs[1:]), strict=False)
    return any(inside.spec.shape != outside.spec.shape for inside, outside in pairs if not inside.dtype.depth)


def _shapes_of(values: Iterable[Any]) -> list[tuple[int, ...]]:
    """Lists are left out: a stage meets only their elements."""
    return [value.shape for value in values if isinstance(value, np.ndarray)]


def _truth(node: Node, predicate: np.ndarray) -> bool:
    if predicate.size != 1:
        raise InvalidArgumentError.at(node.op, f"the predicate must be a scalar, but has shape {list(predicate.shape)}")
    return bool(predicate)


def _inner_route(place: Place, store: Store, node: Node, which: int, in_layers: bool) -> Route:
    """Lists stay on the host, where to change one element is not to copy the rest."""
    body = node.bodies[which]
    graph = PrunedGraph(body.nodes, [source for source in body.results if source is not None], {})
    hosted = [inner for inner in body.nodes if inner.op.type != "While" and uses_lists(inner)]
    return Route(graph, (), place, store, hosted, in_layers)


def _detour(stage: Stage, place: Place, store: Store, hosted: frozenset[Node]) -> Callable[..., list[Any]]:
    """The stage as a function of its specialised values and its inputs, with some of its nodes on the host."""
    route = Route(PrunedGraph(stage.nodes, stage.outputs, stage.writes), (), place, store, hosted)

    def run(*arguments: Any) -> list[Any]:
        values = route.walk(Values(store, zip(stage.specialised + stage.inputs, arguments, strict=True)))
        return [values[source] for source in stage.outputs]

    return run
