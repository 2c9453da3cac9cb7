"""A graph as a networkx graph."""

from typing import Any

from graphdiff.export.selection import select_ops
from graphdiff.graph.blocks import hidden_inputs


def to_networkx(graph: Any) -> Any:
    """A `networkx.MultiDiGraph` of a graph, or of the ops that some fetches need. Its nodes are the ops' names.

    A node has `op`, `type`, `device`, `source`, `derivative_order` and `forward_op` (a name, or `None`). Every edge has
    `control`. A data edge also has `tensor` (a name), `dtype`, `shape`, and `input`, its place among the op's inputs.
    The results of a branch or a body follow the inputs of the `If` or `While` that owns it.
    """
    import networkx

    digraph = networkx.MultiDiGraph()
    for op in select_ops(graph):
        digraph.add_node(
            op.name,
            op=op,
            type=op.type,
            device=op.device,
            source=str(op.source),
            derivative_order=op.derivative_order,
            forward_op=op.forward_op and op.forward_op.name,
        )
        for position, x in enumerate([*op.inputs, *hidden_inputs(op)]):
            carried = {"tensor": x.name, "dtype": x.dtype.name, "shape": x.spec.shape}
            digraph.add_edge(x.op.name, op.name, control=False, input=position, **carried)
        digraph.add_edges_from((earlier.name, op.name, {"control": True}) for earlier in op.control_inputs)
    return digraph
