"""A run as one replay for each kernel, so that each can be timed."""

from dataclasses import replace

from codegen.ir import Program
from codegen.kernels import Kernel
from codegen.passes.pipeline import schedule
from codegen.ptx.kernels import jobs_for
from codegen.ptx.kernels.job import Card, Job
from codegen.ptx.launches import arrange, bundle
from codegen.ptx.plan import TUNING, Plan, _locate


def plan_apart(program: Program, card: Card) -> tuple[Plan, dict[Kernel, slice]]:
    """A plan in which no two kernels share a level, and each kernel's levels. The feeds last from run to run."""
    scheduled = schedule(program, TUNING)
    levels: list[list[Job]] = []
    spans = {}
    for kernel in scheduled.kernels + scheduled.commit:
        start = len(levels)
        levels += arrange(jobs_for(kernel, card))
        spans[kernel] = slice(start, len(levels))
    staged = {scheduled.verdicts: scheduled.verdicts} if scheduled.verdicts else {}
    memory = _locate(replace(scheduled, results=scheduled.results + scheduled.feeds), levels, staged)
    return Plan(scheduled, [bundle(level) for level in levels], staged, *memory), spans
