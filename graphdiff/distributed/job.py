"""This process's part in the job: its rank, and its share of the machine."""

import os
from typing import TYPE_CHECKING, Any

from graphdiff.distributed.endings import end_with
from graphdiff.session.placement import Placer

if TYPE_CHECKING:
    from graphdiff.distributed.world import World

_world: "World | None" = None


def init(comm: Any = None) -> None:
    """Join the processes that `mpiexec` started, or those of the mpi4py communicator `comm`. Call it before a session.

    Without `mpiexec`, the world is this process alone. A second call does nothing.
    """
    global _world
    if _world is not None:
        return
    from graphdiff.distributed.world import MPI, World

    if not isinstance(comm, MPI.Intracomm | None):
        raise TypeError(f"comm must be an mpi4py communicator, not {comm!r}")
    _world = World(MPI.COMM_WORLD if comm is None else comm)
    if _world.size > 1:
        end_with(_world)
    if _world.machine.size > 1:
        _share_machine(_world.machine)


def _share_machine(machine: Any) -> None:
    from codegen.cpu.host import allowed_cores, core_quota

    mine = allowed_cores()
    # A launcher may already have bound each rank to its own cores, or each group of ranks to a socket.
    sharers = [rank for rank, cores in enumerate(machine.allgather(mine)) if cores & mine]
    share = len(range(sharers.index(machine.rank), len(mine), len(sharers)))
    if os.environ.get("GRAPHDIFF_THREADS", "").strip() in ("", "0"):
        os.environ["GRAPHDIFF_THREADS"] = str(max(1, min(share, core_quota() // machine.size)))
    Placer.own_gpu = machine.rank


def current_world() -> "World":
    if _world is None:
        raise ValueError("graphdiff.distributed is not initialised: call init() first")
    return _world


def is_initialized() -> bool:
    """Whether `init` has been called, and `shutdown` has not."""
    return _world is not None


def shutdown() -> None:
    """Take no further part in collectives. MPI itself ends with the process."""
    global _world
    _world = None


def rank() -> int:
    """This process's number, from 0 to `size() - 1`."""
    return current_world().rank


def size() -> int:
    """How many processes there are."""
    return current_world().size


def local_rank() -> int:
    """This process's number among those on its machine."""
    return current_world().machine.rank


def local_size() -> int:
    """How many of the processes are on this machine."""
    return current_world().machine.size
