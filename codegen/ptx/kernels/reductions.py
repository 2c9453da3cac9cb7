"""Reductions: each thread combines a strided share, then warps shuffle and blocks meet in shared memory.

A long axis is split among blocks, whose partial totals a second job combines. The order depends on the shape and the
card alone.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codegen.ir import Combiner, Shape
from codegen.ir.functions import identity
from codegen.kernels import Access, Buffer, Formula, Reduction, dense, passing, pick_axes
from codegen.llvm.bodies import apply
from codegen.llvm.builder import Register
from codegen.ptx.kernels.formulas import evaluate, execute, with_leading_axis
from codegen.ptx.kernels.job import THREADS, Axes, Card, Code, Job, Recipe, Table
from codegen.ptx.kernels.thread import WARP, barrier, divide, shared_memory, shuffle
from codegen.sizes import ceil_div, power_of_two_above

_TERMS_IN_FLIGHT = 4
_LONGEST_SERIAL_SUM = 512
"""Bounds the rounding error that one thread can gather."""
_WORTH_SPLITTING = 32
"""A second launch takes about as long as this many terms in each thread."""


@dataclass(frozen=True)
class ReductionRoutine:
    kept: Axes
    reduced: Axes
    splits_slot: int
    terms: Recipe
    combiners: tuple[Combiner, ...]
    finish: Recipe
    """Over the split and the kept axes."""
    team: int
    """The threads of a block that share one total."""
    spacing: int
    """The distance between them: 1 if the reduced axes are the contiguous ones."""

    def write(self, code: Code) -> None:
        function, kept_count, splits = code.function, code.number(self.kept.count_slot), code.number(self.splits_slot)
        group, split = divide(code.block, splits)
        slow, fast = divide(code.thread, self.team if self.spacing == 1 else self.spacing)
        place, member = (slow, fast) if self.spacing == 1 else (fast, slow)
        kept = group * (THREADS // self.team) + place
        index = self.kept.split(function.minimum(kept, kept_count - 1))
        totals = self._combine_share(code, index, split * self.team + member, splits * self.team)
        totals = self._combine_team(code, totals, member)
        with function.if_((member == 0) & (kept < kept_count)):
            execute(code, self.finish, [split, *index], totals=[[total] for total in totals])

    def _combine(self, totals: Sequence[Register], terms: Sequence[Register]) -> list[Register]:
        triples = zip(self.combiners, totals, terms, strict=True)
        return [apply(total.function, combiner, total.dtype, total, term) for combiner, total, term in triples]

    def _combine_share(self, code: Code, index: list[Register], first: Register, step: Register) -> list[Register]:
        function, count = code.function, code.number(self.reduced.count_slot)
        pairs = zip(self.combiners, _result_dtypes(self.terms), strict=True)
        empty = [function.constant(identity(combiner, dtype), dtype) for combiner, dtype in pairs]
        in_flight = _TERMS_IN_FLIGHT if len(self.terms.body.instructions) < 32 else 1
        with function.loop(first, count, step * in_flight, empty) as loop:
            for ahead in range(in_flight):
                flat = loop.index + step * ahead
                point = self.reduced.split(function.minimum(flat, count - 1))
                terms = zip(evaluate(code, self.terms, [*index, *point]), empty, strict=True)
                loop.next = self._combine(loop.next, [function.select(flat < count, x, none) for (x,), none in terms])
        return loop.results

    def _combine_team(self, code: Code, totals: list[Register], member: Register) -> list[Register]:
        """Member 0 ends with the team's totals."""
        function, distance, reach = code.function, self.spacing, self.spacing * self.team
        while distance < min(WARP, reach):
            totals = self._combine(totals, [shuffle(total, "bfly", distance) for total in totals])
            distance *= 2
        if distance == reach:
            return totals
        board = shared_memory(function)
        mine = [(board + 8 * THREADS * n).view(total.dtype) + code.thread for n, total in enumerate(totals)]
        for pointer, total in zip(mine, totals, strict=True):
            pointer.store(total)
        barrier(function)

        def collect() -> list[Register]:
            combined = totals
            for other in range(distance, reach, distance):
                combined = self._combine(combined, [(pointer + other).load() for pointer in mine])
            return combined

        return function.choose(member == 0, collect, lambda: totals)


