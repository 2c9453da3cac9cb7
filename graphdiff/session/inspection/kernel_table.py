"""A stage's kernels in the user's terms."""

from collections import defaultdict
from typing import NamedTuple

from codegen.kernels import Kernel, Schedule
from codegen.kernels.costs import flops, traffic
from codegen.kernels.printer import describe_loops
from graphdiff.graph import Operation
from graphdiff.session.inspection.tables import abbreviated, counted, op_types, table

_MOST_LINES = 6
_MOST_KERNELS = 200


class KernelSummary(NamedTuple):
    number: int
    loops: str
    flops: int
    bytes: int
    ops: list[Operation]
    not_fused: dict[int, str]
    """Why it is not part of each of the kernels whose results it reads, by their numbers."""


def summarise_kernels(schedule: Schedule, first: int) -> dict[Kernel, KernelSummary]:
    numbers = {kernel: number for number, kernel in enumerate(schedule.kernels + schedule.commit, first)}
    commit = set(schedule.commit)
    return {
        kernel: KernelSummary(
            number,
            ("commit " if kernel in commit else "") + describe_loops(kernel),
            flops(kernel),
            traffic(kernel),
            sorted(schedule.origins.get(kernel, []), key=lambda op: op.index),
            {numbers[other]: reason for other, reason in schedule.apart.get(kernel, {}).items()},
        )
        for kernel, number in numbers.items()
    }


def kernel_table(kernels: list[KernelSummary]) -> list[str]:
    """Each kernel, then the user's lines in it, then the fusions that were refused."""
    if not kernels:
        return []
    shown = kernels[:_MOST_KERNELS]
    rows = [(str(x.number), abbreviated(x.flops), abbreviated(x.bytes), x.loops) for x in shown]
    total = ("all", abbreviated(sum(x.flops for x in kernels)), abbreviated(sum(x.bytes for x in kernels)), "")
    heading, *titles, last = table([("#", "FLOPs", "bytes", "kernel"), *rows, total], ">>><")
    indent, lines = " " * (heading.index("kernel") + 2), [heading]
    for kernel, title in zip(shown, titles, strict=True):
        lines += [title, *(indent + line for line in _sources(kernel.ops) + _refusals(kernel))]
    if len(kernels) > len(shown):
        lines.append(f"... and {counted(len(kernels) - len(shown), 'more kernel')}, in `kernels`")
    return [*lines, last]


def _sources(ops: list[Operation]) -> list[str]:
    by_line = defaultdict(list)
    for op in ops:
        by_line[op.source].append(op)
    largest = sorted(by_line, key=lambda source: -len(by_line[source]))[:_MOST_LINES]
    lines = [f"{op_types(members)}  at {source}" for source, members in by_line.items() if source in largest]
    return lines + [f"and {counted(len(by_line) - len(largest), 'more line')}"] * (len(by_line) > len(largest))


def _refusals(kernel: KernelSummary) -> list[str]:
    by_reason = defaultdict(list)
    for number, reason in sorted(kernel.not_fused.items()):
        by_reason[reason].append(f"#{number}")
    return [
        f"not fused with {', '.join(numbers[:4] + ['...'] * (len(numbers) > 4))}: {reason}"
        for reason, numbers in by_reason.items()
    ]
