"""Restates ops for a batch. A tensor that differs between examples becomes a *stack*, with a row for each.

The stack of a list is a list of stacks. Control flow that takes one path for all examples is rebuilt around stacks.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from graphdiff.autodiff.paths import has_users_gradient, read_places, stops_gradients
from graphdiff.autodiff.vectorizing.batched import batched_definition
from graphdiff.autodiff.vectorizing.survey import Survey
from graphdiff.graph import Operation, Tensor, convert_to_tensor, dtypes, is_known, merge_dims
from graphdiff.graph.blocks import Block
from graphdiff.ops.arrays.broadcasting import broadcast_to
from graphdiff.ops.arrays.fills import zeros
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.arrays.transposing import swap_axes
from graphdiff.ops.control.lists import read
from graphdiff.ops.control.owners import LoopBuilder, export, make_if


def repeated(x: Tensor, count: Any, first_kept_axis: int = 0) -> Tensor:
    """`x`, broadcast to `count` rows that have its axes from `first_kept_axis` on."""
    return broadcast_to(x, concat([convert_to_tensor([count], dtypes.int64), shape_of(x)[first_kept_axis:]], 0))


class Restatement:
    """The ops of `body`, made again in the current block. `stacks` has the rows, and first the example's number."""

    def __init__(self, body: Block, stacks: dict[Tensor, Tensor], count: Tensor, survey: Survey) -> None:
        self.body, self.stacks = body, stacks
        self.shared: dict[Tensor, Tensor] = {}
        """The copy of each tensor that is the same for all examples."""
        self.ops: dict[Operation, Operation] = {}
        self._graph, self._count, self._varying = count.graph, count, survey.varying
        self._numbers = next(iter(stacks.values()))
        self._length = self._numbers.spec.shape[0]
        self._given = {x.op for x in stacks}
        self._restate(op for op in body.ops if op not in survey.obstacles)

    def stack_of(self, x: Tensor) -> Tensor:
        return self.stacks[x] if x in self.stacks else repeated(self.shared.get(x, x), self._count)

    def _new(self, x: Tensor, as_stack: bool = False) -> Tensor:
        return self.stack_of(x) if as_stack or x in self.stacks else self.shared.get(x, x)

    def _dims(self, x: Tensor) -> Any:
        return (self._length, *x.spec.shape) if x in self._varying and x.spec.shape is not None else x.spec.shape

    def _record(self, olds: Sequence[Tensor], news: Sequence[Tensor]) -> None:
        for old, new in zip(olds, news, strict=True):
            new.spec.shape = merge_dims(new.spec.shape, self._dims(old))
            (self.stacks if old in self._varying else self.shared)[old] = new

    def _restate(self, ops: Iterable[Operation]) -> None:
        graph = self._graph
        for op in ops:
            if op in self._given:
                continue
            awaited = [self.ops.get(x, x) for x in op.control_inputs if x not in self._given]
            origin = graph.builder.differentiating(op.forward_op, op.derivative_order)
            with graph.control_dependencies(awaited), graph.name_scope(f"{op.name}/"), origin:
                if op.blocks:
                    outputs = self._conditional(op) if op.type == "If" else self._loop(op)
                    new = outputs[0].op
                elif any(x.dtype.depth and x in self._varying for x in (*op.inputs, *op.outputs)):
                    outputs = [self._on_lists(op)]
                    new = outputs[0].op
                else:
                    new = self._plain(op)
                    outputs = new.outputs
            new.source, new.device, self.ops[op] = op.source, op.device, new
            self._record(op.outputs, outputs)

    def _copy(self, op: Operation, inputs: Sequence[Tensor]) -> Operation:
        new = self._graph.builder.add_op(op.type, inputs, None, op.attrs)
        new.definition = op.definition
        return new

    def _plain(self, op: Operation) -> Operation:
        places = read_places(op)
        stacks = [x in self.stacks and place in places for place, x in enumerate(op.inputs)]
        inputs = [self.stacks[x] if s else self._common(x) for x, s in zip(op.inputs, stacks, strict=True)]
        if not any(stacks):
            if self._varying.isdisjoint(op.outputs):
                return self._copy(op, inputs)
            inputs, stacks = [*inputs, self._numbers], [*stacks, True]
        seeds = {name: op.attrs[name] for name in ("seed", "seed2") if op.definition.is_random}
        attrs = {"inner": op, "stacks": tuple(stacks), "restatement": self, **seeds}
        new = self._graph.builder.add_op("Batched", inputs, None, attrs)
        new.definition = batched_definition(op)
        if stops_gradients(op):
            new.gradient_type = op.gradient_type
        elif has_users_gradient(op):
            new.gradient_type = "BatchedByUser"
        return new

    def _common(self, x: Tensor) -> Tensor:
        """What all examples have in common: the tensor, or else its shape."""
        if x not in self.stacks:
            return self.shared.get(x, x)
        model = zeros(x.spec.shape if is_known(x.spec.shape) else shape_of(self.stacks[x])[1:], x.dtype)
        model.spec.shape = merge_dims(model.spec.shape, x.spec.shape)
        return model

    def _on_lists(self, op: Operation) -> Tensor:
        """Where an index is a vector, its axis comes before that of the batch."""
        inputs = list(map(self._new, op.inputs))
        if op.type == "ListRead":
            return self._read(op, *inputs[:2])
        if op.type in ("ListWrite", "ListSpread"):
            value = self.stack_of(op.inputs[2])
            inputs[2] = swap_axes(value, 0, 1) if inputs[1].spec.rank else value
        return self._copy(op, inputs).outputs[0]

    def _read(self, op: Operation, items: Tensor, index: Tensor) -> Tensor:
        rank, dims = index.spec.rank, op.attrs["shape"]
        shape = None if dims is None else (*dims[:rank], self._length, *dims[rank:])
        model = None
        if op.inputs[2:] or (dims is not None and is_known(dims[rank:])):
            element = shape_of(self._common(op.inputs[2]))[rank:] if op.inputs[2:] else dims[rank:]
            extents = [shape_of(index), [self._count], convert_to_tensor(element, dtypes.int64)]
            model = zeros(concat(extents, 0), op.outputs[0].dtype)
        rows = read(items, index, shape, op.attrs["is_tape"], model, op.attrs["is_fallback"])
        return swap_axes(rows, 0, 1) if rank else rows

    def _block(self, old: Block, new: Block, models: Sequence[Tensor]) -> list[Tensor]:
        """Its first results. Each is a stack if its model is."""
        self._given.update(x.op for x in old.parameters)
        results: list[Any] = old.results
        with self._graph.builder.inside(new):
            self._restate(old.ops)
            return [self._new(x, model in self._varying) for x, model in zip(results, models, strict=False)]

    def _exports(self, old: Block, new: Block) -> dict[Tensor, Tensor]:
        return {y: export(new, self._new(x)) for x, y in old.exported.items()}

    def _conditional(self, op: Operation) -> list[Tensor]:
        count, blocks = op.attrs["N"], [self._graph.builder.new_block(), self._graph.builder.new_block()]
        pairs = list(zip(op.blocks, blocks, strict=True))
        make_if(self._new(op.inputs[0]), blocks, [self._block(*pair, op.outputs[:count]) for pair in pairs])
        exports = self._exports(*pairs[0]) | self._exports(*pairs[1])
        return [*blocks[0].owner.outputs[:count], *(exports[y] for y in op.outputs[count:])]

    def _loop(self, op: Operation) -> list[Tensor]:
        (condition, body), count, builder = op.blocks, op.attrs["N"], LoopBuilder(self._graph)
        for initial, x in zip(op.inputs[:count], body.parameters, strict=False):
            builder.carry(self._new(initial, x in self._varying), self._dims(x))
        self._record(condition.parameters, builder.condition.parameters)
        self._record(body.parameters, [*builder.body.parameters, builder.trip])
        (go,) = self._block(condition, builder.condition, op.outputs[count : count + 1])
        loop = builder.finish(self._block(body, builder.body, op.outputs[:count]), self._new(op.inputs[count]), go)
        exports = self._exports(body, builder.body)
        return [*loop.outputs[: count + 1], *(exports[y] for y in op.outputs[count + 1 :])]
