"""Cuts a pruned graph into native stages and host steps.

Each op gets the earliest level that it can have. Even levels are native stages and odd ones hold host steps, so a
graph with neither a host op nor a shape that depends on data is the single stage 0.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from graphdiff.graph import HostOp, Operation, Tensor
from graphdiff.graph.definition import static_positions
from graphdiff.session.layers import cut_into_layers
from graphdiff.session.nodes import Fed, Node, Source, is_variable, tensor_of, with_inner_nodes
from graphdiff.session.pruning import PrunedGraph

_START = -1
LEAVES = ("Const", "VariableV2", "ReadVariableOp", "NoOp")
"""These compute nothing, and belong to no step."""


@dataclass(eq=False)
class Stage:
    """Ops that compile into one native call. Constants and variables are not among its inputs."""

    nodes: list[Node] = field(default_factory=list)
    inputs: list[Source] = field(default_factory=list)
    specialised: list[Source] = field(default_factory=list)
    """Further inputs, whose values decide a shape and are compiled in."""
    outputs: list[Source] = field(default_factory=list)
    writes: dict[Tensor, Tensor] = field(default_factory=dict)
    capacities: dict[Operation, int] = field(default_factory=dict)
    """The room that a loop's tapes or a write to a list have needed so far, where that depends on data."""

    def capacity(self, op: Operation) -> int:
        """The first guess is small inside a block, because the capacities of nested loops multiply."""
        return self.capacities.get(op, 16 if op.block is None else 4)

    @property
    def reads(self) -> list[Tensor]:
        """The variables that must have a value."""
        sources = [source for node in self.nodes for source in _read_inputs(node)] + self.outputs
        return [tensor_of(source) for source in dict.fromkeys(sources) if is_variable(source)]


def _read_inputs(node: Node) -> list[Source]:
    """The inputs whose elements matter."""
    definition = node.op.definition
    if definition.reads_only_shapes:
        return [node.inputs[position] for position in static_positions(node.op)]
    if definition.overwrites:
        return [source for position, source in enumerate(node.inputs) if position not in definition.updates]
    return node.inputs


def is_leaf(source: Source) -> bool:
    return isinstance(source, Tensor) and source.op.type in LEAVES


def runs_on_host(op: Operation) -> bool:
    return issubclass(op.definition, HostOp) or "O" in [x.dtype.numpy.kind for x in (*op.inputs, *op.outputs)]


def uses_lists(node: Node) -> bool:
    return any(tensor_of(source).dtype.depth for source in (*node.inputs, *node.outputs))


def _keeps_order(node: Node) -> bool:
    if node.bodies:
        return any(inner.op.definition.keeps_order for inner in with_inner_nodes([node]))
    return node.op.definition.keeps_order


