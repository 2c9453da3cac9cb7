"""A compiled program, as a function of its feeds."""

from operator import call

import numpy as np

from codegen.cpu.memory import result_maker
from codegen.cpu.plan import LinkedPlan
from codegen.ir import CheckFailed, Program


class CpuExecutable:
    __slots__ = ("_checks", "_feed_types", "_plan", "_result_makers", "_run")

    def __init__(self, program: Program, plan: LinkedPlan) -> None:
        self._plan, self._run = plan, plan.run
        self._result_makers = [result_maker(result.dtype, result.shape) for result in program.results]
        self._checks = [(check.message, check.origin) for check in program.checks]
        self._feed_types = [(feed.dtype, feed.shape) for feed in program.feeds]

    def __call__(self, *feeds: np.ndarray) -> list[np.ndarray]:
        results = [*map(call, self._result_makers)]
        if status := self._run(*feeds, *results):
            raise self._failure(status)
        return results

    def _failure(self, status: int) -> Exception:
        if status > 0:
            return CheckFailed(*self._checks[status - 1])
        types = ", ".join(f"{dtype}{list(shape)}" for dtype, shape in self._feed_types)
        return ValueError(f"The feeds do not have the types that the program was compiled for: ({types}).")
