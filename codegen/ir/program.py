"""A stage of a run, as a pure function: (feeds, state) to (results, writes)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from codegen.ir.values import Input, Value


@dataclass(frozen=True)
class Check:
    """A scalar bool that must be true, or else the run fails and writes nothing."""

    holds: Value
    message: str
    origin: Any = None
    details: tuple[Value, ...] = ()
    describe: Callable[..., str] | None = None
    """Makes a fuller message from the arrays of `details`, which no back end computes unless they are results too."""


class CheckFailed(Exception):
    """The first of a program's checks that did not hold."""

    def __init__(self, message: str, origin: Any) -> None:
        super().__init__(message)
        self.message, self.origin = message, origin


@dataclass(frozen=True)
class Program:
    feeds: tuple[Input, ...]
    results: tuple[Value, ...]
    state: tuple[Input, ...] = ()
    """Variables, which stay on the device between runs."""
    writes: dict[Input, Value] = field(default_factory=dict)
    """The new values of some of `state`, each with the type of the old one."""
    checks: tuple[Check, ...] = ()

    @property
    def roots(self) -> list[Value]:
        return [*(check.holds for check in self.checks), *self.results, *self.writes.values()]

    def with_roots(self, roots: Sequence[Value]) -> "Program":
        return self.map_roots(dict(zip(self.roots, roots, strict=True)).__getitem__)

    def map_roots(self, change: Callable[[Value], Value]) -> "Program":
        return replace(
            self,
            results=tuple(map(change, self.results)),
            writes={variable: change(value) for variable, value in self.writes.items()},
            checks=tuple(replace(check, holds=change(check.holds)) for check in self.checks),
        )
