"""Compiles programs for this machine's processor."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from codegen.backend import Backend, Binder, Executable, Listing, Piece, Storage
from codegen.cpu.bands import Chain, Nest, chain_kernels, emit_chain
from codegen.cpu.batches import together
from codegen.cpu.control import emit_control
from codegen.cpu.executable import CpuExecutable
from codegen.cpu.host import Host, current_host, default_threads
from codegen.cpu.listing import listing
from codegen.cpu.memory import HostStorage, SharedArena
from codegen.cpu.nests import emit_map, emit_reduction, emit_scan, emit_scatter, is_tiny
from codegen.cpu.pieces import link_pieces
from codegen.cpu.plan import LinkedPlan, Work
from codegen.cpu.products import emit_contraction
from codegen.cpu.rows import emit_region, tuning
from codegen.cpu.task import Task
from codegen.ir import Program, Shape
from codegen.kernels import (
    Branch,
    Contraction,
    Kernel,
    Loop,
    Map,
    Reduction,
    RowRegion,
    Scan,
    Scatter,
    Schedule,
    as_reduction,
)
from codegen.occupants import naming_largest
from codegen.passes.pipeline import schedule

_MOST_THREADS = 1024


class CpuBackend(Backend):
    """`threads` counts the calling thread.

    The executables of one back end share their temporaries' memory, so they must take turns.
    """

    def __init__(self, threads: int | None = None, host: Host | None = None) -> None:
        if threads is not None and threads < 1:
            raise ValueError(f"threads must be at least 1, but is {threads}.")
        self.threads = min(threads or default_threads(), _MOST_THREADS)
        self.host = host or current_host()
        self._arena = SharedArena()

    def allocate(self, dtype: np.dtype, shape: Shape) -> Storage:
        return HostStorage(dtype, shape)

    def prepare(self, program: Program) -> Binder:
        scheduled = schedule(program, tuning(self.host))
        return partial(self._link, scheduled, emit_schedule(scheduled, self.host))

    def _link(self, scheduled: Schedule, work: Work, state: Sequence[Storage]) -> Executable:
        arrays = (cast(HostStorage, storage).array for storage in state)
        work = replace(work, bound=dict(zip(scheduled.state, arrays, strict=True)))
        with naming_largest(scheduled):
            return CpuExecutable(scheduled.program, LinkedPlan(work, self.host, self.threads, self._arena))

    def explain(self, program: Program) -> Listing:
        scheduled = schedule(program, tuning(self.host))
        return listing(scheduled, emit_schedule(scheduled, self.host), self.host, self.threads)

    def dissect(
        self, program: Program, state: Sequence[Storage], feeds: Sequence[np.ndarray]
    ) -> tuple[Schedule, list[Piece]]:
        scheduled = schedule(program, tuning(self.host))
        units = [*chain_kernels(scheduled.kernels, scheduled, self.host), *scheduled.commit]
        parts = [(x.kernels if isinstance(x, Chain) else [x], _emit_unit(x, scheduled, self.host)) for x in units]
        arrays = [
            *feeds,
            *(cast(HostStorage, x).array for x in state),
            *(np.empty(x.size, x.dtype) for x in scheduled.results),
        ]
        bound = dict(zip(scheduled.feeds + scheduled.state + scheduled.results, arrays, strict=True))
        return scheduled, link_pieces(parts, bound, self.host, self.threads)


def emit_schedule(scheduled: Schedule, host: Host) -> Work:
    tasks = _emit_run(scheduled.kernels, scheduled, host)
    maps = [task for kernel in scheduled.commit if isinstance(kernel, Map) for task in emit_map(kernel, host)]
    rows = [task for kernel in scheduled.commit if isinstance(kernel, Scatter) for task in emit_scatter(kernel, host)]
    return Work(tasks, together(maps, host) + rows, scheduled.verdicts, scheduled.feeds + scheduled.results)


def _emit_run(kernels: Sequence[Kernel], scheduled: Schedule, host: Host) -> list[Task]:
    return [task for unit in chain_kernels(kernels, scheduled, host) for task in _emit_unit(unit, scheduled, host)]


def _emit_unit(unit: Kernel | Chain, scheduled: Schedule, host: Host) -> list[Task]:
    if isinstance(unit, Branch | Loop):
        return emit_control(unit, host, lambda kernels: _emit_run(kernels, scheduled, host))
    return emit_kernel(unit, host)


def emit_kernel(kernel: Nest | Scan | Scatter | RowRegion | Chain, host: Host) -> list[Task]:
    match kernel:
        case Chain():
            return emit_chain(kernel, host)
        case Map():
            return emit_map(kernel, host)
        case Reduction():
            return emit_reduction(kernel, host)
        case Scan():
            return emit_scan(kernel, host)
        case Scatter():
            return emit_scatter(kernel, host)
        case Contraction() if is_tiny(kernel):
            return emit_reduction(as_reduction(kernel), host)
        case Contraction():
            return emit_contraction(kernel, host)
        case RowRegion():
            return emit_region(kernel, host)
