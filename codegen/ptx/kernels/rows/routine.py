"""A region's kernel: for each of a block's tiles, a list of calls with a barrier after each phase."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from codegen.llvm.builder import I32, I64, U8, Function, Module, Pointer, PointerTo, Register
from codegen.ptx.kernels.job import Code
from codegen.ptx.kernels.rows.geometry import Geometry
from codegen.ptx.kernels.rows.steps import FetchStep, Step
from codegen.ptx.kernels.thread import GENERIC, GLOBAL, barrier, shared_memory

_GLOBAL_AREAS = ("scratch", "weights", "sums")
_CONTEXT: tuple[np.dtype | PointerTo, ...] = (
    I64,
    PointerTo(I64, GLOBAL),
    *[PointerTo(space=GLOBAL)] * len(_GLOBAL_AREAS),
)
"""What places are relative to: the tile's first row, the table, and the block's global areas."""


class Place(NamedTuple):
    """An operand of a step: `offset` bytes into one of a block's areas, or the address in that slot of the table."""

    area: Literal["shared", "scratch", "either", "weights", "sums", "table"]
    offset: int
    row_bytes: int = 0

    def anywhere(self) -> "Place":
        """A tile's place in a form for which one function serves shared memory and the scratch: odd in the scratch."""
        return Place("either", self.offset * 2 + (self.area == "scratch"))


class Call(NamedTuple):
    step: Step
    number: int | Literal["rows", "later tile"]
    places: tuple[Place, ...]


@dataclass(frozen=True)
class RegionRoutine:
    """Its table starts with the counts of rows and blocks, and the addresses of the scratch, weights and sums."""

    geometry: Geometry
    phases: tuple[tuple[Call, ...], ...]
    scratch_bytes: int
    sums_bytes: int
    asynchronous: bool

    def write(self, code: Code) -> None:
        function, height, rows = code.function, self.geometry.height, code.number(0)
        strides = enumerate([self.scratch_bytes, 0, self.sums_bytes], 2)
        areas = [code.pointer(slot, U8) + code.block.cast(I64) * stride for slot, stride in strides]
        with function.loop(code.block * height, rows, code.number(1) * height) as loop:
            context: list[Register | Pointer] = [loop.index.cast(I64), code.table, *areas]
            numbers: dict[int | str, Register] = {
                "rows": function.minimum(rows - loop.index, height).cast(I32),
                "later tile": (loop.index > code.block * height).cast(I32),
            }
            for calls in self.phases:
                # Offsets, not addresses: those would be kept in registers between their uses, and spill.
                for step, number, places in calls:
                    first = numbers[number] if number in numbers else function.constant(number, I32)
                    offsets = [function.constant(place.offset, I32) for place in places]
                    function.call(self._define_step(function.module, step, places), [first, *offsets, *context])
                if self.asynchronous and any(isinstance(call.step, FetchStep) for call in calls):
                    function.call("llvm.nvvm.cp.async.wait.all")
                barrier(function)

    def _define_step(self, module: Module, step: Step, places: tuple[Place, ...]) -> str:
        kinds = tuple(place._replace(offset=0) for place in places)

        def write() -> str:
            function = Function(module, [*[I32] * (1 + len(kinds)), *_CONTEXT], attributes="noinline")
            number, *offsets = function.parameters[: -len(_CONTEXT)]
            pointers = [_locate(function, kind, offset) for kind, offset in zip(kinds, offsets, strict=True)]
            step.write(number, pointers, self.geometry)
            return function.define("step")

        return module.once((step, kinds, self.geometry), write)


def _locate(function: Function, kind: Place, offset: Register) -> Pointer:
    first_row, table, *bases = function.parameters[-len(_CONTEXT) :]
    areas = dict(zip(_GLOBAL_AREAS, bases, strict=True), shared=shared_memory(function))
    if kind.area == "table":
        return table.load_pointer(offset, space=GLOBAL) + first_row * kind.row_bytes
    if kind.area == "either":
        scratch, shared = (areas[area].in_space(GENERIC) for area in ("scratch", "shared"))
        chosen = function.define_value(f"select {((offset & 1) != 0).typed}, {scratch.typed}, {shared.typed}")
        return shared.renamed(chosen) + (offset >> 1)
    return areas[kind.area] + offset
