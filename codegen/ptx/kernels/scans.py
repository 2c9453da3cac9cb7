"""Scans. A thread walks one segment of a line; the segments' totals are scanned in turn, to start each one off."""

from dataclasses import dataclass

import numpy as np

from codegen.ir import Combiner
from codegen.ir.functions import identity
from codegen.kernels import Buffer, Scan
from codegen.llvm.bodies import apply
from codegen.ptx.kernels.job import THREADS, Card, Code, Job, Table
from codegen.ptx.kernels.thread import divide
from codegen.sizes import ceil_div

_SEGMENT = 64


@dataclass(frozen=True)
class ScanRoutine:
    """Its table holds the three extents, then the source, the target and the carries."""

    dtype: np.dtype
    combiner: Combiner
    totals_only: bool
    """Whether the target takes one total for each segment."""
    has_carries: bool

    def write(self, code: Code) -> None:
        function, (outer, length, inner) = code.function, map(code.number, range(3))
        source, target = code.pointer(3, self.dtype), code.pointer(4, self.dtype)
        flat = code.block * THREADS + code.thread
        rest, column = divide(flat, inner)
        line, segment = divide(rest, divide(length + (_SEGMENT - 1), _SEGMENT)[0])
        with function.if_(line < outer):
            empty = [function.constant(identity(self.combiner, self.dtype), self.dtype)]
            carry = empty
            if self.has_carries:
                previous = code.pointer(5, self.dtype) + (flat - inner)
                carry = function.choose(segment > 0, lambda: [previous.load()], lambda: empty)
            start = segment * _SEGMENT
            with function.loop(start, function.minimum(start + _SEGMENT, length), carried=carry) as loop:
                position = (line * length + loop.index) * inner + column
                loop.next = [apply(function, self.combiner, self.dtype, loop.carried[0], (source + position).load())]
                if not self.totals_only:
                    (target + position).store(loop.next[0])
            if self.totals_only:
                (target + flat).store(loop.results[0])


def scan_jobs(kernel: Scan, card: Card) -> list[Job]:
    dtype, segments = kernel.source.dtype, ceil_div(kernel.length, _SEGMENT)
    count = kernel.outer * segments * kernel.inner

    def job(target: Buffer, carries: Buffer | None = None) -> Job:
        table = Table()
        for extent in (kernel.outer, kernel.length, kernel.inner):
            table.number(extent)
        table.address(kernel.source)
        table.address(target, written=True)
        if carries:
            table.address(carries)
        routine = ScanRoutine(dtype, kernel.combiner, target is not kernel.target, carries is not None)
        return Job(f"scan {[kernel.outer, kernel.length, kernel.inner]}", routine, table, ceil_div(count, THREADS))

    if segments == 1:
        return [job(kernel.target)]
    totals, carries = Buffer("temporary", dtype, count), Buffer("temporary", dtype, count)
    of_totals = Scan(kernel.outer, segments, kernel.inner, kernel.combiner, totals, carries)
    return [job(totals), *scan_jobs(of_totals, card), job(kernel.target, carries)]
