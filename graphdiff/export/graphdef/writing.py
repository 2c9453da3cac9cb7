"""A graph as a GraphDef."""

from collections.abc import Sequence
from typing import Any

from graphdiff.export.graphdef.expansions import EXPANSIONS
from graphdiff.export.graphdef.nodes import Nodes, Output, output_of
from graphdiff.export.graphdef.signatures import OWN_ATTRS, signatures
from graphdiff.export.graphdef.structure import VERSION_WRITTEN
from graphdiff.export.refusals import refuse_ops
from graphdiff.formats.attrs import write_attr
from graphdiff.formats.messages import message_class
from graphdiff.graph import Graph, Operation
from graphdiff.graph.blocks import hidden_inputs


def as_graph_def(graph: Graph, from_version: int | None = None, add_shapes: bool = False) -> Any:
    """The graph in TensorFlow's format. Ops keep their names, and one that TensorFlow lacks becomes several of its own.

    Raises `ValueError` with a list of the ops that cannot cross. `add_shapes` records the shapes of the outputs.
    """
    return write_ops(graph.get_operations()[from_version:], add_shapes)


def write_ops(ops: Sequence[Operation], add_shapes: bool = False, only_to_show: bool = False) -> Any:
    """With `only_to_show`, an op that cannot cross becomes a node that can be drawn but not run."""
    graph_def = message_class("GraphDef")(versions={"producer": VERSION_WRITTEN})
    nodes, reasons = Nodes(graph_def, (op.name for op in ops)), {}
    for op in ops:
        nodes.op, start = op, len(graph_def.node)
        try:
            outputs = _translate(nodes, op)
            last = graph_def.node[-1].name if len(graph_def.node) > start else None
            if last is None or any(x.name != (f"{last}:{n}" if n else last) for n, x in enumerate(outputs)):
                nodes.add("Identity" if len(outputs) == 1 else "IdentityN", *outputs)
        except ValueError as error:
            reasons[op], outputs = str(error), list(map(output_of, op.outputs))
            nodes.bare(op.type, [output_of(x) for x in (*op.inputs, *hidden_inputs(op))])
        node = graph_def.node[-1]  # It gives the op's outputs, so it takes the op's name.
        node.name = op.name
        if op.gradient_type != op.type == node.op:
            write_attr(node.attr["_gradient_op_type"], "string", op.gradient_type)
        elif node.op == "Snapshot":  # TensorFlow registers no gradient for it.
            write_attr(node.attr["_gradient_op_type"], "string", "Identity")
        if add_shapes and len(outputs) == len(op.outputs):
            write_attr(node.attr["_output_shapes"], "list(shape)", [y.spec.shape for y in op.outputs])
    refuse_ops("these ops cannot be exported as a GraphDef:", {} if only_to_show else reasons)
    return graph_def


def _translate(nodes: Nodes, op: Operation) -> list[Output]:
    if op.blocks or op.type == "LoopVariable":
        raise ValueError("conditionals and loops are not exported")
    if any(x.dtype.depth for x in (*op.inputs, *op.outputs)):
        raise ValueError("TensorArrays and the tapes of loops are not exported")
    inputs = [output_of(x) for x in op.inputs]
    results = EXPANSIONS[op.type](nodes, *inputs, **op.attrs) if op.type in EXPANSIONS else None
    if results is None:
        results = nodes.add(op.type, *inputs, **_their_attrs(op))
    outputs = ([results] if isinstance(results, Output) else list(results))[: len(op.outputs)]
    # TensorFlow's updates do not give the new values of an optimizer's slots, which nothing reads.
    needed = [y for y in op.outputs if y.value_index < len(outputs) or y.consumers() or not op.definition.updates]
    if [x.dtype for x in outputs] != [y.dtype for y in needed]:
        raise ValueError("TensorFlow's op has other outputs")
    return outputs


def _their_attrs(op: Operation) -> dict[str, Any]:
    """The attrs for TensorFlow's op of the same type, but for those that the inputs decide."""
    if op.type not in signatures():
        raise ValueError("TensorFlow has no such op")
    signature, own = signatures()[op.type], OWN_ATTRS.get(op.type, {})
    attrs = {name: x for name, x in op.attrs.items() if name in signature.kinds or name not in own or x != own[name]}
    if "dtype" not in signature.kinds:
        attrs.pop("dtype", None)
    outputs = zip(signature.outputs, op.outputs, strict=False)
    return attrs | {name: y.dtype for name, y in outputs if signature.kinds.get(name) == "type"}
