"""Which ops a run needs, and which value of a variable each of them sees."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from graphdiff.graph import Operation, Tensor
from graphdiff.graph.errors import InvalidArgumentError


class Fed(NamedTuple):
    """A fed value. The tensor's op may still run for a control edge, so the two are told apart."""

    tensor: Tensor


Source = Tensor | Fed
"""Where a value comes from. A variable's own tensor stands for its value at the start of the run."""


@dataclass(eq=False, slots=True)
class Node:
    op: Operation
    inputs: list[Source]
    follows: list[Operation]
    """The ops that it waits for, through data or control edges."""


@dataclass
class PrunedGraph:
    nodes: list[Node]
    """In order of creation."""
    fetches: list[Source]
    writes: dict[Tensor, Tensor]
    """The last value of each variable that is written."""
    is_provisional: bool
    """It holds only while some variable has no value."""


def is_variable(source: Source) -> bool:
    return isinstance(source, Tensor) and source.op.type == "VariableV2"


def tensor_of(source: Source) -> Tensor:
    return source.tensor if isinstance(source, Fed) else source


def prune(
    fetches: Sequence[Tensor],
    targets: Sequence[Operation],
    fed: Collection[Tensor],
    has_value: Callable[[Operation], bool],
) -> PrunedGraph:
    ops = _needed([*(tensor.op for tensor in fetches if tensor not in fed), *targets], fed)
    initializing, stand_ins = _initial_values(ops, fed, has_value)
    effects = _Effects(fed, initializing, stand_ins)
    nodes = []
    for op in sorted(ops | initializing, key=lambda op: op.index):
        if op.type == "Placeholder":
            raise InvalidArgumentError.at(op, f"this placeholder ({op.outputs[0].spec}) must be fed")
        nodes.append(effects.resolve(op))
    return PrunedGraph(nodes, [effects.source_of(tensor) for tensor in fetches], effects.latest, bool(stand_ins))


def _needed(roots: Iterable[Operation], fed: Collection[Tensor], known: Collection[Operation] = ()) -> set[Operation]:
    needed: set[Operation] = set()
    pending = list(roots)
    while pending:
        op = pending.pop()
        if op not in needed and op not in known and not (op.type.startswith("Placeholder") and op.outputs[0] in fed):
            needed.add(op)
            pending += [tensor.op for tensor in op.inputs if tensor not in fed]
            pending += op.control_inputs
    return needed


def _is_initializer(op: Operation) -> bool:
    return op.type == "Assign" and op.graph._initializers.get(op.inputs[0]) is op


def _initial_values(
    ops: set[Operation], fed: Collection[Tensor], has_value: Callable[[Operation], bool]
) -> tuple[set[Operation], dict[Tensor, Tensor]]:
    """The ops that compute initial values, and stand-ins for the variables that they would find empty.

    A variable that has no value, and gets none in this run, is read as its own initial value.
    """
    initializing: set[Operation] = set()
    stand_ins: dict[Tensor, Tensor] = {}
    roots = list(filter(_is_initializer, ops))
    while roots:
        found = _needed(roots, fed, initializing)
        initializing |= found
        roots = []
        for variable in {op.inputs[0] for op in found if op.type == "ReadVariableOp"}.difference(fed):
            initializer = variable.graph._initializers[variable]
            if initializer not in ops and not has_value(variable.op):
                stand_ins[variable] = initial_value = initializer.inputs[1]
                roots += [] if initial_value in fed else [initial_value.op]
    return initializing, stand_ins


class _Effects:
    """Numbers the writes in order of creation. The set that an op comes after is the bits of an integer."""

    def __init__(self, fed: Collection[Tensor], initializing: set[Operation], stand_ins: dict[Tensor, Tensor]) -> None:
        self.latest: dict[Tensor, Tensor] = {}
        self._fed = fed
        self._written: list[Tensor] = []
        self._writes_to: dict[Tensor, int] = {}
        self._reads: dict[Tensor, Source] = {}
        self._after: dict[Operation, int] = {}
        self._initializing, self._stand_ins = initializing, stand_ins
        self._initializations = 0

    def resolve(self, op: Operation) -> Node:
        follows = [tensor.op for tensor in op.inputs if tensor not in self._fed] + op.control_inputs
        after = 0
        for earlier in follows:
            after |= self._after.get(earlier, 0)
        # An initial value sees the variables that the same run initialises.
        visible = after | self._initializations if op in self._initializing else after
        inputs = [self.source_of(tensor, visible) for tensor in op.inputs]
        if op.type == "ReadVariableOp":
            if op in self._initializing and inputs[0] in self._stand_ins:
                inputs = [self.source_of(self._stand_ins[op.inputs[0]])]
            # Consumers go straight to what is read, so a variable is never copied from one stage to the next.
            self._reads[op.outputs[0]] = inputs[0]
        for position, value in zip(op.definition.updates, op.outputs, strict=False):
            variable, bit = op.inputs[position], 1 << len(self._written)
            inputs[position] = self.latest.get(variable, variable)
            self.latest[variable] = value
            self._written.append(value)
            self._writes_to[variable] = self._writes_to.get(variable, 0) | bit
            after |= bit
            if _is_initializer(op):
                self._initializations |= bit
        self._after[op] = after
        return Node(op, inputs, follows)

    def source_of(self, tensor: Tensor, visible: int = 0) -> Source:
        if tensor in self._fed:
            return Fed(tensor)
        writes = visible & self._writes_to.get(tensor, 0)
        return self._written[writes.bit_length() - 1] if writes else self._reads.get(tensor, tensor)
