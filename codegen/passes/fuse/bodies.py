"""Writes a group's nodes as a body, in an order that depends only on what they compute."""

import math
from collections.abc import Collection, Sequence
from zlib import crc32

import numpy as np

from codegen.kernels import Body, Instruction
from codegen.passes.fuse.nodes import Given, Node, Point, Read

COMMUTATIVE = frozenset(["add", "mul", "eq", "ne", "and", "or", "xor"])
SIMPLE_MAGNITUDES = frozenset([0, 0.5, 1, 2, math.inf])
"""Other numbers are loaded, so that a new batch size, and its `1 / n`, gives the same bodies."""


def literal_bits(source: Read) -> int | None:
    """The bits of a constant that belongs in a body's text. Unsigned integers are masks and shifts, so all do."""
    node = source.node
    if not isinstance(node, Given) or node.size != 1 or node.buffer.data is None or source.layout.limits:
        return None
    data = node.buffer.data
    if data.dtype.kind == "u" or abs(data.item()) in SIMPLE_MAGNITUDES:
        return int(data.view(f"u{data.itemsize}")[0])
    return None


def write_body(
    results: Sequence[Read], computed: Collection[Node], totals: Sequence[Node] = ()
) -> tuple[Body, list[Read], list[int]]:
    """The body, what it loads, and which of `results` each of its results is. Nodes not in `computed` are loaded."""
    writer = _Writer(computed, totals)
    for result in results:
        writer.rank(result)
    order = sorted(range(len(results)), key=lambda position: writer.ranks[results[position]])
    numbers = tuple(writer.write(results[position]) for position in order)
    return Body(tuple(writer.instructions), numbers), list(writer.loads), order


class _Writer:
    def __init__(self, computed: Collection[Node], totals: Sequence[Node]) -> None:
        self.computed, self.totals = computed, totals
        self.ranks: dict[Read, tuple[int, int]] = {}
        """Each value's depth, and a hash of its formula that is the same in every process."""
        self.numbers: dict[Read, int] = {}
        self.instructions: dict[Instruction, int] = {}
        self.loads: dict[Read, int] = {}

    def point(self, value: Read) -> Point | None:
        node = value.node
        return node if value.direct and isinstance(node, Point) and node in self.computed else None

    def operands(self, value: Read) -> list[Read]:
        point = self.point(value)
        return [] if point is None else point.inputs[: 1 if point.function == "gather" else None]

    def rank(self, result: Read) -> None:
        pending = [result]
        while pending:
            value = pending.pop()
            if value in self.ranks:
                continue
            operands = self.operands(value)
            if missing := [x for x in operands if x not in self.ranks]:
                pending += [value, *missing]
            elif point := self.point(value):
                ranks = [self.ranks[x] for x in operands]
                ranks = sorted(ranks) if point.function in COMMUTATIVE else ranks
                self.ranks[value] = max(ranks)[0] + 1, hash((crc32(point.function.encode()), *ranks))
            else:
                bits = literal_bits(value)
                self.ranks[value] = 0, (value.direct + (value.node in self.totals) if bits is None else -1 - bits)

    def write(self, result: Read) -> int:
        pending = [result]
        while pending:
            value = pending.pop()
            if value in self.numbers:
                continue
            # The deepest operand goes first, which keeps few values alive.
            operands = sorted(self.operands(value), key=self.ranks.__getitem__, reverse=True)
            if missing := [x for x in operands if x not in self.numbers]:
                pending += [value, *reversed(missing)]
            else:
                self.numbers[value] = self.number(value, operands)
        return self.numbers[result]

    def number(self, value: Read, ranked_operands: list[Read]) -> int:
        dtype, point = value.node.dtype, self.point(value)
        if point is None:
            if value.direct and value.node in self.totals:
                return self.emit("total", dtype, (), self.totals.index(value.node))
            bits = literal_bits(value)
            return (
                self.emit("load", dtype, (), self.load(value))
                if bits is None
                else self.emit("literal", dtype, (), bits)
            )
        operands = ranked_operands if point.function in COMMUTATIVE else self.operands(value)
        numbers = tuple(self.numbers[x] for x in operands)
        if point.function == "copy":
            return numbers[0]
        table = self.load(point.inputs[1]) if point.function == "gather" else None
        return self.emit(point.function, dtype, numbers, table)

    def load(self, source: Read) -> int:
        return self.loads.setdefault(source, len(self.loads))

    def emit(self, function: str, dtype: np.dtype, operands: tuple[int, ...], attribute: int | None) -> int:
        return self.instructions.setdefault(Instruction(function, dtype, operands, attribute), len(self.instructions))
