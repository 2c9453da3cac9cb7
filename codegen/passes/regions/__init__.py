"""Row regions: finds the work in which rows never mix, and turns it into steps on tiles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from codegen.kernels import RowRegion, Tuning
from codegen.passes.fuse.nests import Buffers
from codegen.passes.fuse.nodes import Node, Read, in_order, read
from codegen.passes.regions import costs
from codegen.passes.regions.gradients import Destination, SumTrees
from codegen.passes.regions.notes import describe
from codegen.passes.regions.partition import Candidate, partition
from codegen.passes.regions.roles import Roles, assign_roles
from codegen.passes.regions.steps import form_steps
from codegen.passes.regions.tiles import RowGraph, Step
from codegen.passes.regions.writing import write_steps


@dataclass(eq=False, slots=True, repr=False)
class Region(Node):
    """It has no memory of its own. Each array that it fills is a plain node, with the region as its one input."""

    rows: int
    steps: list[Step]
    nodes: list[Node]
    """Those that it stands for."""

    def write(self, buffers: Buffers) -> RowRegion:
        return RowRegion(self.rows, write_steps(self.steps, buffers))


def form_regions(roots: Sequence[Node], tuning: Tuning) -> list[str]:
    """Put regions in place of the nodes that they compute. Returns notes for people."""
    order = in_order(roots)
    roles = assign_roles(order, tuning)
    if not roles:
        return []
    too_large: dict[Node, str] = {}
    while True:
        candidates = partition(order, roles, tuning, too_large)
        accepted = [candidate for candidate in candidates if not candidate.refusal]
        trees = SumTrees(order, {node for candidate in accepted for node in candidate.nodes})
        merged = trees.merge({x: region for region in accepted for x in region.outputs if not roles.frame(x)})
        arrays = _Arrays()
        excesses: dict[Node, str] = {}
        for candidate in accepted:
            if excess := _build(candidate, roles, merged, arrays, tuning):
                excesses |= dict.fromkeys(candidate.outputs, excess)
        if not excesses:
            break
        # The regions before a refused one must store what it would have computed again.
        too_large |= excesses
    notes = [line for candidate in candidates for line in describe(candidate, roles, tuning)]
    trees.drop(merged)
    if arrays:
        for node in order:
            node.inputs = list(map(arrays.redirected, node.inputs))
    return notes


class _Arrays(dict[Node, Node]):
    """The array that stands for each node that a region stores."""

    def redirected(self, x: Read) -> Read:
        return x._replace(node=self[x.node]) if x.node in self else x


def _build(
    candidate: Candidate, roles: Roles, merged: Mapping[Node, Destination], arrays: _Arrays, tuning: Tuning
) -> str | None:
    """Add the region's outputs to `arrays`. Returns the limit that it passes, if any."""
    region = Region(np.dtype(bool), 0, [], candidate.rows, [], list(candidate.nodes))
    outputs = {x: Node(x.dtype, x.size, [read(region)], origin=x.origin) for x in candidate.outputs if x not in merged}
    graph = RowGraph(roles, arrays.redirected)
    for node in candidate.nodes:
        graph.add(node, outputs, merged)
    region.steps, live_bytes = form_steps(graph.roots, tuning)
    region.inputs = list(map(read, graph.arrays))
    arrays |= outputs
    return costs.excess(sum(1 + len(step.sums) for step in region.steps), live_bytes, tuning)
