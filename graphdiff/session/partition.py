"""Cuts a pruned graph into native stages and host steps.

Each op gets the earliest level that it can have. Even levels are native stages and odd ones hold host steps, so a
graph with neither a host op nor a shape that depends on data is the single stage 0.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from graphdiff.graph import HostOp, Operation, Tensor
from graphdiff.graph.definition import static_positions
from graphdiff.session.pruning import Fed, Node, PrunedGraph, Source, is_variable, tensor_of

_START = -1
_LEAVES = ("Const", "VariableV2", "ReadVariableOp", "NoOp")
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
    return isinstance(source, Tensor) and source.op.type in _LEAVES


def runs_on_host(op: Operation) -> bool:
    return issubclass(op.definition, HostOp) or "O" in [x.dtype.kind for x in (*op.inputs, *op.outputs)]


def partition(graph: PrunedGraph, feeds: Iterable[Tensor]) -> list[Stage | Node]:
    """The steps in order. All writes are in the last, so that a failure before it changes nothing."""
    levels = _assign_levels(graph.nodes)
    members: dict[int, list[Node]] = defaultdict(list)
    for node in graph.nodes:
        if node.op.type not in _LEAVES:
            members[levels[node.op]].append(node)
    stages = {level: Stage(members[level]) for level in sorted(members) if level % 2 == 0}
    if graph.writes:
        last = max(members)
        stages.setdefault(last + last % 2, Stage()).writes = graph.writes

    feed_order = {Fed(tensor): position for position, tensor in enumerate(feeds)}
    wanted = [*graph.fetches, *(x for level in members if level % 2 for node in members[level] for x in node.inputs)]
    for stage in stages.values():
        _find_inputs(stage, feed_order)
        wanted += stage.inputs + stage.specialised
    for source in dict.fromkeys(wanted):
        if isinstance(source, Tensor) and not is_leaf(source) and levels[source.op] in stages:
            stages[levels[source.op]].outputs.append(source)
    if stages:
        first = stages[min(stages)]
        # Read before the last stage overwrites them.
        first.outputs += [x for x in dict.fromkeys(graph.fetches) if is_variable(x)]

    steps: list[Stage | Node] = []
    for level in sorted({*members, *stages}):
        steps += [stages[level]] if level in stages else members[level]
    return steps


def _assign_levels(nodes: list[Node]) -> dict[Operation, int]:
    levels: dict[Operation, int] = {}
    foreseen: set[Source] = set()  # Native values that lowering can work out.

    def level_of(source: Source) -> int:
        return _START if isinstance(source, Fed) else levels.get(source.op, _START)

    def comes_from_host(source: Source) -> bool:
        return level_of(source) % 2 == 1

    def is_foreseen(source: Source) -> bool:
        spec = tensor_of(source).spec
        is_count = spec.shape == () and spec.dtype.is_integer and not is_variable(source)
        return source in foreseen or (is_count and comes_from_host(source))

    for node in nodes:
        op, definition = node.op, node.op.definition
        level = max([_START, *map(level_of, node.inputs), *(levels.get(earlier, _START) for earlier in node.follows)])
        if op.type == "Const":
            foreseen.update(op.outputs)
        elif op.type not in _LEAVES and runs_on_host(op):
            level |= 1
        elif op.type not in _LEAVES:
            for source in (node.inputs[position] for position in static_positions(op)):
                if not is_foreseen(source) and not comes_from_host(source):
                    level = max(level, level_of(source) + 1)
            level += level % 2
            if not definition.is_random and (definition.reads_only_shapes or all(map(is_foreseen, node.inputs))):
                foreseen.update(op.outputs)
        levels[op] = level
    return levels


def _find_inputs(stage: Stage, feed_order: dict[Fed, int]) -> None:
    deciding: set[Source] = set()
    for node in reversed(stage.nodes):
        deciding.update(node.inputs[position] for position in static_positions(node.op))
        if not node.op.definition.reads_only_shapes and not deciding.isdisjoint(node.op.outputs):
            deciding.update(node.inputs)
    made = {tensor for node in stage.nodes for tensor in node.op.outputs}
    used = dict.fromkeys([*(source for node in stage.nodes for source in node.inputs), *stage.writes.values()])
    outside = [x for x in used if x not in made and not is_leaf(x)]
    outside.sort(key=lambda x: feed_order[x] if isinstance(x, Fed) else len(feed_order))
    stage.inputs = [x for x in outside if x not in deciding]
    stage.specialised = [x for x in used if x in deciding and x not in made and (is_variable(x) or not is_leaf(x))]
