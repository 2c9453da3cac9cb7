"""Part of a graph as a function of some tensors, with the variables fixed at their present values."""

from collections.abc import Mapping, Sequence
from typing import Any

from codegen import ir
from graphdiff.export.refusals import refuse_ops
from graphdiff.graph import Graph, IndexedSlices, Operation, Tensor, convert_to_tensor, dtypes, format_dims
from graphdiff.graph.definition import static_positions
from graphdiff.graph.nest import flatten
from graphdiff.session import Session
from graphdiff.session.lowering import NotNative, lower_stage
from graphdiff.session.nodes import Fed, Node, Source, is_variable, tensor_of
from graphdiff.session.partition import Stage, is_leaf, runs_on_host
from graphdiff.session.pruning import PrunedGraph, prune


class PureFunction:
    """`inputs` and `outputs` are tensors or their names: one, a list, or a dict whose keys rename them.

    `has_blocks` says whether the format can carry conditionals and loops.
    """

    def __init__(
        self,
        session: Session,
        inputs: Any,
        outputs: Any,
        batch_size: int | None,
        format_name: str,
        has_blocks: bool = False,
    ) -> None:
        if not isinstance(session, Session):
            raise TypeError(f"session must be a tf.Session, not {session!r}")
        self.inputs = _named(session.graph, inputs, {})
        self.outputs = _named(session.graph, outputs, self.inputs)
        if not self.outputs or len(set(self.inputs.values())) < len(self.inputs):
            raise ValueError("there must be at least one output, and no input may be given twice")
        self.shapes = [_shape(x, batch_size) for x in self.inputs.values()]
        """Of the inputs, with `None` for each free extent."""
        self.headline = f"these ops cannot be exported to {format_name}:"

        feeds: list[Source] = [Fed(x) for x in self.inputs.values()]
        settled = _settled_on_host(self._prune(set()).nodes)
        pruned = self._prune(settled)
        nodes = [node for node in pruned.nodes if _computes(node.op)]
        strings = [x for x in (*self.inputs.values(), *self.outputs.values()) if x.dtype is dtypes.string]
        refuse_ops(
            self.headline, {x.op: "it handles strings" for x in strings} | _obstacles(nodes, set(feeds), has_blocks)
        )
        used = dict.fromkeys([*(source for node in nodes for source in node.inputs), *pruned.fetches])
        fixed = [x for x in used if is_variable(x) or tensor_of(x) in settled]
        self._stage = Stage(nodes, feeds, fixed, pruned.fetches)
        self._weights = session.run(list(map(tensor_of, fixed)))

    def _prune(self, given: set[Tensor]) -> PrunedGraph:
        return prune(list(self.outputs.values()), [], {*self.inputs.values(), *given}, lambda variable: True)

    def lower(self, shapes: Sequence[ir.Shape]) -> ir.Program:
        """A program with no state. Raises `InvalidArgumentError` if some op does not accept these shapes."""
        try:
            return lower_stage(self._stage, shapes, self._weights).program
        except NotNative as obstacle:
            culprit = next(node.op for node in self._stage.nodes if node in obstacle.nodes)
            refuse_ops(self.headline, {culprit: "the shapes in it vary, or do not fit"})
            raise


def _computes(op: Operation) -> bool:
    return op.type != "NoOp" and not any(map(is_leaf, op.outputs))


def _settled_on_host(nodes: Sequence[Node]) -> set[Tensor]:
    """The numbers that host ops compute from constants and variables alone. They are exported as weights are."""
    settled: set[Tensor] = set()
    for node in nodes:
        kind = node.op.definition
        has_effects = _computes(node.op) and (kind.stateful or kind.is_random or kind.updates)
        if not has_effects and settled.issuperset(node.inputs):
            settled.update(node.op.outputs)
    return {x for x in settled if runs_on_host(x.op) and x.dtype is not dtypes.string}


def _obstacles(nodes: Sequence[Node], from_inputs: set[Source], has_blocks: bool) -> dict[Operation, str]:
    reasons = {}
    for node in nodes:
        op, definition = node.op, node.op.definition
        if not has_blocks and (node.bodies or any(x.dtype.depth for x in node.outputs)):
            reasons[op] = "conditionals, loops and TensorArrays are not exported"
        elif node.bodies:
            for body in node.bodies:
                inner = [x for x in body.nodes if _computes(x.op)]
                reasons |= _obstacles(inner, {*from_inputs, *body.parameters}, has_blocks)
        elif definition.updates:
            reasons[op] = "it changes a variable"
        elif definition.is_random:
            reasons[op] = "it is random"
        elif runs_on_host(op) or not hasattr(definition, "lower"):
            reasons[op] = "it runs in Python"
        elif any(node.inputs[position] in from_inputs for position in static_positions(op)):
            reasons[op] = "its shape depends on the values of the inputs"
        if not definition.reads_only_shapes and not from_inputs.isdisjoint(node.inputs):
            from_inputs.update(op.outputs)
    return reasons


def _named(graph: Graph, tensors: Any, taken: Mapping[str, Tensor]) -> dict[str, Tensor]:
    if isinstance(tensors, Mapping):
        for name in tensors:
            if not isinstance(name, str) or not name or name in taken:
                raise ValueError(f"{name!r} cannot name an input or output: each needs a string of its own")
        return {name: _tensor(graph, x) for name, x in tensors.items()}
    named: dict[str, Tensor] = {}
    for x in flatten(tensors):
        tensor = _tensor(graph, x)
        name = tensor.name.removesuffix(":0")
        while name in named or name in taken:
            name += "_"
        named[name] = tensor
    return named


def _tensor(graph: Graph, x: Any) -> Tensor:
    return graph.as_graph_element(convert_to_tensor(x) if isinstance(x, IndexedSlices) else x, allow_operation=False)


def _shape(x: Tensor, batch_size: Any) -> tuple[Any, ...]:
    shape = x.spec.shape
    if shape is None:
        raise ValueError(f"input '{x.name}' has shape {format_dims(shape)}; give it a rank with set_shape")
    if batch_size is None:
        return shape
    if not hasattr(batch_size, "__index__") or batch_size < 1:
        raise ValueError(f"batch_size must be a positive integer, not {batch_size!r}")
    return (int(batch_size), *shape[1:]) if shape[:1] == (None,) else shape
