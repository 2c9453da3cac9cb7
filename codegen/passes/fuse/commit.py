"""Chooses the work that is done in place, as variables are written.

Commit maps may all run at once. So one may read a written variable only at the element that it stores itself, and
variables whose updates read each other, such as Adam's weight and moments, share a map.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from codegen.passes.fuse.groups import Cone
from codegen.passes.fuse.nodes import Node, Point, Source, Store, copy_of, in_order, read
from codegen.passes.fuse.unions import Unions


class Update(NamedTuple):
    """One commit map."""

    stores: list[Store]
    nodes: list[Point]
    """All that it computes, the stores among them."""

    @property
    def needs(self) -> list[Node]:
        own = set(self.nodes)
        return [x.node for node in self.nodes for x in node.inputs if x.node not in own]


def plan_updates(writes: Sequence[Store], outputs: Sequence[Store], most_instructions: int) -> list[Update]:
    """Anything that an update cannot safely read is redirected to a copy made beforehand."""
    if not writes:
        return []
    writer_of = {write.target.node: write for write in writes}
    late = _only_for(writes, in_order([*outputs, *writes]))
    unions = Unions[Node]()
    for node in late:
        for position, x in enumerate(node.inputs):
            if node.can_fuse(position) and (x.node in late or x.node in writer_of):
                unions.join(node, writer_of.get(x.node, x.node))
    components: dict[Node, list[Point]] = defaultdict(list)
    for node in late:
        components[unions.find(node)].append(node)

    updates = []
    for nodes in components.values():
        stores = [node for node in nodes if isinstance(node, Store)]
        if _fit_one_body(nodes, most_instructions):
            updates.append(Update(stores, nodes))
        else:
            updates += [Update([store], [store]) for store in stores]
    for update in updates:
        _stage_unsafe_reads(update, writer_of)
    return updates


def _only_for(writes: Sequence[Store], order: Sequence[Node]) -> dict[Point, None]:
    """The writes, and the elementwise nodes that serve them alone, element by element."""
    late: dict[Point, None] = dict.fromkeys(writes)
    needed_early: set[Node] = set()
    for node in reversed(order):
        if isinstance(node, Point) and not isinstance(node, Store) and node not in needed_early:
            late[node] = None
        is_late = node in late
        needed_early.update(x.node for k, x in enumerate(node.inputs) if not (is_late and node.can_fuse(k)))
    return late


def _fit_one_body(nodes: Sequence[Point], most_instructions: int) -> bool:
    body = Cone()
    for node in nodes:
        body.add(Cone.of(node))
    return Cone().has_room_for(body, most_instructions)


def _stage_unsafe_reads(update: Update, writer_of: dict[Node, Store]) -> None:
    for node in update.nodes:
        for position, x in enumerate(node.inputs):
            written = isinstance(x.node, Source) and x.node in writer_of
            if written and not (node.can_fuse(position) and writer_of[x.node] in update.stores):
                node.inputs[position] = read(copy_of(read(x.node), node.origin), x.layout)
