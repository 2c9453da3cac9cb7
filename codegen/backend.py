"""What a session needs from a back end."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from codegen.ir import Program, Shape


class OutOfMemory(Exception):
    """A plan or a variable does not fit on the device. Nothing has changed, and the back end is still usable."""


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

        Feeds are aligned C-contiguous arrays of exactly the program's types, and are only read. One call runs at a time.
        """


@dataclass(frozen=True)
class Listing:
    """What a program becomes, as text."""

    summary: str
    ir: str
    llvm: str
    asm: str
    """The host's assembly, or PTX."""


class Backend(Protocol):
    def allocate(self, dtype: np.dtype, shape: Shape) -> Storage: ...

    def compile(self, program: Program, state: Sequence[Storage]) -> Executable:
        """Optimise and compile a freshly lowered program, bound to one storage for each of `program.state`."""

    def explain(self, program: Program) -> Listing: ...
