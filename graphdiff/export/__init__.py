"""Graphs as pictures, and in other tools' formats."""

from graphdiff import _surface
from graphdiff.export.c import to_c
from graphdiff.export.digraph import to_networkx
from graphdiff.export.onnx import to_onnx
from graphdiff.export.pictures import to_dot, to_svg

__all__ = _surface.exported(globals())
