"""A run as one call for each kernel, so that each can be timed."""

from collections.abc import Mapping, Sequence

import numpy as np

from codegen.backend import Piece
from codegen.cpu.host import Host
from codegen.cpu.memory import SharedArena, aligned_bytes
from codegen.cpu.plan import LinkedPlan, Work
from codegen.cpu.task import Task
from codegen.kernels import Buffer, Kernel


def link_pieces(
    parts: Sequence[tuple[Sequence[Kernel], Sequence[Task]]],
    arrays: Mapping[Buffer, np.ndarray],
    host: Host,
    threads: int,
) -> list[Piece]:
    """Temporaries lie in one arena, as they do in a whole run, so the caches behave as they do there."""
    offsets, arena_bytes = Work([task for _, tasks in parts for task in tasks]).lay_out_temporaries()
    arena, scratch = aligned_bytes(arena_bytes), SharedArena()
    memory = {buffer: arena[offset : offset + buffer.nbytes] for buffer, offset in offsets.items()} | dict(arrays)
    pieces = []
    for kernels, tasks in parts:
        used = {buffer for task in tasks for buffer in task.buffers}
        plan = LinkedPlan(Work(tasks, bound={x: memory[x] for x in used & memory.keys()}), host, threads, scratch)
        # The function holds the plan, which its native `run` needs but does not keep alive.
        pieces.append(Piece(tuple(kernels), lambda plan=plan: plan.run()))  # type: ignore[misc]
    return pieces
