"""Which value of a variable each op sees."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from graphdiff.graph import Operation, Tensor
from graphdiff.graph.blocks import Block
from graphdiff.session.nodes import Body, Fed, Node, Source, is_variable


def is_initializer(op: Operation) -> bool:
    return op.type == "Assign" and op.graph.builder.initializers.get(op.inputs[0]) is op


class Needs(NamedTuple):
    """What pruning found."""

    fed: Collection[Tensor]
    ops: Mapping[Block | None, list[Operation]]
    """Of each block, in order of creation."""
    outputs: Collection[Tensor]
    """Of the ops that own blocks."""
    initializing: Collection[Operation]
    stand_ins: Mapping[Tensor, Tensor]
    equals: Mapping[Tensor, Tensor]
    """The tensors that this run computes in another form."""
    reads: dict[Tensor, Source]
    """Filled in as reads are resolved. Consumers go straight to what is read, so no stage copies a variable."""

    def written_in(self, owner: Operation) -> Iterator[Tensor]:
        for op in (op for block in owner.blocks for op in self.ops.get(block, ())):
            yield from (op.inputs[position] for position in op.definition.updates)
            yield from self.written_in(op)


class Effects:
    """Numbers one block's writes in order of creation. The set that an op comes after is the bits of an integer.

    `start` gives each variable's value when the block begins.
    """

    def __init__(self, needs: Needs, start: Callable[[Tensor], Source] = lambda variable: variable) -> None:
        self.latest: dict[Tensor, Tensor] = {}
        self._needs, self._start = needs, start
        self._written: list[Tensor] = []
        self._writes_to: dict[Tensor, int] = {}
        self._after: dict[Operation, int] = {}
        self._initializations = 0

    def resolve(self, op: Operation) -> Node:
        needs = self._needs
        follows = [needs.equals.get(x, x).op for x in op.inputs if x not in needs.fed] + op.control_inputs
        after = 0
        for earlier in follows:
            after |= self._after.get(earlier, 0)
        self._after[op] = after
        # An initial value sees the variables that the same run initialises.
        visible = after | self._initializations if op in needs.initializing else after
        if op.blocks:
            return self._resolve_owner(op, follows, visible)
        inputs = [self.source_of(tensor, visible) for tensor in op.inputs]
        if op.type == "ReadVariableOp":
            if op in needs.initializing and inputs[0] in needs.stand_ins:
                inputs = [self.source_of(needs.stand_ins[op.inputs[0]])]
            needs.reads[op.outputs[0]] = inputs[0]
        for position, value in zip(op.definition.updates, op.outputs, strict=False):
            inputs[position] = self._last_value(op.inputs[position])
            self._write(op, op.inputs[position], value)
        return Node(op, inputs, follows, op.outputs)

    def source_of(self, tensor: Tensor, visible: int = 0) -> Source:
        if tensor in self._needs.fed:
            return Fed(tensor)
        if tensor.op.type != "VariableV2":
            return self._needs.reads.get(tensor, self._needs.equals.get(tensor, tensor))
        writes = visible & self._writes_to.get(tensor, 0)
        return self._written[writes.bit_length() - 1] if writes else self._start(tensor)

    def _last_value(self, variable: Tensor) -> Source:
        return self.latest[variable] if variable in self.latest else self._start(variable)

    def _write(self, op: Operation, variable: Tensor, value: Tensor) -> None:
        bit = 1 << len(self._written)
        self.latest[variable] = value
        self._written.append(value)
        self._writes_to[variable] = self._writes_to.get(variable, 0) | bit
        self._after[op] |= bit
        if is_initializer(op):
            self._initializations |= bit

    def _resolve_owner(self, op: Operation, follows: list[Operation], visible: int) -> Node:
        """To the ops around it, the op reads, changes and writes back each variable that any op inside it writes."""
        written = list(dict.fromkeys(self._needs.written_in(op)))
        before = list(map(self._last_value, written))
        new_values = _stand_for(written, op)
        outputs = []
        for y in filter(self._needs.outputs.__contains__, op.outputs):
            given = (block.results[y.value_index] for block in op.blocks[op.type == "While" :])
            seen = [x for x in given if x is not None and is_variable(x)]
            if seen:
                self._needs.reads[y] = self.source_of(seen[0], visible)
            else:
                outputs.append(y)

        def body(block: Block, places: Sequence[int], current: Sequence[Source]) -> tuple[Any, Any, Any]:
            """Its nodes, its results in these places, and the last values of the written variables."""
            starts = dict(zip(written, current, strict=True))
            inner = Effects(self._needs, lambda x: starts[x] if x in starts else self.source_of(x, visible))
            nodes = [inner.resolve(member) for member in self._needs.ops.get(block, ())]
            results = [None if (x := block.results[place]) is None else inner.source_of(x) for place in places]
            return nodes, results, list(map(inner._last_value, written))

        places, count = [y.value_index for y in outputs], op.attrs["N"]
        if op.type == "If":
            branches = [body(block, places, before) for block in op.blocks]
            bodies = [Body([], nodes, results + last) for nodes, results, last in branches]
            inputs, outputs = [self.source_of(op.inputs[0])], outputs + new_values
        else:
            carried, taped = [k for k in places if k < count], [k for k in places if k > count]
            condition, step = ([block.parameters[k] for k in carried] for block in op.blocks)
            current = _stand_for(written, op)
            nodes, go, last = body(op.blocks[0], [0], current)
            bodies = [Body(condition + current, nodes, go + condition + last)]
            current = _stand_for(written, op)
            nodes, results, last = body(op.blocks[1], carried + taped, current)
            results[len(carried) : len(carried)] = last
            bodies.append(Body([op.blocks[1].parameters[count], *step, *current], nodes, results))
            inputs = [self.source_of(op.inputs[k]) for k in (count, *carried)] + before
            outputs = [op.outputs[k] for k in (count, *carried)] + new_values + [op.outputs[k] for k in taped]
        for variable, value in zip(written, new_values, strict=True):
            self._write(op, variable, value)
        return Node(op, inputs + _captured(bodies), follows, outputs, bodies)


def _stand_for(variables: Sequence[Tensor], op: Operation) -> list[Tensor]:
    """Names for further values of the variables. They are not in the graph."""
    return [Tensor(op, -1, variable.spec) for variable in variables]


def _captured(bodies: Sequence[Body]) -> list[Source]:
    own = {x for body in bodies for x in (*body.parameters, *(y for node in body.nodes for y in node.outputs))}
    used = (x for body in bodies for x in (*(x for node in body.nodes for x in node.inputs), *body.results))
    return [x for x in dict.fromkeys(used) if x is not None and x not in own]
