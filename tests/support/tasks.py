"""Runs a kernel's tasks without a program around them."""

from codegen.cpu.plan import Work
from tests.support.guard_pages import FencedPlan


def run_tasks(tasks, arrays, host, threads=1):
    """Once, on contiguous arrays. Constants, temporaries and scratch need none, and end at forbidden pages."""
    FencedPlan(Work(tasks, bound=arrays), host, threads, at_end=True).run()
