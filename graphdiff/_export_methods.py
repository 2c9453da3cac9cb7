"""The methods that export graphs. The graph package knows no format, and each is imported when it is first used."""

from typing import Any

from graphdiff.graph import Graph, Operation
from graphdiff.session import Session


def as_graph_def(graph: Graph, from_version: int | None = None, add_shapes: bool = False) -> Any:
    """The graph in TensorFlow's format. Raises `ValueError` with a list of the ops that cannot cross."""
    from graphdiff.export.graphdef import writing

    return writing.as_graph_def(graph, from_version, add_shapes)


def _node_def(op: Operation) -> Any:
    """The op's name, type, inputs and device as a NodeDef. It has no attrs: `get_attr` gives those."""
    from graphdiff.formats.messages import message_class

    inputs = [x.name.removesuffix(":0") for x in op.inputs] + [f"^{other.name}" for other in op.control_inputs]
    return message_class("NodeDef")(name=op.name, op=op.type, input=inputs, device=op.device)


def _notebook_picture(graph: Graph) -> str | None:
    from graphdiff.export.pictures import notebook_picture

    return notebook_picture(graph)


def install_methods() -> None:
    graph_def = property(lambda session: as_graph_def(session.graph, add_shapes=True), doc="The graph, as a GraphDef.")
    members = [
        (Graph, "_repr_svg_", _notebook_picture),
        (Graph, "as_graph_def", as_graph_def),
        (Operation, "node_def", property(_node_def)),
        (Session, "graph_def", graph_def),
    ]
    for owner, name, member in members:
        setattr(owner, name, member)
