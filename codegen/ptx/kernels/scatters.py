"""Scatters, with no atomics, so that updates to one row apply in order and the bits are repeatable.

Each warp owns 32 columns of every `owners`-th row of the target. It reads all the indices, 32 at a time, and applies
the updates that are its own.
"""

from dataclasses import dataclass

import numpy as np

from codegen.ir import Combiner
from codegen.kernels import Buffer, Scatter
from codegen.llvm.bodies import apply
from codegen.llvm.builder import I32, I64, U64
from codegen.ptx.kernels.job import THREADS, Card, Code, Job, Table
from codegen.ptx.kernels.thread import WARP, ballot, divide, shuffle
from codegen.sizes import ceil_div, power_of_two_above


@dataclass(frozen=True)
class ScatterRoutine:
    """Its table holds the counts of updates, rows, columns and owners, then the indices, updates, target and guard."""

    dtype: np.dtype
    combiner: Combiner | None
    guarded: bool

    def write(self, code: Code) -> None:
        function, (count, rows, width, owners) = code.function, map(code.number, range(4))
        indices, updates, target = code.pointer(4, I64), code.pointer(5, self.dtype), code.pointer(6, self.dtype)
        warp, lane = divide(code.block * THREADS + code.thread, WARP)
        strip, owner = divide(warp, owners)
        column = strip * WARP + lane
        active = strip * WARP < width
        if self.guarded:
            active &= code.pointer(7, active.dtype).load()
        with function.loop(code.index(0), function.select(active, count, 0), WARP) as batch:
            row = (indices + function.minimum(batch.index + lane, count - 1)).load()
            exists = (batch.index + lane < count) & (row.cast(U64) < rows.cast(U64))
            row = row.cast(code.index_dtype)
            with function.while_([ballot(exists & ((row & (owners - 1)) == owner))]) as pending:
                (mine,) = pending.carried
                pending.exit_unless(mine != 0)
                first = function.call("llvm.cttz.i32", [mine, ("i1", "true")], I32)
                slot = target + (shuffle(row, "idx", first) * width + column)
                with function.if_(column < width):
                    update = (updates + ((batch.index + first.cast(code.index_dtype)) * width + column)).load()
                    if self.combiner:
                        update = apply(function, self.combiner, self.dtype, slot.load(), update)
                    slot.store(update)
                pending.next = [mine & (mine - 1)]


def scatter_jobs(kernel: Scatter, card: Card, guard: Buffer | None = None) -> list[Job]:
    """With a `guard`, nothing happens unless that bool is true."""
    count, rows, strips = kernel.indices.size, kernel.target.size // kernel.width, ceil_div(kernel.width, WARP)
    owners = power_of_two_above(min(rows, ceil_div(count, 4), ceil_div(8 * card.multiprocessors, strips)))
    table = Table()
    for number in (count, rows, kernel.width, owners):
        table.number(number)
    table.address(kernel.indices)
    table.address(kernel.updates)
    table.address(kernel.target, written=True)
    table.reads[kernel.target] = None
    if guard is not None:
        table.address(guard)
    routine = ScatterRoutine(kernel.target.dtype, kernel.combiner, guard is not None)
    return [Job(f"scatter {count} rows of {kernel.width}", routine, table, ceil_div(owners * strips * WARP, THREADS))]
