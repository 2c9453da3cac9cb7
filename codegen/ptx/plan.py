"""Everything about a program's run on a GPU that can be decided without the GPU: its launches and its memory."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from codegen.ir import Program
from codegen.kernels import Buffer, Map, Scatter, Schedule, Tuning, copying, dense
from codegen.passes.memory import across_loops, plan_arena
from codegen.passes.pipeline import schedule
from codegen.ptx.control import Course, Router
from codegen.ptx.kernels.job import Card, Job
from codegen.ptx.kernels.maps import map_jobs
from codegen.ptx.kernels.reductions import total_jobs
from codegen.ptx.kernels.scatters import scatter_jobs
from codegen.ptx.launches import Bundle, arrange, bundle
from codegen.sizes import round_up

TUNING = Tuning(
    widest_row_product=96,
    most_region_steps=4000,
    merge_row_sums=False,
    most_unrolled_values=40_000,
    window_alignment=8,
)
LARGEST_STAGED = 1 << 20
"""Kernels carry feeds and results up to this size over the bus themselves, which is quicker than starting a copy."""
ALIGNMENT = 256


class Location(NamedTuple):
    area: Literal["arena", "constants", "staging"]
    offset: int


@dataclass
class Plan:
    schedule: Schedule
    levels: list[list[Bundle]]
    course: Course
    staged: dict[Buffer, Buffer]
    """The twins in pinned host memory of the verdicts, the flags, and small feeds and results."""
    locations: dict[Buffer, Location]
    """Of every buffer but the variables."""
    sizes: dict[str, int]
    """The bytes in each area."""

    @property
    def bundles(self) -> list[Bundle]:
        return [bundle for level in self.levels for bundle in level]


def make_plan(program: Program, card: Card) -> Plan:
    scheduled = schedule(program, TUNING)
    outputs = [*scheduled.results, *filter(None, [scheduled.verdicts])]
    staged = {
        buffer: Buffer(buffer.kind, buffer.dtype, buffer.size)
        for buffer in (*scheduled.feeds, *outputs)
        if 0 < buffer.nbytes <= LARGEST_STAGED or buffer is scheduled.verdicts
    }
    first = [job for feed in scheduled.feeds if feed in staged for job in _copy(staged[feed], feed, card)]
    router, guard, judging = Router(card), None, []
    if (verdicts := scheduled.verdicts) and scheduled.commit:
        guard = Buffer("temporary", np.dtype(bool), 1)
        judging = total_jobs(dense(verdicts, [verdicts.size]), verdicts.size, "min", guard, (), card)
    course = router.route(scheduled.kernels, first, judging)
    work = [job for level in router.levels for job in level]
    last = [job for kernel in scheduled.commit if isinstance(kernel, Map) for job in map_jobs(kernel, card, guard)]
    rows = [job for x in scheduled.commit if isinstance(x, Scatter) for job in scatter_jobs(x, card, guard)]
    for output in (output for output in outputs if output in staged):
        if any(output in job.table.reads for job in work + last) or output.size > 1 << 12:
            last += _copy(output, staged[output], card)
        else:
            staged[output] = output  # Small and only written, so its kernel can write it to the host.
    router.append(course, [*filter(None, [last]), *arrange(rows)])
    staged |= {flag: flag for flag in router.flags}
    return Plan(scheduled, list(map(bundle, router.levels)), course, staged, *locate(scheduled, router, staged))


def _copy(source: Buffer, target: Buffer, card: Card) -> list[Job]:
    return map_jobs(Map((source.size,), copying(dense(source, [source.size]), dense(target, [target.size]))), card)


def locate(
    scheduled: Schedule, router: Router, staged: dict[Buffer, Buffer]
) -> tuple[dict[Buffer, Location], dict[str, int]]:
    levels, lives = router.levels, dict.fromkeys(scheduled.feeds, (0, 0))
    for number, level in enumerate(levels):
        for job in level:
            lives.update((b, (lives.get(b, (number,))[0], number)) for b in (*job.table.reads, *job.table.writes))
    lives.update((result, (lives.get(result, (0,))[0], len(levels))) for result in scheduled.results)

    locations, sizes = {}, {"constants": 0, "staging": 0}

    def append(buffer: Buffer, area: Literal["constants", "staging"]) -> None:
        locations[buffer] = Location(area, sizes[area])
        sizes[area] += round_up(buffer.nbytes, ALIGNMENT)

    for twin in staged.values():
        append(twin, "staging")
    for buffer in lives:
        if buffer.kind == "constant":
            append(buffer, "constants")
    rest = {b: (*life, b.nbytes) for b, life in lives.items() if b not in locations and b.kind != "state"}
    offsets, sizes["arena"] = plan_arena(across_loops(rest, router.loops), ALIGNMENT)
    return locations | {buffer: Location("arena", offset) for buffer, offset in offsets.items()}, sizes
