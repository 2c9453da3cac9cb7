"""Kernels that run other kernels. A value that passes in or out is simply a buffer that both sides name."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from codegen.kernels.formulas import Buffer
from codegen.kernels.nests import Map

if TYPE_CHECKING:
    from codegen.kernels.schedule import Kernel


@dataclass(eq=False, kw_only=True)
class Window(Buffer):
    """A part of `table` that moves from trip to trip, and always lies inside it."""

    table: Buffer
    start: int
    step: int
    alternates: bool = False
    """Whether it is back at its start in every second trip."""

    def offset(self, trip: int) -> int:
        return self.start + self.step * (trip % 2 if self.alternates else trip)


def memory_of(buffer: Buffer) -> Buffer:
    while isinstance(buffer, Window):
        buffer = buffer.table
    return buffer


@dataclass(eq=False)
class Control:
    test: Map
    """Runs first, and writes `flag`."""
    flag: Buffer
    """One int64."""

    @property
    def parts(self) -> list[Kernel]:
        raise NotImplementedError

    @property
    def reads(self) -> list[Buffer]:
        return list(dict.fromkeys(memory_of(buffer) for kernel in self.parts for buffer in kernel.reads))

    @property
    def writes(self) -> list[Buffer]:
        return list(dict.fromkeys(memory_of(buffer) for kernel in self.parts for buffer in kernel.writes))


@dataclass(eq=False)
class Branch(Control):
    """Runs `otherwise` if the flag is 0, and else `then`."""

    then: list[Kernel]
    otherwise: list[Kernel]

    @property
    def parts(self) -> list[Kernel]:
        return [self.test, *self.then, *self.otherwise]


@dataclass(eq=False)
class Loop(Control):
    """Runs `body` and then `advance` until the flag is 0. The flag is a number of trips that are sure to follow."""

    body: list[Kernel]
    advance: Map
    """Adds 1 to `trip`, which `test` set to 0, and writes the flag."""
    trip: Buffer
    windows: list[Window]
    count: int | None
    """The number of trips, if that is known. Then no later kernel reads `trip`."""

    @property
    def parts(self) -> list[Kernel]:
        return [self.test, *self.body, self.advance]


def leaves(kernels: Iterable[Kernel]) -> Iterator[Kernel]:
    """The kernels, with its parts in place of each loop and branch."""
    for kernel in kernels:
        yield from leaves(kernel.parts) if isinstance(kernel, Control) else [kernel]
