"""From nodes to kernels, for a program and for each block in it."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from codegen.kernels import Control, Kernel, Schedule, Tuning
from codegen.passes.fuse.groups import Group, form_groups
from codegen.passes.fuse.nests import Buffers, write_nest
from codegen.passes.fuse.nodes import Nested, Node, Store, in_order, place_parts
from codegen.passes.fuse.ordering import order_for_memory
from codegen.passes.fuse.overwrites import work_in_place
from codegen.passes.fuse.reasons import explain_boundaries
from codegen.passes.regions import Region, form_regions


class Writer:
    """It tells `plan` the origins of the kernels that it writes, and its notes."""

    def __init__(self, plan: Schedule, tuning: Tuning) -> None:
        self.plan, self.tuning, self.buffers = plan, tuning, Buffers()

    def prepare(self, outputs: Sequence[Store], last: Sequence[Store], writable: Collection[Node] = ()) -> None:
        """Form the regions and settle what works in place. The stores in `last` may come after everything else."""
        roots = [*outputs, *last]
        self.plan.notes += form_regions(roots, self.tuning)
        place_parts(in_order(roots))
        work_in_place(roots, set(last), writable, self.buffers)

    def keep(self, output: Store) -> Node:
        """The node to store. Where it can, the target's memory becomes that of the node that computes it."""
        source = output.inputs[0]
        if not (output.target.direct and self.buffers.can_move(source)):
            return output
        self.buffers.homes[self.buffers.home(source.node)] = output.target.node
        return source.node

    def group(self, kept: Sequence[Node]) -> list[Group]:
        return order_for_memory(form_groups(in_order(kept), kept, self.tuning.most_instructions))

    def write(self, groups: Iterable[Group]) -> list[Kernel]:
        written: dict[Group, Kernel] = {}
        for group in groups:
            kernel: Kernel | None
            if isinstance(root := group.roots[0], Region):
                kernel, nodes = root.write(self.buffers), root.nodes
            elif isinstance(root, Nested):
                kernel, nodes = root.write(), [root]
            else:
                kernel, nodes = write_nest(group, self.buffers), [*group.totals, *reversed(group.inlined), *group.roots]
            if kernel is not None:
                written[group] = kernel
                self.credit(kernel, nodes)
        self.plan.apart |= explain_boundaries(written, self.tuning.most_instructions)
        return list(written.values())

    def credit(self, kernel: Kernel, nodes: Iterable[Node]) -> None:
        origins: dict[int, Any] = {id(node.origin): node.origin for node in nodes if node.origin is not None}
        for part in kernel.parts if isinstance(kernel, Control) else ():
            origins |= {id(origin): origin for origin in self.plan.origins.get(part, ())}
        self.plan.origins[kernel] = list(origins.values())
