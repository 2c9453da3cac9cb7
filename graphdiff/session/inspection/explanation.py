"""What a run becomes, as text."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property, partial

import numpy as np

from codegen import ir
from codegen.backend import Listing
from graphdiff.session.inspection.kernel_table import KernelSummary, kernel_table, summarise_kernels
from graphdiff.session.inspection.rehearsal import Rehearsal
from graphdiff.session.inspection.tables import counted
from graphdiff.session.lowering import lower_stage
from graphdiff.session.plan import Plan
from graphdiff.session.steps import NativeStep


class Explanation:
    """Prints as a summary of a plan. It holds a record of each of the `kernels`, and the text of its stages."""

    def __init__(self, summary: str, kernels: list[KernelSummary], listings: Sequence[Listing], is_ptx: bool) -> None:
        self.kernels = kernels
        self._summary, self._listings, self._is_ptx = summary, listings, is_ptx

    @cached_property
    def ir(self) -> str:
        """The optimised primitive IR."""
        return "\n".join(listing.ir for listing in self._listings)

    @cached_property
    def llvm(self) -> str:
        """The LLVM IR."""
        return "\n".join(listing.llvm for listing in self._listings)

    @cached_property
    def asm(self) -> str:
        """The host's assembly, or the PTX of a plan for a GPU."""
        return "\n".join(listing.asm for listing in self._listings)

    @property
    def ptx(self) -> str:
        """The PTX of a plan for a GPU."""
        if not self._is_ptx:
            raise AttributeError('a plan for the CPU has no PTX; pass a target, as in explain(..., target="sm_90")')
        return self.asm

    def __repr__(self) -> str:
        return self._summary


def explain_plan(rehearsal: Rehearsal, target: str | None) -> Explanation:
    """Stages before the last are run without their writes, since later shapes may depend on what they compute."""
    plan = rehearsal.plan
    list_program = _lister(plan, target)
    stages = [step for step in plan.steps if isinstance(step, NativeStep)]
    listings: dict[NativeStep, Listing] = {}

    def explain_stage(step: NativeStep, inputs: list[np.ndarray], specialised: list[np.ndarray]) -> list[np.ndarray]:
        program, owners = lower_stage(step.stage, [x.shape for x in inputs], specialised)
        listings[step] = list_program(program)
        return [] if step is stages[-1] else rehearsal.run(program, rehearsal.state(step, owners), inputs)

    rehearsal.walk(explain_stage, plan.steps[: plan.steps.index(stages[-1]) + 1] if stages else [])

    hosts = len(plan.steps) - len(stages)
    counts = [counted(len(plan.ops), "op"), counted(len(stages), "native stage"), counted(hosts, "host step")]
    lines = [f"Plan for {target or plan.place.name}: {', '.join(counts)}"]
    kernels: list[KernelSummary] = []
    for step in plan.steps:
        if isinstance(step, NativeStep):
            schedule = listings[step].schedule
            own = list(summarise_kernels(schedule, len(kernels) + 1).values()) if schedule else []
            kernels += own
            lines.append(f"Stage {stages.index(step) + 1}: {counted(len(step.stage.nodes), 'op')}")
            lines += [f"  {line}" for line in listings[step].summary.splitlines() + kernel_table(own)]
        else:
            lines.append(f"Host step: {step.op} at {step.op.source}")
    is_ptx = target is not None or plan.place.kind == "GPU"
    return Explanation("\n".join(lines), kernels, list(listings.values()), is_ptx)


def _lister(plan: Plan, target: str | None) -> Callable[[ir.Program], Listing]:
    if target is None:
        return plan.place.backend.explain
    if not isinstance(target, str) or not re.fullmatch(r"sm_\d+[a-z]?", target):
        raise ValueError(f'target must name a GPU architecture, such as "sm_90", not {target!r}')
    from codegen.ptx.backend import explain

    return partial(explain, architecture=target)
