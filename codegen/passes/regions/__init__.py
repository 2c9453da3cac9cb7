"""Row regions: finds the work in which rows never mix, and turns it into steps on tiles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from codegen.kernels import RowRegion, Tuning
from codegen.passes.fuse.nests import Buffers
from codegen.passes.fuse.nodes import Node, Read, in_order, read
from codegen.passes.regions.gradients import merge_sums
from codegen.passes.regions.partition import partition
from codegen.passes.regions.roles import assign_roles
from codegen.passes.regions.steps import Step, form_steps
from codegen.passes.regions.tiles import RowGraph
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
    candidates = partition(order, roles, tuning)
    accepted = [candidate for candidate in candidates if not candidate.refusal]
    sums = {x: candidate for candidate in accepted for x in candidate.outputs if not roles.frame(x)}
    merged = merge_sums(order, sums, {node for candidate in accepted for node in candidate.nodes})
    arrays: dict[Node, Node] = {}

    def redirected(x: Read) -> Read:
        return x._replace(node=arrays[x.node]) if x.node in arrays else x

    for candidate in accepted:
        region = Region(np.dtype(bool), 0, [], candidate.rows, [], list(candidate.nodes))
        outputs = {
            x: Node(x.dtype, x.size, [read(region)], origin=x.origin) for x in candidate.outputs if x not in merged
        }
        graph = RowGraph(roles, redirected)
        for node in candidate.nodes:
            graph.add(node, outputs, merged)
        region.steps = form_steps(in_order(graph.roots), tuning)
        region.inputs = list(map(read, graph.arrays))
        arrays |= outputs
    for node in order:
        node.inputs = list(map(redirected, node.inputs))
    return [f"refused: {c.refusal}" for c in candidates if c.refusal]
