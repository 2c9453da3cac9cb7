"""Which ops a run needs, and which value of a variable each of them sees."""

from collections.abc import Collection, Iterable, Sequence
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


def is_variable(source: Source) -> bool:
    return isinstance(source, Tensor) and source.op.type == "VariableV2"


def tensor_of(source: Source) -> Tensor:
    return source.tensor if isinstance(source, Fed) else source


def prune(fetches: Sequence[Tensor], targets: Sequence[Operation], fed: Collection[Tensor]) -> PrunedGraph:
    ops = _needed([*(tensor.op for tensor in fetches if tensor not in fed), *targets], fed)
    effects = _Effects(ops, fed)
    nodes = []
    for op in ops:
        if op.type == "Placeholder":
            raise InvalidArgumentError.at(op, f"this placeholder ({op.outputs[0].spec}) must be fed")
        nodes.append(effects.resolve(op))
    return PrunedGraph(nodes, [effects.source_of(tensor) for tensor in fetches], effects.latest)


def _needed(roots: Iterable[Operation], fed: Collection[Tensor]) -> list[Operation]:
    needed: set[Operation] = set()
    pending = list(roots)
    while pending:
        op = pending.pop()
        if op not in needed and not (op.type.startswith("Placeholder") and op.outputs[0] in fed):
            needed.add(op)
            pending += [tensor.op for tensor in op.inputs if tensor not in fed]
            pending += op.control_inputs
    return sorted(needed, key=lambda op: op.index)


class _Effects:
    """Numbers the writes in order of creation. The set that an op comes after is the bits of an integer."""

    def __init__(self, ops: list[Operation], fed: Collection[Tensor]) -> None:
        self.latest: dict[Tensor, Tensor] = {}
        self._fed = fed
        self._written: list[Tensor] = []
        self._writes_to: dict[Tensor, int] = {}
        self._reads: dict[Tensor, Source] = {}
        self._after: dict[Operation, int] = {}
        self._initializing = set(_needed([op for op in ops if op in op.graph._initializers], fed))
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
            # Consumers go straight to what is read, so a variable is never copied from one stage to the next.
            self._reads[op.outputs[0]] = inputs[0]
        for position, value in zip(op.definition.updates, op.outputs, strict=False):
            variable, bit = op.inputs[position], 1 << len(self._written)
            inputs[position] = self.latest.get(variable, variable)
            self.latest[variable] = value
            self._written.append(value)
            self._writes_to[variable] = self._writes_to.get(variable, 0) | bit
            after |= bit
            if op in op.graph._initializers:
                self._initializations |= bit
        self._after[op] = after
        return Node(op, inputs, follows)

    def source_of(self, tensor: Tensor, visible: int = 0) -> Source:
        if tensor in self._fed:
            return Fed(tensor)
        writes = visible & self._writes_to.get(tensor, 0)
        return self._written[writes.bit_length() - 1] if writes else self._reads.get(tensor, tensor)
