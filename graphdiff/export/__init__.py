"""Graphs as pictures, and in other tools' formats."""

from graphdiff.export.digraph import to_networkx
from graphdiff.export.pictures import to_dot, to_svg
