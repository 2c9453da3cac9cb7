"""Schedules a block whose results replace the contents of arrays that it may also read."""

from collections.abc import Sequence
from typing import NamedTuple

from codegen.kernels import Kernel
from codegen.passes.fuse.groups import Group
from codegen.passes.fuse.nests import Draft, write_map
from codegen.passes.fuse.nodes import Nested, Node, Point, Store, Total, copy_of, read, store
from codegen.passes.regions import Region
from codegen.passes.writing import Writer


class Handover(NamedTuple):
    """A new value that is ready while the old one in its slot is still needed."""

    value: Node
    slot: Node


class BlockPlan:
    """`outputs` store into memory that the block does not read, and `updates` into slots, which it may overwrite."""

    def __init__(self, outputs: Sequence[Store], updates: Sequence[Store], writer: Writer) -> None:
        self._writer, buffers = writer, writer.buffers
        writer.prepare(outputs, updates, {update.target.node for update in updates})
        kept = [writer.keep(output) for output in outputs]
        pending: dict[Node, Handover] = {}
        for update in updates:
            source, slot = update.inputs[0], update.target.node
            value = source.node
            if not (source.direct and buffers.home(value) is slot):
                if not buffers.can_move(source) or buffers.home(value) in pending:
                    value = copy_of(source, update.origin)
                pending[buffers.home(value)] = Handover(value, slot)
            kept.append(value)
        self._groups = writer.group(kept)

        first_writes, last_reads = self._accesses()
        self.handovers: list[Handover] = []
        """Those that are copied after the block."""
        for home, handover in pending.items():
            first, last = first_writes[home], last_reads.get(handover.slot, -1)
            if last < first or (last == first and self._reads_in_step(self._groups[first], handover)):
                buffers.homes[home] = handover.slot
            else:
                self.handovers.append(handover)

    def _accesses(self) -> tuple[dict[Node, int], dict[Node, int]]:
        """For each home, the first group that writes there and the last that reads."""
        home = self._writer.buffers.home
        positions = {root: position for position, group in enumerate(self._groups) for root in group.roots}
        first_writes: dict[Node, int] = {}
        for root, position in positions.items():
            filler = root.inputs[0].node if type(root) is Node else None
            written = home(root.target.node if isinstance(root, Store) else root)
            position = positions[filler] if isinstance(filler, Region | Nested) else position
            first_writes[written] = min(position, first_writes.get(written, position))
        return first_writes, {home(x): position for position, group in enumerate(self._groups) for x in group.reads}

    def _reads_in_step(self, group: Group, handover: Handover) -> bool:
        """Whether the group loads from the slot only the very elements that it then stores."""
        home = self._writer.buffers.home
        loaded = any(from_memory for x, from_memory in group.reads.items() if home(x) is handover.slot)
        return isinstance(handover.value, Point | Total) and not loaded

    def write(self) -> list[Kernel]:
        kernels = self._writer.write(self._groups)
        for value, slot in self.handovers:
            copy = store(read(value), read(slot), value.origin)
            kernels.append(write_map(Draft([copy], {copy}), self._writer.buffers))
            self._writer.credit(kernels[-1], [copy])
        return kernels
