"""Which ops a run needs."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphdiff.graph import Operation, Tensor
from graphdiff.graph.blocks import Block, sources_of
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.graph.restatement import Restatement
from graphdiff.session.effects import Effects, Needs, is_initializer
from graphdiff.session.nodes import Node, Source


@dataclass
class PrunedGraph:
    nodes: list[Node]
    """In order of creation."""
    fetches: list[Source]
    writes: dict[Tensor, Tensor]
    """The last value of each variable that is written."""
    is_provisional: bool = False
    """It holds only while some variable has no value."""


def prune(
    fetches: Sequence[Tensor],
    targets: Sequence[Operation],
    fed: Collection[Tensor],
    has_value: Callable[[Operation], bool],
) -> PrunedGraph:
    roots = [*fetches, *_awaited(targets)]
    search = _Search(fed, {})
    ops = search.needed(roots)
    if (restated := _restated(ops, fed)).equals:
        search = _Search(fed, restated.equals)
        ops = search.needed(roots)
    initializing, stand_ins = _initial_values(ops, search, has_value)
    members: dict[Block | None, list[Operation]] = defaultdict(list)
    for op in sorted(ops | initializing, key=restated.position):
        if op.type == "Placeholder":
            raise InvalidArgumentError.at(op, f"this placeholder ({op.outputs[0].spec}) must be fed")
        if op.type != "LoopVariable":
            members[op.block].append(op)
    effects = Effects(Needs(fed, members, search.outputs, initializing, stand_ins, restated.equals, {}))
    nodes = [effects.resolve(op) for op in members[None]]
    return PrunedGraph(nodes, [effects.source_of(tensor) for tensor in fetches], effects.latest, bool(stand_ins))


def _restated(ops: set[Operation], fed: Collection[Tensor]) -> Restatement:
    """The cheaper forms of the gradients among `ops`."""
    chosen = Restatement()
    for restatement in next(iter(ops)).graph.builder.restatements if ops else ():
        if not ops.isdisjoint(restatement.gradients) and restatement.holds_with(fed):
            chosen.equals |= restatement.equals
            chosen.places |= restatement.places
    return chosen


def _awaited(ops: Sequence[Operation]) -> list[Operation | Tensor]:
    """To wait for a conditional or a loop is to need all that it was asked to give."""
    return [*ops, *(y for op in ops if op.blocks for y in op.outputs[: op.attrs["N"]])]


class _Search:
    """Goes into blocks one output at a time, so a loop keeps no variable and no tape that nothing needs."""

    def __init__(self, fed: Collection[Tensor], equals: Mapping[Tensor, Tensor]) -> None:
        self.fed, self._equals = fed, equals
        self.outputs: set[Tensor] = set()
        """Of ops that own blocks."""

    def needed(self, roots: Iterable[Operation | Tensor], known: Collection[Operation] = ()) -> set[Operation]:
        fed = self.fed
        needed: set[Operation] = set()
        outputs: set[Tensor] = set()
        pending = list(roots)
        while pending:
            op = pending.pop()
            if isinstance(op, Tensor):
                if op in fed:
                    continue
                tensor = self._equals.get(op, op)
                op = tensor.op
                if op.blocks and tensor not in outputs:
                    outputs.add(tensor)
                    pending += sources_of(tensor)
            if op in needed or op in known or (op.type.startswith("Placeholder") and op.outputs[0] in fed):
                continue
            needed.add(op)
            pending += _always_needed(op) if op.blocks or op.block else op.inputs
            if op.control_inputs:
                pending += _awaited(op.control_inputs)
        self.outputs |= outputs
        return needed


def _always_needed(op: Operation) -> Sequence[Any]:
    if op.type == "If":
        return op.inputs[:1]
    if op.type == "While":
        return [op.inputs[op.attrs["N"]], *op.blocks[0].results]
    if op.type == "LoopVariable" and op.block is not None:
        return [op.block.owner.outputs[op.block.parameters.index(op.outputs[0])]]
    return op.inputs


def _initial_values(
    ops: set[Operation], search: _Search, has_value: Callable[[Operation], bool]
) -> tuple[set[Operation], dict[Tensor, Tensor]]:
    """The ops that compute initial values, and stand-ins for the variables that they would find empty.

    A variable that has no value, and gets none in this run, is read as its own initial value.
    """
    initializing: set[Operation] = set()
    stand_ins: dict[Tensor, Tensor] = {}
    roots: list[Operation | Tensor] = [op for op in ops if is_initializer(op)]
    while roots:
        found = search.needed(roots, initializing)
        initializing |= found
        roots = []
        for variable in {op.inputs[0] for op in found if op.type == "ReadVariableOp"}.difference(search.fed):
            initializer = variable.graph.builder.initializers[variable]
            if initializer not in ops and not has_value(variable.op):
                stand_ins[variable] = initial_value = initializer.inputs[1]
                roots.append(initial_value)
    return initializing, stand_ins
