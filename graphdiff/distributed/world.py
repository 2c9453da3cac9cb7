"""Exchanging arrays between ranks. Importing this starts MPI.

MPI hangs or mixes up data when ranks make different calls. So before each exchange, and before they exit, the ranks
compare a description of what they are about to do.
"""

import threading
import time
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from graphdiff.formats.extras import require
from graphdiff.graph import Operation
from graphdiff.graph.errors import FailedPreconditionError, UnknownError

MPI = require("mpi4py.MPI", "mpi")

Call = tuple[str, ...]
"""The op, and then a line for each thing that must be the same on all ranks."""
_LEAVING: Call = ("the end of the program",)
_SPIN_SECONDS = 0.002
"""Longer than ranks that do equal work usually wait for each other."""
_LONGEST_NAP = 0.001
_LISTED = 4


class World:
    def __init__(self, comm: Any) -> None:
        self._comm = comm.Dup()  # The program may use `comm` too.
        self.rank, self.size = comm.rank, comm.size
        self.machine = comm.Split_type(MPI.COMM_TYPE_SHARED)
        self._add_halves = MPI.Op.Create(_add_halves, commute=True)
        self._lock = threading.Lock()
        self._unfinished: Any = None
        """The request that opened an exchange, until the exchange ends. It keeps the request's buffer alive."""

    def sum(self, op: Operation, call: Call, array: np.ndarray) -> np.ndarray:
        total = np.empty(array.shape, array.dtype)
        with self._together(op, call):
            self._comm.Allreduce(_wire(array), _wire(total), self._add_halves if array.dtype == np.float16 else MPI.SUM)
        return total

    def gather(self, op: Operation, call: Call, array: np.ndarray) -> tuple[np.ndarray, int]:
        """All ranks' rows, and the place of this rank's first."""
        rows = np.empty(self.size, np.int64)
        with self._together(op, call):
            self._comm.Allgather(np.array(len(array), np.int64), rows)
            joined = np.empty((rows.sum(), *array.shape[1:]), array.dtype)
            self._comm.Allgatherv(_wire(array), (_wire(joined), rows * joined[:1].size))
        return joined, rows[: self.rank].sum()

    def broadcast(self, op: Operation, call: Call, array: np.ndarray, root: int) -> np.ndarray:
        copy = array.copy()
        with self._together(op, call):
            self._comm.Bcast(_wire(copy), root)
        return copy

    def leave(self) -> bool:
        """Wait until all ranks are leaving, unless they are out of step. Any that starts an exchange gets an error."""
        with self._lock:
            if self._unfinished is not None:
                return False
            while self._differences(_LEAVING):
                pass
        return True

    def abort(self) -> None:
        """End every process of the job."""
        self._comm.Abort(1)

    def is_closed(self) -> bool:
        return MPI.Is_finalized()

    @contextmanager
    def _together(self, op: Operation, call: Call) -> Iterator[None]:
        with self._lock:
            if self._unfinished is not None:
                raise UnknownError.at(op, "an earlier collective was interrupted, so the ranks are out of step")
            if calls := self._differences(call):
                self._unfinished = None
                raise _disagreement(op, calls)
            yield
            self._unfinished = None

    def _differences(self, call: Call) -> list[Call]:
        """Every rank's call, or nothing if all are the same."""
        digest = zlib.crc32("\n".join(call).encode())
        bounds = np.array([digest, -digest], np.int64)
        self._unfinished = self._comm.Iallreduce(MPI.IN_PLACE, bounds, MPI.MAX)
        _wait(self._unfinished)
        return [] if bounds[0] == -bounds[1] else self._comm.allgather(call)


def _wait(request: Any) -> None:
    """MPI's own wait would hold a core that a late rank may need, and would put off Ctrl-C."""
    start = time.perf_counter()
    while not request.Test():
        waited = time.perf_counter() - start
        if waited > _SPIN_SECONDS:
            time.sleep(min(waited / 100, _LONGEST_NAP))


def _wire(array: np.ndarray) -> np.ndarray:
    """The elements as a vector. MPI has no float16."""
    return array.ravel().view(np.uint16) if array.dtype == np.float16 else array.ravel()


def _add_halves(addend: Any, total: Any, _: Any) -> None:
    halves = np.frombuffer(total, np.float16)
    halves += np.frombuffer(addend, np.float16)


def _disagreement(op: Operation, calls: list[Call]) -> Exception:
    if _LEAVING in calls:
        gone = _name_ranks([rank for rank, call in enumerate(calls) if call == _LEAVING])
        return UnknownError.at(op, f"{gone} exited without running it\nEvery rank must take the same number of steps.")
    line = next(line for line in range(max(map(len, calls))) if len({call[line : line + 1] for call in calls}) > 1)
    holders = defaultdict(list)
    for rank, call in enumerate(calls):
        holders[call[line] if line < len(call) else "nothing more"].append(rank)
    found = "; ".join(f"{what} on {_name_ranks(ranks)}" for what, ranks in list(holders.items())[:_LISTED])
    if line:
        return FailedPreconditionError.at(op, f"it differs between ranks: {found}")
    hint = "Every rank must build the same collectives in the same order, and fetch the same ones."
    return FailedPreconditionError.at(op, f"the ranks are at different collectives: {found}\n{hint}")


def _name_ranks(ranks: list[int]) -> str:
    more = f" and {len(ranks) - _LISTED} more" if len(ranks) > _LISTED else ""
    return f"rank{'s' * (len(ranks) > 1)} {', '.join(map(str, ranks[:_LISTED]))}{more}"