def partition(
    graph: PrunedGraph, feeds: Iterable[Tensor], hosted: Collection[Node] = (), in_layers: bool = False
) -> list[Stage | Node]:
    """The steps in order. All writes are in the last, so that a failure before it changes nothing."""
    analysis = _Levels(graph.nodes, hosted)
    members: dict[int, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op.type not in LEAVES:
            members[analysis.levels[node.op]].append(node)
    steps: list[Stage | Node] = []
    for level, nodes in sorted(members.items()):
        steps += nodes if level % 2 else map(Stage, cut_into_layers(nodes) if in_layers else [nodes])
    if graph.writes and not (steps and isinstance(steps[-1], Stage)):
        steps.append(Stage())

    stages = [step for step in steps if isinstance(step, Stage)]
    if graph.writes:
        stages[-1].writes = graph.writes
    feed_order: dict[Source, int] = {Fed(tensor): position for position, tensor in enumerate(feeds)}
    wanted = [*graph.fetches, *(x for step in steps if isinstance(step, Node) for x in step.inputs)]
    for stage in stages:
        _find_inputs(stage, analysis.deciding(stage.nodes), feed_order)
        wanted += stage.inputs + stage.specialised
    makers = {node.op: stage for stage in reversed(stages) for node in stage.nodes}
    for source in dict.fromkeys(wanted):
        if isinstance(source, Tensor) and source.op in makers:
            makers[source.op].outputs.append(source)
    if stages:
        # Read before the last stage overwrites them.
        stages[0].outputs += [x for x in dict.fromkeys(graph.fetches) if is_variable(x)]
    return steps


class _Levels:
    """`foreseen` are native values that lowering can work out."""

    def __init__(self, nodes: list[Node], hosted: Collection[Node] = (), foreseen: Iterable[Source] = ()) -> None:
        self.levels: dict[Operation, int] = {}
        self._foreseen = set(foreseen)
        self._static: dict[Node, list[Source]] = {}
        highest = ordered = _START
        for node in nodes:
            earlier = [*map(self._level_of, node.inputs), *(self.levels.get(op, _START) for op in node.follows)]
            level = max(earlier, default=_START)
            keeps_order = _keeps_order(node)
            if keeps_order:
                level = max(level, ordered)
            if node in hosted:
                # It comes after any check that may guard it.
                level = max(level, highest) | 1
            elif node.op.type not in LEAVES:
                level = self._earliest(node, level)
            self.levels[node.op], highest = level, max(level, highest)
            ordered = level if keeps_order else ordered

    def _level_of(self, source: Source) -> int:
        return _START if isinstance(source, Fed) else self.levels.get(source.op, _START)

    def _comes_from_host(self, source: Source) -> bool:
        return self._level_of(source) % 2 == 1

    def _is_foreseen(self, source: Source) -> bool:
        if source in self._foreseen or (isinstance(source, Tensor) and source.op.type == "Const"):
            return True
        spec = tensor_of(source).spec
        return spec.shape == () and spec.dtype.is_integer and not is_variable(source) and self._comes_from_host(source)

    def _earliest(self, node: Node, level: int) -> int:
        op, definition = node.op, node.op.definition
        static = self._static_in_bodies(node) if node.bodies else [node.inputs[k] for k in static_positions(op)]
        if static is None or runs_on_host(op):
            return level | 1
        if static:
            self._static[node] = static
        for source in static:
            if not self._is_foreseen(source) and not self._comes_from_host(source):
                level = max(level, self._level_of(source) + 1)
        is_plain = not (definition.is_random or node.bodies or any(y.dtype.depth for y in node.outputs))
        if is_plain and (definition.reads_only_shapes or all(map(self._is_foreseen, node.inputs))):
            self._foreseen.update(node.outputs)
        return level + level % 2

    def _static_in_bodies(self, node: Node) -> list[Source] | None:
        """The inputs that decide a shape in a body, or `None` if the host must drive it."""
        static: list[Source] = []
        for body in node.bodies:
            inner = _Levels(body.nodes, (), filter(self._is_foreseen, node.inputs))
            deciding = inner.deciding(body.nodes)
            if any(inner.levels[x.op] for x in body.nodes if x.op.type not in LEAVES):
                return None
            if not deciding.isdisjoint(body.parameters):
                return None
            static += [source for source in node.inputs if source in deciding]
        return static

    def deciding(self, nodes: list[Node]) -> set[Source]:
        """The values that lowering these nodes has to know."""
        deciding: set[Source] = set()
        for node in reversed(nodes):
            deciding.update(self._static.get(node, ()))
            if not node.op.definition.reads_only_shapes and not deciding.isdisjoint(node.outputs):
                deciding.update(node.inputs)
        return deciding


def _find_inputs(stage: Stage, deciding: set[Source], feed_order: dict[Source, int]) -> None:
    made = {tensor for node in stage.nodes for tensor in node.outputs}
    used = dict.fromkeys([*(source for node in stage.nodes for source in node.inputs), *stage.writes.values()])
    outside = [x for x in used if x not in made and not is_leaf(x)]
    outside.sort(key=lambda x: feed_order.get(x, len(feed_order)))
    stage.inputs = [x for x in outside if x not in deciding]
    stage.specialised = [x for x in used if x in deciding and x not in made and (is_variable(x) or not is_leaf(x))]
