"""Elementwise kernels: neighbouring threads take neighbouring elements, up to four each."""

import math
from dataclasses import dataclass

from codegen.kernels import Buffer, Map
from codegen.ptx.kernels.formulas import execute
from codegen.ptx.kernels.job import THREADS, WIDEST_RUN, Axes, Card, Code, Job, Recipe, Table
from codegen.sizes import ceil_div

_FEWEST_FOR_RUNS = 1 << 16
"""Smaller maps do not fill the card, and finish sooner with a thread for each element."""


@dataclass(frozen=True)
class MapRoutine:
    axes: Axes
    recipe: Recipe
    run: int
    guard_slot: int | None

    def write(self, code: Code) -> None:
        flat = (code.block * THREADS + code.thread) * self.run
        active = flat < code.number(self.axes.count_slot)
        if self.guard_slot is not None:
            active &= code.pointer(self.guard_slot, active.dtype).load()
        with code.function.if_(active):
            execute(code, self.recipe, self.axes.split(flat), self.run)


def map_jobs(kernel: Map, card: Card, guard: Buffer | None = None) -> list[Job]:
    """With a `guard`, nothing happens unless that bool is true."""
    table, count = Table(), math.prod(kernel.extents)
    run = math.gcd(kernel.extents[-1], WIDEST_RUN) if count >= _FEWEST_FOR_RUNS else 1
    guard_slot = None if guard is None else table.address(guard)
    routine = MapRoutine(table.axes(kernel.extents), table.recipe(kernel.formula), run, guard_slot)
    return [Job(f"map {list(kernel.extents)}", routine, table, ceil_div(count, THREADS * run))]
