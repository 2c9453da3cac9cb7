"""Where the time of a run goes."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from codegen.backend import Piece
from codegen.kernels.costs import work_by_origin
from graphdiff.graph import Operation
from graphdiff.graph.source import SourceLine
from graphdiff.session.inspection.kernel_table import summarise_kernels
from graphdiff.session.inspection.rehearsal import Rehearsal
from graphdiff.session.inspection.tables import abbreviated, counted, op_types, table
from graphdiff.session.lowering import lower_stage
from graphdiff.session.steps import NativeStep

_SECONDS_OF_ROUNDS = 0.2
_FEWEST_ROUNDS, _MOST_ROUNDS = 3, 200
_LISTED_LINES, _LISTED_KERNELS = 20, 10


class Timing(NamedTuple):
    """A kernel, some kernels that run as one, or a host step."""

    name: str
    seconds: float
    flops: int
    bytes: int
    shares: dict[Operation, float]
    """The fraction that each of the user's ops accounts for, estimated from its arithmetic."""


class Profile:
    """Prints as tables. `kernels` has a `Timing` for each step in order, and `lines` has the seconds of each line."""

    def __init__(self, device: str, kernels: list[Timing]) -> None:
        self.device, self.kernels = device, kernels
        self.seconds = sum(kernel.seconds for kernel in kernels)
        totals: Counter[Any] = Counter()
        self._in_gradients: Counter[Any] = Counter()
        for kernel in kernels:
            for op, share in kernel.shares.items():
                totals.update({op.source: share * kernel.seconds})
                self._in_gradients.update({op.source: share * kernel.seconds * (op.derivative_order > 0)})
        self.lines: dict[SourceLine, float] = dict(totals.most_common())

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Write a Chrome trace, for chrome://tracing or Perfetto, with the kernels end to end."""
        events: list[dict[str, Any]] = [{"ph": "M", "pid": 0, "name": "process_name", "args": {"name": self.device}}]
        start = 0.0
        for kernel in self.kernels:
            details = {
                "flops": kernel.flops,
                "bytes": kernel.bytes,
                "ops": [op.name for op in kernel.shares],
                "lines": [str(source) for source in dict.fromkeys(op.source for op in kernel.shares)],
            }
            duration = kernel.seconds * 1e6
            events.append(
                {"ph": "X", "pid": 0, "tid": 0, "name": kernel.name, "ts": start, "dur": duration, "args": details}
            )
            start += duration
        with open(os.fspath(path), "w", encoding="utf-8") as file:
            json.dump({"traceEvents": events}, file)

    def __repr__(self) -> str:
        by_line = [
            (*self._time(seconds), f"{self._in_gradients[source] / seconds:.0%}", str(source))
            for source, seconds in list(self.lines.items())[:_LISTED_LINES]
            if seconds
        ]
        by_kernel = [
            (
                *self._time(x.seconds),
                abbreviated(x.flops / x.seconds),
                abbreviated(x.bytes / x.seconds),
                x.name,
                op_types(x.shares),
            )
            for x in sorted(self.kernels, key=lambda x: -x.seconds)[:_LISTED_KERNELS]
        ]
        return "\n".join(
            [
                f"Profile on {self.device}: {self.seconds * 1e3:.3f} ms in {counted(len(self.kernels), 'step')}",
                "By line (a fused kernel's time is shared out by arithmetic):",
                *table([("ms", "share", "in gradients", "line"), *by_line], ">>><"),
                "Slowest kernels:",
                *table([("ms", "share", "FLOP/s", "bytes/s", "kernel", "ops"), *by_kernel], ">>>><<"),
            ]
        )

    def _time(self, seconds: float) -> tuple[str, str]:
        return f"{seconds * 1e3:.3f}", f"{seconds / self.seconds:.1%}"


def profile_plan(rehearsal: Rehearsal) -> Profile:
    """Kernels run many times, on copies of the variables. A host step runs once, since it may have effects."""
    backend, timings, numbered = rehearsal.plan.place.backend, [], 0

    def time_stage(step: NativeStep, inputs: list[np.ndarray], specialised: list[np.ndarray]) -> list[np.ndarray]:
        nonlocal numbered
        program, owners = lower_stage(step.stage, [x.shape for x in inputs], specialised)
        state = rehearsal.state(step, owners)
        results = rehearsal.run(program, state, inputs)
        schedule, pieces = backend.dissect(program, list(map(rehearsal.copy, state)), inputs)
        summaries, work = summarise_kernels(schedule, numbered + 1), work_by_origin(schedule.simplified)
        numbered += len(summaries)
        for piece, seconds in zip(pieces, _median_seconds(pieces), strict=True):
            first, *_ = members = [summaries[kernel] for kernel in piece.kernels]
            name = f"#{first.number} {first.loops}" + (f" and {len(members) - 1} more" if members[1:] else "")
            weights = {op: work[op] + 1 for member in members for op in member.ops}
            total = sum(weights.values())
            shares = {op: weight / total for op, weight in weights.items()}
            timings.append(Timing(name, seconds, sum(x.flops for x in members), sum(x.bytes for x in members), shares))
        return results

    def steps() -> Iterator[Any]:
        for step in rehearsal.plan.steps:
            start = perf_counter()
            yield step
            if not isinstance(step, NativeStep):
                timings.append(Timing(f"host step '{step.op.name}'", perf_counter() - start, 0, 0, {step.op: 1.0}))

    rehearsal.walk(time_stage, steps())
    return Profile(rehearsal.plan.place.name, timings)


def _median_seconds(pieces: Sequence[Piece]) -> list[float]:
    rounds: list[list[float]] = []
    deadline = perf_counter() + _SECONDS_OF_ROUNDS
    while len(rounds) < _FEWEST_ROUNDS or (len(rounds) < _MOST_ROUNDS and perf_counter() < deadline):
        moments = [perf_counter()]
        for piece in pieces:
            piece.run()
            moments.append(perf_counter())
        rounds.append(np.maximum(np.diff(moments), 1e-9).tolist())
    return np.median(rounds, 0).tolist()