def _result_dtypes(formula: Formula | Recipe) -> list[np.dtype]:
    return [formula.body.instructions[result].dtype for result in formula.body.results]


def _reduced_axes_are_contiguous(kernel: Reduction) -> bool:
    if not kernel.kept or not kernel.reduced:
        return not kernel.kept
    strides = [load.position.strides for load in kernel.terms.loads]
    return sum(abs(s[-1]) == 1 for s in strides) > sum(abs(s[len(kernel.kept) - 1]) == 1 for s in strides)


def reduction_jobs(kernel: Reduction, card: Card) -> list[Job]:
    kept, reduced = math.prod(kernel.kept), math.prod(kernel.reduced)
    contiguous = _reduced_axes_are_contiguous(kernel)
    threads_each = ceil_div(card.multiprocessors * 4 * THREADS, kept)  # What fills the card.
    # Eight neighbouring threads along the contiguous axis fill a 32-byte sector.
    team = max(threads_each, WARP) if contiguous else min(threads_each, THREADS // min(8, power_of_two_above(kept)))
    team = min(power_of_two_above(min(team, ceil_div(reduced, _TERMS_IN_FLIGHT))), THREADS)
    share = ceil_div(reduced, team)
    splits = min(ceil_div(threads_each, team), share // _TERMS_IN_FLIGHT) if share > _WORTH_SPLITTING else 1
    splits = max(splits, ceil_div(share, _LONGEST_SERIAL_SUM))

    dtypes = _result_dtypes(kernel.terms)
    finish, later = split_finish(kernel.finish, kernel.kept, splits, kernel.combiners, dtypes, card)
    table = Table()
    routine = ReductionRoutine(
        table.axes(kernel.kept),
        table.axes(kernel.reduced),
        table.number(splits),
        table.recipe(kernel.terms),
        kernel.combiners,
        table.recipe(finish),
        team,
        spacing=1 if contiguous or team == 1 else THREADS // team,
    )
    label = f"reduce {list(kernel.kept)} over {list(kernel.reduced)}"
    return [Job(label, routine, table, ceil_div(kept, THREADS // team) * splits, 8 * THREADS * len(dtypes)), *later]


def total_jobs(source: Access, count: int, combiner: Combiner, target: Buffer, kept: Shape, card: Card) -> list[Job]:
    """Combine `count` stored terms into each element of `target`. `source` is over `(*kept, count)`."""
    terms = Formula(passing("load", [target.dtype]), (source,))
    finish = Formula(passing("total", [target.dtype]), (), (dense(target, kept),))
    return reduction_jobs(Reduction(kept, (count,), terms, (combiner,), finish), card)


def split_finish(
    finish: Formula, kept: Shape, splits: int, combiners: tuple[Combiner, ...], dtypes: list[np.dtype], card: Card
) -> tuple[Formula, list[Job]]:
    """What each split does with its totals, over `(split, *kept)`, and the jobs that then finish the work."""
    if splits == 1:
        return with_leading_axis(finish), []
    partials = tuple(dense(Buffer("temporary", dtype, splits * math.prod(kept)), (splits, *kept)) for dtype in dtypes)
    splits_last = [*range(1, len(kept) + 1), 0]
    terms = Formula(passing("load", dtypes), tuple(pick_axes(partial, splits_last) for partial in partials))
    second_stage = Reduction(kept, (splits,), terms, combiners, finish)
    return Formula(passing("total", dtypes), (), partials), reduction_jobs(second_stage, card)
