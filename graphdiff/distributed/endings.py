"""Ending the whole job when one process ends, so that no other waits for ever."""

import atexit
import io
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stderr, suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphdiff.distributed.world import World

_process = os.getpid()
"""A fork inherits the hooks, but is no part of the job."""
_worlds: "list[World]" = []


def end_with(world: "World") -> None:
    """From now on, an uncaught exception aborts `world`, and any other exit is announced to it."""
    global _process
    _process = os.getpid()
    _worlds.append(world)
    atexit.register(_leave, world)
    _catch_exceptions()  # Again, in case the program has set a hook of its own.


def _catch_exceptions() -> None:
    if not isinstance(sys.excepthook, _Hook):
        sys.excepthook = _Hook(sys.excepthook)


class _Hook:
    def __init__(self, show: Callable[..., Any]) -> None:
        self._show = show

    def __call__(self, *exception: Any) -> None:
        if os.getpid() != _process or (_worlds and _worlds[-1].is_closed()):
            self._show(*exception)
            return
        # Written in one piece, since other ranks may be failing too.
        with redirect_stderr(io.StringIO()) as report:
            self._show(*exception)
        if _worlds:
            _abort(_worlds[-1], report.getvalue())
        else:
            _say_last(report.getvalue())
            os.kill(_process, signal.SIGKILL)


def _leave(world: "World") -> None:
    if os.getpid() == _process and not world.is_closed():
        _flush()
        if not world.leave():
            _abort(world, "it was interrupted in a collective, which the other ranks cannot finish.\n")


def _abort(world: "World", reason: str) -> None:
    _say_last(f"Rank {world.rank} of {world.size} failed: {reason}")
    world.abort()


def _say_last(text: str) -> None:
    _flush()
    os.write(2, text.encode(errors="backslashreplace"))
    time.sleep(0.2)  # The launcher drops output that it has not yet passed on.


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


# If a process fails before it starts MPI, MPICH's mpiexec ends the others only when the failure is a signal.
if os.environ.get("PMI_SIZE", "1") != "1":
    _catch_exceptions()
