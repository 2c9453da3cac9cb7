"""Turns a loop or a branch into one node, with a plain node for each array that it fills.

A loop's kernels reach the rows of its inputs and tapes through windows, so these are not copied. A carried value that
is taped lives in its tape. Any other is overwritten in place if it can be, and else has two places that take turns.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from codegen import ir
from codegen.kernels import Branch, Buffer, Kernel, Loop, Map, Window
from codegen.passes.control.blocks import unreshaped
from codegen.passes.control.counters import Lines, common_difference, upper_bound
from codegen.passes.control.slots import BlockPlan
from codegen.passes.fuse import nodes
from codegen.passes.fuse.flatten import INDEX, Flattener
from codegen.passes.fuse.layouts import Axis, contiguous, normalised, strided
from codegen.passes.fuse.nests import Draft, Motion, write_map
from codegen.passes.fuse.nodes import Given, Nested, Node, Point, Read, Source, Store, in_order, read, store
from codegen.passes.writing import Writer

FEWEST_ELEMENTS_IN_A_WINDOW = 8
"""Fewer are gathered or scattered sooner than a window is moved."""
FEWEST_BYTES_TO_ALTERNATE = 4096


class BlockFlattener(Flattener):
    """Flattens a program or a block, with the loops and branches in it."""

    def __init__(self, writer: Writer) -> None:
        super().__init__()
        self.writer, self._outputs = writer, dict[ir.Value, list[Read]]()

    def convert(self, value: ir.Value, operands: list[Read]) -> Read:
        if isinstance(value, ir.Output):
            return self._outputs[value.operand][value.index]
        if isinstance(value, ir.If):
            self._outputs[value] = _BranchNest(value, operands, self).outputs
            return operands[0]
        if isinstance(value, ir.While):
            nest = _LoopNest(value, operands, self)
            self._outputs[value] = nest.outputs
            return read(nest.count)
        return super().convert(value, operands)


def _base(value: ir.Value) -> ir.Value:
    """The array that a result could be made from in place."""
    while True:
        node = value.operand if isinstance(value, ir.Output) else value
        if isinstance(value, ir.Scatter | ir.Reshape):
            value = value.operand
        elif isinstance(value, ir.Output) and isinstance(node, ir.While) and value.index < node.carried:
            value = node.operands[2 + value.index]
        elif isinstance(value, ir.Output) and isinstance(node, ir.If) and (bases := _bases(node, value.index)):
            value = node.operands[1 + bases[0]]
        else:
            return value


def _bases(branch: ir.If, index: int) -> list[int]:
    """The arguments that an arm passes on to an output, as they are or scattered into."""
    found = ((arm, _base(arm.results[index])) for arm in (branch.then, branch.otherwise))
    return [arm.inputs.index(base) for arm, base in found if isinstance(base, ir.Input)]


class _Nest:
    def __init__(self, origin: Any, outer: BlockFlattener, write: Callable[[], Kernel]) -> None:
        self.writer, self.buffers, self.origin = outer.writer, outer.writer.buffers, origin
        self.flag = nodes.given(Buffer("temporary", INDEX, 1))
        self._captures: dict[Node, int] = {}

        def bind_and_write() -> Kernel:
            # By now, a region may have put another node in the place of an input.
            self.buffers.homes |= {node: self.node.inputs[at].node for node, at in self._captures.items()}
            return write()

        self.node = Nested(np.dtype(bool), 0, [], bind_and_write, origin=origin)

    def captured(self, x: Read, is_data: bool = False) -> Read:
        """How the block reads an operand that it does not change."""
        self.node.inputs.append(read(x.node))
        if isinstance(x.node, Given):
            return x
        inner = _array(x.node.dtype, x.node.size) if is_data else Source(x.node.dtype, x.node.size, [])
        self._captures[inner] = len(self.node.inputs) - 1
        return x._replace(node=inner)

    def filled(self, dtype: np.dtype, size: int, initial: Read | None = None) -> Node:
        node = Node(dtype, size, [read(self.node)], origin=self.origin)
        if initial is not None:
            self.node.inputs.append(read(store(initial, read(node, contiguous(initial.layout.size)), self.origin)))
        return node

    def slot(self, filled: Node) -> Node:
        """A filled node, as the block sees it."""
        inner = _array(filled.dtype, filled.size)
        self.buffers.homes[inner] = filled
        return inner

    def scalars(self, results: dict[Node, ir.Value], inputs: dict[ir.Value, Read]) -> Map:
        """One map that computes a few scalars."""
        reads = Flattener().run(list(results.values()), inputs)
        stores = [store(reads[value], read(target), self.origin) for target, value in results.items()]
        computed = {node for node in in_order(stores) if isinstance(node, Point)}
        return write_map(Draft(stores, computed), self.buffers)


def _array(dtype: np.dtype, size: int) -> Given:
    """A source that is given its real memory later."""
    return nodes.given(Buffer("temporary", dtype, size))


class _BranchNest(_Nest):
    def __init__(self, branch: ir.If, operands: Sequence[Read], outer: BlockFlattener) -> None:
        super().__init__(branch.origin, outer, self._write)
        self._predicate, arguments = self.captured(operands[0]), operands[1:]
        filled: list[Node] = []
        taken_over: dict[int, Node] = {}
        for index, result in enumerate(branch.then.results):
            bases = [at for at in _bases(branch, index) if at not in taken_over and _may_be_in_place(arguments[at])]
            filled.append(self.filled(result.dtype, result.size, arguments[bases[0]] if bases else None))
            taken_over |= dict.fromkeys(bases[:1], filled[-1])
        captured = {at: self.captured(x, is_data=True) for at, x in enumerate(arguments) if at not in taken_over}

        self._arms = []
        for arm in branch.then, branch.otherwise:
            slots = {node: read(self.slot(node)) for node in filled}
            inputs = {x: captured.get(at) or slots[taken_over[at]] for at, x in enumerate(arm.inputs)}
            reads = BlockFlattener(self.writer).run(arm.results, dict[ir.Value, Read](inputs.items()))
            updates = [store(reads[x], slots[node], x.origin) for x, node in zip(arm.results, filled, strict=True)]
            self._arms.append(BlockPlan([], updates, self.writer))
        self.outputs = list(map(read, filled))

    def _write(self) -> Branch:
        predicate = ir.placeholder(bool, ())
        test = self.scalars({self.flag: ir.cast(predicate, INDEX)}, {predicate: self._predicate})
        return Branch(test, self.flag.buffer, *(arm.write() for arm in self._arms))


def _may_be_in_place(x: Read) -> bool:
    is_input = isinstance(x.node, Given) and x.node.buffer.kind != "temporary"
    return x.direct and not is_input and not isinstance(x.node, Point | nodes.Total)


class _LoopNest(_Nest):
    def __init__(self, loop: ir.While, operands: Sequence[Read], outer: BlockFlattener) -> None:
        super().__init__(loop.origin, outer, self._write)
        self._loop, self._outer, self._windows = loop, outer, list[Node]()
        trip, *inputs = loop.body.inputs
        go, *results = loop.body.results
        most, values = upper_bound(loop.operand), ir.topological_order(loop.body.results)
        longest, unrolled = self.writer.tuning.most_unrolled_values, (loop.count or 0) * len(values)
        self._has_windows = not longest or (0 < unrolled <= longest and not any(map(ir.blocks_of, values)))
        self._tapes_fit = most is not None and most <= loop.capacity

        self.count = self.filled(INDEX, 1)
        self._trip, self._limit = self.slot(self.count), self.captured(operands[0])
        invariants = dict(zip(inputs[loop.carried :], map(self.captured, operands[2 + loop.carried :]), strict=True))
        self._reads: dict[ir.Value, Read] = {trip: read(self._trip), **invariants}  # type: ignore[dict-item]
        self._outputs: dict[Node, ir.Value] = {}
        self._updates: dict[Node, ir.Value] = {}
        self._tapes: dict[ir.Value, Read] = {}

        rows = results[loop.carried :]
        carried = zip(inputs[: loop.carried], results, operands[2:], strict=False)
        self.outputs = [self._carry(x, later, initial, rows) for x, later, initial in carried]
        self.outputs += [self._tapes.get(row) or self._tape(row) for row in rows]
        if isinstance(go, ir.Constant) and go.array:
            self._go, self._always = self.captured(operands[1]), True
        else:
            self._go, self._always = read(self.slot(self.filled(go.dtype, 1, operands[1]))), False
            self._updates[self._go.node] = go

        tables = {x.node for x in invariants.values()}
        flattener = _BodyFlattener(self, Lines(values, trip, most), tables)
        reads = flattener.run([*self._outputs.values(), *self._updates.values()], self._reads)
        outputs, updates = (
            [store(reads[value], read(target), value.origin) for target, value in stored.items()]
            for stored in (self._outputs, self._updates)
        )
        self._body = BlockPlan(outputs, updates, self.writer)
        self._alternate()

    def allows_window(self, size: int, *offsets: int) -> bool:
        is_aligned = not any(offset % self.writer.tuning.window_alignment for offset in offsets)
        return self._has_windows and size >= FEWEST_ELEMENTS_IN_A_WINDOW and is_aligned

    def window(self, size: int, motion: Motion, node: Node | None = None) -> Node:
        self._windows.append(node or _array(motion.table.dtype, size))
        self.buffers.motions[self._windows[-1]] = motion
        return self._windows[-1]

    def _carry(self, value: ir.Value, later: ir.Value, initial: Read, rows: Sequence[ir.Value]) -> Read:
        """Its last value."""
        size, capacity = value.size, self._loop.capacity
        shifts = {value: 0, unreshaped(later): size}
        taped = {row: shifts[row] for row in rows if row in shifts}
        if not (taped and self._tapes_fit and self.allows_window(size, size)) or _base(later) is value:
            filled = self.filled(value.dtype, size, initial)
            self._reads[value] = read(slot := self.slot(filled))
            self._updates[slot] = later
            return read(filled)
        history = self.filled(value.dtype, (capacity + 1) * size, initial)
        self._reads[value] = read(self.window(size, Motion(history, 0, size)))
        self._outputs[self.window(size, Motion(history, size, size))] = later
        self._tapes |= {row: read(history, strided((capacity * size,), (1,), shift)) for row, shift in taped.items()}
        return self._last_row(history, size, -1)

    def _last_row(self, table: Node, size: int, mask: int) -> Read:
        """Row `count & mask`."""
        if self._loop.count is not None:
            return read(table, strided((size,), (1,), (self._loop.count & mask) * size))
        count, rows = ir.placeholder(INDEX, ()), ir.placeholder(table.dtype, (table.size // size, size))
        row = ir.gather(rows, count & mask)
        return Flattener().run([row], {count: read(self.count), rows: read(table)})[row]

    def _tape(self, row: ir.Value) -> Read:
        tape = self.filled(row.dtype, self._loop.capacity * row.size)
        if self._tapes_fit and self.allows_window(row.size, row.size):
            self._outputs[self.window(row.size, Motion(tape, 0, row.size))] = row
        else:
            with ir.originating_from(row.origin):
                old, trip = ir.placeholder(row.dtype, (self._loop.capacity, row.size)), self._loop.body.inputs[0]
                self._reads[old] = read(slot := self.slot(tape))
                self._updates[slot] = ir.scatter(None, old, ir.reshape(trip, [1]), ir.reshape(row, [1, row.size]))
        return read(tape)

    def _alternate(self) -> None:
        """Give two places to each large carried value that would be copied after every trip."""
        for handover in list(self._body.handovers):
            (value, slot), size = handover, handover.slot.size
            filled = self.buffers.homes[slot]
            if size * slot.dtype.itemsize < FEWEST_BYTES_TO_ALTERNATE or not self.allows_window(size, size):
                continue
            position, filled.size = self.outputs.index(read(filled)), 2 * size
            for initial, _, _ in self.node.inputs:
                if isinstance(initial, Store) and initial.target.node is filled:
                    initial.target = read(filled, contiguous(size))
            self._body.handovers.remove(handover)
            self.window(size, Motion(filled, 0, size, alternates=True), slot)
            self.buffers.homes[self.buffers.home(value)] = self.window(size, Motion(filled, size, -size, True))
            self.outputs[position] = self._last_row(filled, size, 1)

    def _write(self) -> Loop:
        trip, limit, go = ir.placeholder(INDEX, ()), ir.placeholder(INDEX, ()), ir.placeholder(bool, ())
        inputs: dict[ir.Value, Read] = {trip: read(self._trip), limit: self._limit, go: self._go}

        def moving_to(number: ir.Value) -> Map:
            left = limit - number if self._always else ir.constant(1, INDEX)
            return self.scalars({self._trip: number, self.flag: ir.select(go & (number < limit), left, 0)}, inputs)

        test, advance = moving_to(ir.constant(0, INDEX)), moving_to(trip + 1)
        windows = [window for node in self._windows if isinstance(window := self.buffers[node], Window)]
        body, flag = self._body.write(), self.flag.buffer
        return Loop(test, flag, body, advance, self.buffers[self._trip], windows, self._loop.count)


class _BodyFlattener(BlockFlattener):
    def __init__(self, nest: _LoopNest, lines: Lines, invariants: set[Node]) -> None:
        super().__init__(nest.writer)
        self._nest, self._lines, self._invariants = nest, lines, invariants

    def convert(self, value: ir.Value, operands: list[Read]) -> Read:
        rows = self._moving_rows(value, operands[0]) if isinstance(value, ir.Gather) else None
        return rows or super().convert(value, operands)

    def _moving_rows(self, gather: ir.Gather, table: Read) -> Read | None:
        """A view through a window, if the gather takes evenly spaced rows that move evenly from trip to trip."""
        (length, *_), line = gather.operand.shape, self._lines.get(gather.operands[1])
        is_constant = isinstance(table.node, Given) and table.node.buffer.data is not None
        if not (table.node in self._invariants or is_constant) or nodes.counts(table) or table.layout.limits:
            return None
        parts = table.layout.split((length, gather.operand.size // length))
        if line is None or parts is None or len(parts[0]) != 1 or not line.is_within(length, self._lines.trips):
            return None
        if (spacing := common_difference(line.first)) is None:
            return None
        (stride,) = parts[0][0].strides
        axes = [Axis(line.first.size, (spacing * stride,)), *parts[1]]
        reaches = [(axis.extent - 1) * axis.strides[0] for axis in axes]
        low = sum(min(reach, 0) for reach in reaches)
        start, step = table.layout.offsets[0] + int(line.first.flat[0]) * stride + low, line.step * stride
        if not self._nest.allows_window(gather.size, start, step):
            return None
        window = self._nest.window(sum(map(abs, reaches)) + 1, Motion(table.node, start, step))
        return read(window, normalised(axes, (-low,)))
