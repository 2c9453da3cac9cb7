"""Removes the operands, carried values, tapes and results of loops and branches that nothing needs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from operator import or_

from codegen import ir

Positions = int
"""A set of small numbers, as bits."""
_OWN_VALUE = -1
"""In place of an output's index."""


def _members(positions: Positions) -> Iterator[int]:
    return (position for position in range(positions.bit_length()) if positions >> position & 1)


def _union(sets: Iterable[Positions]) -> Positions:
    return reduce(or_, sets, 0)


def _source(value: ir.Value) -> tuple[ir.If | ir.While, int] | None:
    node, index = (value.operand, value.index) if isinstance(value, ir.Output) else (value, _OWN_VALUE)
    return (node, index) if isinstance(node, ir.If | ir.While) else None


class Pruner:
    def __init__(self) -> None:
        self._needs: dict[ir.Value, list[Positions]] = {}

    def __call__(self, roots: Sequence[ir.Value]) -> list[ir.Value]:
        live, pending = set(roots), list(roots)
        used: dict[ir.Value, set[int]] = defaultdict(set)
        while pending:
            value = pending.pop()
            if source := _source(value):
                used[source[0]].add(source[1])
            fresh = set(self._operands(value)) - live
            live |= fresh
            pending += fresh

        new: dict[ir.Value, ir.Value] = {}
        outputs: dict[ir.Value, dict[int, ir.Value]] = {}
        for value in ir.topological_order(roots):
            if isinstance(value, ir.If | ir.While):
                if value in used:
                    with ir.originating_from(value.origin):
                        new[value], outputs[value] = self._narrowed(value, used[value], new)
            elif value in live:
                if isinstance(value, ir.Output):
                    new[value] = outputs[value.operand][value.index]
                else:
                    operands = tuple(new[x] for x in value.operands)
                    new[value] = value if operands == value.operands else value.with_operands(operands)
        return [new[root] for root in roots]

    def _operands(self, value: ir.Value) -> Sequence[ir.Value]:
        """What a value needs. For an output, that is some of its node's operands."""
        if source := _source(value):
            node, index = source
            return [node.operands[position] for position in _members(self._needs_of(node)[index])]
        return value.operands

    def _inputs_needed(self, block: ir.Block) -> list[Positions]:
        needed: dict[ir.Value, Positions] = {x: 1 << position for position, x in enumerate(block.inputs)}
        for value in ir.topological_order(block.results):
            if value not in needed:
                needed[value] = _union(needed[x] for x in self._operands(value))
        return [needed[result] for result in block.results]

    def _needs_of(self, node: ir.If | ir.While) -> list[Positions]:
        """The operands that each output needs, and last those that the node's own value does."""
        if node in self._needs:
            return self._needs[node]
        if isinstance(node, ir.If):
            arms = zip(self._inputs_needed(node.then), self._inputs_needed(node.otherwise), strict=True)
            needs = [(first | second) << 1 | 1 for first, second in arms] + [1]
        else:
            # Input `i` of the body starts as operand `i + 1`, and the first two operands are always needed.
            go, *results = (inputs << 1 | 3 for inputs in self._inputs_needed(node.body))
            carried = (1 << node.carried) - 1

            def through_trips(operands: Positions) -> Positions:
                done = 0
                while fresh := operands >> 2 & carried & ~done:
                    done |= fresh
                    operands |= _union(results[index] for index in _members(fresh))
                return operands

            firsts = (4 << index if index < node.carried else result for index, result in enumerate(results))
            needs = [through_trips(first | go) for first in (*firsts, 0)]
        self._needs[node] = needs
        return needs

    def _narrowed(
        self, node: ir.If | ir.While, used: set[int], new: dict[ir.Value, ir.Value]
    ) -> tuple[ir.Value, dict[int, ir.Value]]:
        """The node with only what `used` outputs need, and its outputs by their old indices."""
        positions = list(_members(_union(self._needs_of(node)[index] for index in used)))
        operands, indices = [new[node.operands[position]] for position in positions], sorted(used - {_OWN_VALUE})

        def block(old: ir.Block, results: Iterable[int]) -> ir.Block:
            inputs = tuple(old.inputs[position - 1] for position in positions[1:])
            return ir.Block(inputs, tuple(self([old.results[index] for index in results])))

        narrow: ir.If | ir.While
        if isinstance(node, ir.If):
            narrow = ir.branch(operands[0], operands[1:], block(node.then, indices), block(node.otherwise, indices))
        else:
            carried = [position - 2 for position in positions[2:] if position - 2 < node.carried]
            indices = carried + [index for index in indices if index >= node.carried]
            body, (limit, go, *rest) = block(node.body, [0, *(index + 1 for index in indices)]), operands
            narrow = ir.loop(limit, go, rest[: len(carried)], rest[len(carried) :], body, node.capacity)
        return narrow, dict(zip(indices, ir.outputs(narrow), strict=True))
