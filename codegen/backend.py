"""What a session needs from a back end."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from codegen.ir import Program, Shape

if TYPE_CHECKING:
    from codegen.kernels import Kernel, Schedule


class Occupant(NamedTuple):
    """An array in a plan's memory, with the origins of the work that fills it."""

    nbytes: int
    origins: Sequence[Any]


class OutOfMemory(Exception):
    """A plan or a variable does not fit on the device. Nothing has changed, and the back end is still usable."""

    largest: Sequence[Occupant] = ()


class Storage(Protocol):
    """A variable's memory on the device. It never moves or changes its type."""

    dtype: np.dtype
    shape: Shape

    def read(self) -> np.ndarray:
        """A copy on the host."""

    def write(self, array: np.ndarray) -> None: ...


class Executable(Protocol):
    def __call__(self, *feeds: np.ndarray) -> list[np.ndarray]:
        """Run once, and return new arrays. Raises `CheckFailed`, and then no variable has changed.

        Feeds are aligned C-contiguous arrays of exactly the program's types, and are only read. Calls take turns.
        """


Binder = Callable[[Sequence[Storage]], Executable]
"""Links a prepared program to one storage for each of its `state`. It can be called again, with other storages."""


@dataclass(frozen=True)
class Listing:
    """What a program becomes, as text."""

    summary: str
    ir: str
    llvm: str
    asm: str
    """The host's assembly, or PTX."""
    schedule: Schedule | None = None


class Piece(NamedTuple):
    """Part of a run. `run` returns when its kernels have ended."""

    kernels: tuple[Kernel, ...]
    run: Callable[[], object]


class Backend(Protocol):
    def allocate(self, dtype: np.dtype, shape: Shape) -> Storage: ...

    def prepare(self, program: Program) -> Binder:
        """Optimise and emit a freshly lowered program."""

    def compile(self, program: Program, state: Sequence[Storage]) -> Executable:
        return self.prepare(program)(state)

    def explain(self, program: Program) -> Listing: ...

    def dissect(
        self, program: Program, state: Sequence[Storage], feeds: Sequence[np.ndarray]
    ) -> tuple[Schedule, list[Piece]]:
        """A run in pieces, which may be called in order any number of times. They write `state` whatever the checks."""
