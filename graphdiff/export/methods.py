"""The methods that export graphs. The graph package knows no format, so they are installed from here."""

from typing import Any

from graphdiff.export.graphdef.writing import as_graph_def
from graphdiff.export.pictures import notebook_picture
from graphdiff.formats.messages import message_class
from graphdiff.graph import Graph
from graphdiff.session import Session

_PUBLIC_MESSAGES = ("AttrValue", "Event", "GraphDef", "HistogramProto", "NodeDef", "Summary")


def install_methods() -> None:
    graph_def = property(lambda session: as_graph_def(session.graph, add_shapes=True), doc="The graph, as a GraphDef.")
    members = [
        (Graph, "_repr_svg_", notebook_picture),
        (Graph, "as_graph_def", as_graph_def),
        (Session, "graph_def", graph_def),
    ]
    for owner, name, member in members:
        setattr(owner, name, member)


def message_attribute(name: str) -> Any:
    """`tf.GraphDef` and its like, which need protobuf and so are made when they are first asked for."""
    if name not in _PUBLIC_MESSAGES:
        raise AttributeError(f"module 'graphdiff' has no attribute {name!r}", name=name)
    return message_class(name)
