"""The ops that own blocks, and how they are put together. The session lowers or drives them."""

from collections.abc import Sequence
from typing import Any

from graphdiff.graph import (
    Dims,
    Graph,
    NotDifferentiable,
    Op,
    Operation,
    Tensor,
    TensorSpec,
    apply_op,
    constant,
    create_op,
    dtypes,
    register_op,
)
from graphdiff.graph.blocks import Block
from graphdiff.graph.shapes import common_dims
from graphdiff.ops.arrays.identity import identity


@register_op("If")
class If(Op):
    """Runs one of two blocks. An output that only the other one gives holds no meaningful value."""

    stateful = True

    def infer(self, predicate: TensorSpec, *captured: TensorSpec) -> list[TensorSpec]:
        then, otherwise = (block.results for block in self.blocks)
        return [
            TensorSpec(x.dtype, common_dims(x.spec.shape, y.spec.shape)) for x, y in zip(then, otherwise, strict=True)
        ]


@register_op("While")
class While(Op):
    """Repeats a body while a condition holds, up to a limit. Gives `N` loop variables, the trips made, and tapes."""

    stateful = True

    def infer(self, *inputs: TensorSpec) -> list[TensorSpec]:
        return [TensorSpec(x.dtype, x.spec.shape) for x in self.blocks[0].parameters] + [TensorSpec(dtypes.int64, ())]


@register_op("LoopVariable")
class LoopVariable(Op):
    """A loop variable's value on the current trip, or the number of that trip."""

    stateful = True

    def infer(self) -> TensorSpec:
        return TensorSpec(self.dtype, self.shape)


NotDifferentiable("LoopVariable")


def _own(op_type: str, inputs: Sequence[Tensor], blocks: Sequence[Block], count: int) -> Operation:
    captured = {x: None for block in blocks for x in block.captured}
    awaited = [op for block in blocks for op in block.awaited]
    op = create_op(op_type, [*inputs, *captured], op_type, blocks=tuple(blocks), N=count)
    op.control_inputs = list(dict.fromkeys([*op.control_inputs, *awaited]))
    op.blocks = tuple(blocks)
    for block in blocks:
        block.owner = op
    return op


def _set_results(graph: Graph, block: Block, results: Sequence[Tensor]) -> None:
    with graph.builder.inside(block):
        block.results = [x if x.op.block is block else identity(x) for x in results]


def results_of(op: Operation) -> list[Tensor]:
    """The outputs that were asked for, each from an op of its own: to wait for one is not to wait for the rest."""
    return [identity(x) for x in op.outputs[: op.attrs["N"]]]


def make_if(predicate: Tensor, blocks: Sequence[Block], results: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    for block, tensors in zip(blocks, results, strict=True):
        _set_results(predicate.graph, block, tensors)
    return results_of(_own("If", [predicate], blocks, len(results[0])))


class LoopBuilder:
    """A `While` under construction. Its inputs will be the initial values, the limit, and what the blocks capture."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._initial: list[Tensor] = []
        self.condition, self.body = graph.builder.new_block(), graph.builder.new_block()
        self.trip = self._parameter(self.body, dtypes.int64, (), "trip")

    def _parameter(self, block: Block, dtype: Any, shape: Dims, name: str | None = None) -> Tensor:
        with self._graph.builder.inside(block):
            return apply_op("LoopVariable", name=name, dtype=dtype, shape=shape)

    def carry(self, initial: Tensor, shape: Dims) -> Tensor:
        """Add a loop variable, and give it as the body sees it."""
        self._initial.append(initial)
        for block in self.condition, self.body:
            block.parameters.append(self._parameter(block, initial.dtype, shape))
        return self.body.parameters[-1]

    def finish(self, results: Sequence[Tensor], limit: Tensor, go: Tensor | None = None) -> Operation:
        """`results` are the next values of the loop variables, and `go` is the result of the condition."""
        with self._graph.builder.inside(self.condition):
            _set_results(self._graph, self.condition, [constant(True) if go is None else go])
        _set_results(self._graph, self.body, results)
        self.body.parameters.append(self.trip)
        self.body.results.append(None)
        return _own("While", [*self._initial, limit], [self.condition, self.body], len(results))


def export(block: Block, tensor: Tensor) -> Tensor:
    """An output of the block's owner for a tensor inside it. A loop gives a tape, with the value on each trip.

    For a variable that the owner does not write, it is the value that the owner's reads see.
    """
    op = block.owner
    is_loop = op.type == "While"
    with op.graph.builder.lock:
        if tensor not in block.exported:
            is_tape = is_loop and tensor.op.block is block
            spec = TensorSpec(dtypes.list_of(tensor.dtype), None) if is_tape else tensor.spec
            op.outputs.append(Tensor(op, len(op.outputs), spec))
            for other in op.blocks[is_loop:]:
                other.results.append(tensor if other is block else None)
            block.exported[tensor] = op.outputs[-1]
    return block.exported[tensor]
