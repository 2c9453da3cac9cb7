"""Runs a kernel's tasks without a program around them."""

from codegen.cpu.memory import SharedArena
from codegen.cpu.plan import LinkedPlan, Work


def run_tasks(tasks, arrays, host, threads=1):
    """Once, on contiguous arrays. Constants and temporaries need none."""
    plan = LinkedPlan(Work(tasks, bound=arrays), host, threads, SharedArena())
    plan.run()
