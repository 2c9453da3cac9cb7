"""The methods that export graphs. The graph package knows no format, so they are installed from here."""

from graphdiff.export.graphdef.writing import as_graph_def
from graphdiff.export.pictures import notebook_picture
from graphdiff.graph import Graph
from graphdiff.session import Session


def install_methods() -> None:
    graph_def = property(lambda session: as_graph_def(session.graph, add_shapes=True), doc="The graph, as a GraphDef.")
    members = [
        (Graph, "_repr_svg_", notebook_picture),
        (Graph, "as_graph_def", as_graph_def),
        (Session, "graph_def", graph_def),
    ]
    for owner, name, member in members:
        setattr(owner, name, member)
