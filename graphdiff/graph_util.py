"""Cutting down and freezing GraphDefs: `tf.graph_util`."""

from collections.abc import Collection, Sequence
from typing import Any

from graphdiff.export.graphdef.reading import import_graph_def
from graphdiff.export.graphdef.structure import index_nodes, needed_nodes, parse_reference
from graphdiff.export.graphdef.writing import write_ops
from graphdiff.export.selection import ancestry
from graphdiff.formats.attrs import write_attr
from graphdiff.formats.messages import as_message, message_class
from graphdiff.graph import OPS, Graph, as_dtype
from graphdiff.session import Session

__all__ = ["convert_variables_to_constants", "extract_sub_graph", "import_graph_def"]


def extract_sub_graph(graph_def: Any, dest_nodes: Sequence[str]) -> Any:
    """A GraphDef of the named nodes and all that they need. Given a `Graph`, it exports only that part of it."""
    if isinstance(dest_nodes, str):
        raise TypeError(f"expected a list of names, not the string {dest_nodes!r}")
    if isinstance(graph_def, Graph):
        known = {op.name: op for op in graph_def.get_operations()}
    else:
        graph_def = as_message("GraphDef", graph_def)
        known = index_nodes(graph_def)
    if missing := [name for name in dest_nodes if name not in known]:
        raise AssertionError(f"{missing[0]} is not in graph; name an op, with no ':0'")
    if isinstance(graph_def, Graph):
        return write_ops(ancestry(known[name] for name in dest_nodes))
    needed = {node.name for node in needed_nodes(known, dest_nodes, allow_cycles=True)}
    kept = [node for node in graph_def.node if node.name in needed]
    return message_class("GraphDef")(node=kept, versions=graph_def.versions, library=graph_def.library)


def convert_variables_to_constants(
    sess: Session,
    input_graph_def: Any,
    output_node_names: Sequence[str],
    variable_names_whitelist: Collection[str] | None = None,
    variable_names_blacklist: Collection[str] | None = None,
) -> Any:
    """What the named nodes need of a GraphDef or a `Graph`, with each variable as a constant of its value in `sess`."""
    frozen = extract_sub_graph(input_graph_def, output_node_names)
    variables = {
        node.name: node
        for node in frozen.node
        if node.op in ("VariableV2", "VarHandleOp")
        and (variable_names_whitelist is None or node.name in variable_names_whitelist)
        and node.name not in (variable_names_blacklist or ())
    }
    if resources := [name for name, node in variables.items() if node.op == "VarHandleOp"]:
        raise ValueError(f"'{resources[0]}' is one of TensorFlow's resource variables: freeze sess.graph instead")
    for node in frozen.node:
        for position in OPS[node.op].updates if node.op in OPS else ():
            if (variable := parse_reference(node.input[position])[0]) in variables:
                raise ValueError(f"variable '{variable}' cannot be frozen, since {node.op} '{node.name}' changes it")
        if node.op == "Snapshot" and node.input[0] in variables:
            node.op = "Identity"
    for node, value in zip(variables.values(), sess.run([f"{name}:0" for name in variables]), strict=True):
        node.op = "Const"
        node.attr.clear()
        write_attr(node.attr["dtype"], "type", as_dtype(value.dtype))
        write_attr(node.attr["value"], "tensor", value[...])
    return frozen
