"""Loads and stores of one vector of a loop. The last vector may be short, and its spare lanes touch no memory."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codegen.cpu.nests.patterns import AccessPattern, FormulaPattern, affines, stride
from codegen.cpu.routines import Arguments, first_lanes, within
from codegen.cpu.task import Address, Argument
from codegen.kernels import Access, Instruction
from codegen.llvm.bodies import emit_body
from codegen.llvm.builder import BOOL, I64, Function, Index, Pointer, Register


@dataclass(frozen=True)
class Cursor:
    """Where an access is, at the first lane of a vector."""

    pattern: AccessPattern
    positions: Sequence[Any]
    """A pointer (or for a counting buffer an integer), and then an integer for each bound."""
    lane_strides: Sequence[Register]
    limits: Sequence[Register]

    @staticmethod
    def arguments(access: Access, vector_axis: int | None) -> list[Argument]:
        offset = access.position.offset
        return [
            offset if access.buffer.kind == "counting" else Address(access.buffer, offset),
            *(bound.position.offset for bound in access.bounds),
            *(step for affine in affines(access) if (step := stride(affine, vector_axis)) not in (0, 1)),
            *(bound.limit for bound in access.bounds),
        ]

    @staticmethod
    def read(arguments: Arguments, pattern: AccessPattern) -> "Cursor":
        """The counterpart of `arguments`."""
        start = arguments.integer() if pattern.counting else arguments.pointer(pattern.dtype)
        bounds = len(pattern.paces) - 1
        positions = [start, *arguments.integers(bounds)]
        constant = start.function.constant
        strides = [arguments.integer() if pace == "strided" else constant(pace == "unit") for pace in pattern.paces]
        return Cursor(pattern, positions, strides, arguments.integers(bounds))

    def at_lane(self, lane: Index) -> "Cursor":
        moved = [position + step * lane for position, step in zip(self.positions, self.lane_strides, strict=True)]
        return replace(self, positions=moved)

    def displaced(self, elements: Register) -> "Cursor":
        return replace(self, positions=[self.positions[0] + elements, *self.positions[1:]])


class Lanes:
    """One vector of `width` lanes, with `remaining` elements from its start to the end of its loop.

    Its first `repeated` lanes were in the vector before it too.
    """

    def __init__(self, function: Function, width: int = 1, remaining: Index = 1, repeated: Index = 0) -> None:
        self.function, self.width = function, width
        self._remaining, self._repeated = function.index(remaining), function.index(repeated)

    def evaluate(
        self, formula: FormulaPattern, cursors: Sequence[Cursor], totals: Sequence[Register] = ()
    ) -> list[Register]:
        """Load, compute and store. The cursors are those of the loads and then of the stores."""
        instructions = formula.body.instructions
        numbers = list(dict.fromkeys(step.attribute for step in instructions if step.function == "load"))
        loaded = dict(zip(numbers, self.load([cursors[number] for number in numbers]), strict=True))

        def leaf(instruction: Instruction, operands: Sequence[Register]) -> Register:
            if instruction.function == "total":
                return totals[instruction.attribute].cast(instruction.dtype)
            if instruction.function == "gather":
                return self._gather(cursors[instruction.attribute], operands[0])
            return loaded[instruction.attribute]

        results = emit_body(self.function, formula.body, self.width, leaf)
        if formula.stores:
            self.store(cursors[len(formula.loads) :], results)
        return results

    def load(self, cursors: Sequence[Cursor]) -> list[Register]:
        """What is the same in every lane comes as a scalar."""
        contiguous = [cursor for cursor in cursors if cursor.pattern.is_contiguous]

        def load_contiguous(mask: Register) -> list[Register]:
            return [self._load_contiguous(cursor, mask) for cursor in contiguous]

        vectors = iter(self._masked_if_short(load_contiguous) if contiguous else [])
        return [next(vectors) if cursor.pattern.is_contiguous else self._load_other(cursor) for cursor in cursors]

    def store(self, cursors: Sequence[Cursor], values: Sequence[Register]) -> None:
        contiguous = []
        for cursor, value in zip(cursors, values, strict=True):
            if cursor.pattern.is_contiguous:
                contiguous.append((cursor.positions[0], value))
                continue
            # Spare lanes land on the last element, so they go first.
            for lane in reversed(range(self.width)):
                cursor.at_lane(self._clamped(lane)).positions[0].store(value.extract(lane))

        def store_contiguous(mask: Register) -> list[Register]:
            for pointer, value in contiguous:
                pointer.store(value, mask=mask)
            return []

        if contiguous:
            self._masked_if_short(store_contiguous)

    def fill_spare_lanes(self, values: Sequence[Register], fillers: Sequence[Register]) -> list[Register]:
        """Spare lanes are those past the end, and those that are repeated."""

        def filled(mask: Register) -> list[Register]:
            return [self.function.select(mask, value, filler) for value, filler in zip(values, fillers, strict=True)]

        if self._repeated.known == 0:
            return self._masked_if_short(filled)
        return self.function.choose(
            self._repeated > 0, lambda: filled(~self._first(self._repeated)), lambda: values, rare=True
        )

    def _masked_if_short(self, write: Callable[[Register], list[Register]]) -> list[Register]:
        short, every_lane = self._remaining < self.width, self.function.constant(True, BOOL, self.width)
        if short.known is False:
            return write(every_lane)
        return self.function.choose(
            short, lambda: write(self._first(self._remaining)), lambda: write(every_lane), rare=True
        )

    def _load_contiguous(self, cursor: Cursor, mask: Register) -> Register:
        inside = self.function.constant(True, BOOL)
        for position, step, limit in zip(cursor.positions[1:], cursor.lane_strides[1:], cursor.limits, strict=True):
            if step.known == 0:
                inside &= within(position, limit)
            else:
                mask &= within(position + step * self.function.vector(range(self.width)), limit)
        return self._or_zeros(cursor.positions[0], inside).load(self.width, mask=mask)

    def _load_other(self, cursor: Cursor) -> Register:
        if cursor.pattern.is_fixed:
            return self._element(cursor)
        if cursor.pattern.is_lane_by_lane:
            return self.function.pack([self._element(cursor.at_lane(self._clamped(n))) for n in range(self.width)])
        return cursor.positions[0] + self.function.vector(range(self.width))

    def _gather(self, cursor: Cursor, offsets: Register) -> Register:
        if offsets.lanes == 1:
            return self.load([cursor.displaced(offsets)])[0]
        lanes = (cursor.at_lane(self._clamped(lane)).displaced(offsets.extract(lane)) for lane in range(self.width))
        return self.function.pack([self._element(lane) for lane in lanes])

    def _element(self, cursor: Cursor) -> Register:
        inside = self.function.constant(True, BOOL)
        for position, limit in zip(cursor.positions[1:], cursor.limits, strict=True):
            inside &= within(position, limit)
        if cursor.pattern.counting:
            return self.function.select(inside, cursor.positions[0], 0)
        return self._or_zeros(cursor.positions[0], inside).load()

    def _or_zeros(self, pointer: Pointer, inside: Register) -> Pointer:
        """Reading zeros in place of what is out of bounds needs no branch."""
        if inside.known:
            return pointer
        zeros = f"@zeros{self.width}"
        self.function.module.add(f"{zeros} = internal constant [{self.width} x i64] zeroinitializer, align 64")
        return pointer.renamed(self.function.define_value(f"select {inside.typed}, {pointer.typed}, ptr {zeros}"))

    def _first(self, count: Register) -> Register:
        return first_lanes(self.function, count, self.width)

    def _clamped(self, lane: int) -> Register:
        return self.function.minimum(self._remaining - 1, lane) if lane else self.function.constant(0, I64)
