"""From a program to its kernels: legalise, simplify, form row regions, fuse."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from codegen.ir import Program, Value
from codegen.kernels import Buffer, Schedule, Tuning
from codegen.passes.fuse.commit import plan_updates
from codegen.passes.fuse.flatten import flatten
from codegen.passes.fuse.groups import form_groups
from codegen.passes.fuse.layouts import strided
from codegen.passes.fuse.nests import Buffers, Draft, write_map, write_nest
from codegen.passes.fuse.nodes import Node, Source, Store, given, in_order, place_parts, read, store
from codegen.passes.fuse.ordering import order_for_memory
from codegen.passes.fuse.reasons import explain_boundaries
from codegen.passes.fuse.scatters import RowWrite, scatters_between, stage_rows
from codegen.passes.legalise import legalise
from codegen.passes.regions import Region, form_regions
from codegen.passes.simplify import simplify


def schedule(program: Program, tuning: Tuning) -> Schedule:
    simplified = simplify(legalise(program))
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
    outputs, writes, rows = _stores(plan)
    plan.notes += form_regions([*outputs, *writes], tuning)
    place_parts(in_order([*outputs, *writes]))
    updates = plan_updates(writes, outputs, tuning.most_instructions)

    buffers = Buffers()
    kept = _write_in_place(outputs, buffers) + [node for update in updates for node in update.needs]
    written = {}
    for group in order_for_memory(form_groups(in_order(kept), kept, tuning.most_instructions)):
        if isinstance(region := group.roots[0], Region):
            plan.kernels.append(region.write(buffers))
            plan.origins[plan.kernels[-1]] = _origins(region.nodes)
        elif (kernel := write_nest(group, buffers)) is not None:
            plan.kernels.append(kernel)
            plan.origins[kernel] = _origins([*group.totals, *reversed(group.inlined), *group.roots])
        else:
            continue
        written[group] = plan.kernels[-1]
    plan.apart = explain_boundaries(written, tuning.most_instructions)
    for update in updates:
        plan.commit.append(write_map(Draft(update.stores, set(update.nodes)), buffers))
        plan.origins[plan.commit[-1]] = _origins(reversed(update.nodes))
    plan.commit += [write.kernel for write in rows]
    plan.origins.update((write.kernel, _origins(write.stores)) for write in rows)
    return plan


def _stores(plan: Schedule) -> tuple[list[Store], list[Store], list[RowWrite]]:
    """The stores of the verdicts, results and staged rows, those of whole variables, and the writes of rows."""
    program = plan.simplified
    inputs: dict[Value, Node] = dict(
        zip(program.feeds + program.state, map(given, plan.feeds + plan.state), strict=True)
    )
    reads = flatten([root for root in program.roots if root.size], inputs)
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


def _write_in_place(outputs: Sequence[Store], buffers: Buffers) -> list[Node]:
    """The nodes to store. Where it can, a result's buffer becomes the memory of the node that computes it."""
    kept: list[Node] = []
    for output in outputs:
        node, _, direct = output.inputs[0]
        if direct and output.target.direct and not isinstance(node, Source) and node not in buffers:
            buffers[node] = buffers[output.target.node]
            kept.append(node)
        else:
            kept.append(output)
    return kept


def _origins(nodes: Iterable[Node]) -> list[Any]:
    return list({id(node.origin): node.origin for node in nodes if node.origin is not None}.values())
