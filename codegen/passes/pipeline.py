"""From a program to its kernels: legalise, simplify, form row regions, fuse."""

from dataclasses import replace

import numpy as np

from codegen.ir import Program, Value
from codegen.kernels import Buffer, Schedule, Tuning
from codegen.passes.control import simplify_with_control
from codegen.passes.control.nesting import BlockFlattener
from codegen.passes.fuse.commit import plan_updates
from codegen.passes.fuse.layouts import strided
from codegen.passes.fuse.nests import Draft, write_map
from codegen.passes.fuse.nodes import Read, Store, given, read, store
from codegen.passes.fuse.scatters import RowWrite, scatters_between, stage_rows
from codegen.passes.legalise import legalise
from codegen.passes.writing import Writer


def schedule(program: Program, tuning: Tuning) -> Schedule:
    simplified = simplify_with_control(legalise(program), tuning)
    return fuse(replace(program, checks=simplified.checks), simplified, tuning)


def fuse(program: Program, simplified: Program, tuning: Tuning) -> Schedule:
    """The kernels of `simplified`, which is `program` in legal form."""
    checks = len(simplified.checks)
    plan = Schedule(
        program,
        simplified,
        feeds=[Buffer("feed", x.dtype, x.size) for x in simplified.feeds],
        state=[Buffer("state", x.dtype, x.size) for x in simplified.state],
        results=[Buffer("result", x.dtype, x.size) for x in simplified.results],
        kernels=[],
        verdicts=Buffer("temporary", np.dtype(bool), checks) if checks else None,
        commit=[],
    )
    writer = Writer(plan, tuning)
    outputs, writes, rows = _stores(plan, BlockFlattener(writer))
    writer.prepare(outputs, writes)
    updates = plan_updates(writes, outputs, tuning.most_instructions)
    kept = [*map(writer.keep, outputs), *(node for update in updates for node in update.needs)]
    plan.kernels += writer.write(writer.group(kept))
    for update in updates:
        plan.commit.append(write_map(Draft(update.stores, set(update.nodes)), writer.buffers))
        writer.credit(plan.commit[-1], reversed(update.nodes))
    for write in rows:
        plan.commit.append(write.kernel)
        writer.credit(write.kernel, write.stores)
    return plan


def _stores(plan: Schedule, flattener: BlockFlattener) -> tuple[list[Store], list[Store], list[RowWrite]]:
    """The stores of the verdicts, results and staged rows, those of whole variables, and the writes of rows."""
    program = plan.simplified
    buffers = zip(program.feeds + program.state, plan.feeds + plan.state, strict=True)
    inputs: dict[Value, Read] = {value: read(given(buffer)) for value, buffer in buffers}
    reads = flattener.run([root for root in program.roots if root.size], inputs)
    outputs = []
    if plan.verdicts is not None:
        verdicts = given(plan.verdicts)
        for position, check in enumerate(program.checks):
            outputs.append(store(reads[check.holds], read(verdicts, strided((), (), position)), check.origin))
    for value, buffer in zip(program.results, plan.results, strict=True):
        if value.size:
            outputs.append(store(reads[value], read(given(buffer)), value.origin))
    writes, rows, variables = [], [], dict(zip(program.state, plan.state, strict=True))
    for old, new in program.writes.items():
        if new.size and reads[new] != reads[old]:
            scatters = scatters_between(old, new)
            rows += [stage_rows(scatter, reads, variables[old]) for scatter in scatters]
            writes += [] if scatters else [store(reads[new], reads[old], new.origin)]
    return outputs + [staging for write in rows for staging in write.stores], writes, rows
