"""A run as one replay for each kernel, so that each can be timed."""

from dataclasses import replace

from codegen.ir import Program
from codegen.kernels import Kernel
from codegen.passes.pipeline import schedule
from codegen.ptx.control import Course, Router
from codegen.ptx.kernels.job import Card
from codegen.ptx.launches import bundle
from codegen.ptx.plan import TUNING, Plan, locate


def plan_apart(program: Program, card: Card) -> tuple[Plan, dict[Kernel, Course]]:
    """A plan in which no two kernels share a level, and each kernel's course. The feeds last from run to run."""
    scheduled, router = schedule(program, TUNING), Router(card)
    courses = {kernel: router.route([kernel]) for kernel in [*scheduled.kernels, *scheduled.commit]}
    staged = {buffer: buffer for buffer in filter(None, [scheduled.verdicts, *router.flags])}
    memory = locate(replace(scheduled, results=scheduled.results + scheduled.feeds), router, staged)
    whole = [part for course in courses.values() for part in course]
    return Plan(scheduled, list(map(bundle, router.levels)), whole, staged, *memory), courses
