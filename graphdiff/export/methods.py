"""The methods of graphs that export them. The graph package knows no format, so they are installed from here."""

from graphdiff.export.pictures import notebook_picture
from graphdiff.graph import Graph


def install_methods() -> None:
    for owner, name, member in [(Graph, "_repr_svg_", notebook_picture)]:
        setattr(owner, name, member)
