"""Finds the sums over rows that are only added to each other, as the parts of a weight's gradient are."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple

from codegen.passes.fuse.layouts import strided
from codegen.passes.fuse.nodes import Node, Point, Product, Read


class Destination(NamedTuple):
    """The sum that takes another's terms."""

    total: Node
    transposed: bool


class SumTrees:
    """The additions of a graph that are not `inside` regions."""

    def __init__(self, order: Sequence[Node], inside: Container[Node]) -> None:
        self.users = Counter(x.node for node in order for x in node.inputs)
        points = (node for node in order if isinstance(node, Point) and node not in inside)
        self.additions = dict.fromkeys(point for point in points if point.function in ("add", "sub", "neg"))

    def merge(self, region_of: Mapping[Node, Hashable]) -> dict[Node, Destination]:
        """Where each of the regions' sums goes that needs no array of its own."""
        # For each addition, the last one that its only use leads to, and whether it is negated on the way.
        tree: dict[Node, tuple[Node, bool]] = {}
        firsts: dict[Hashable, Destination] = {}
        merged: dict[Node, Destination] = {}
        for node in reversed(self.additions):
            root, negated = tree.get(node, (node, False))
            for position, x in enumerate(node.inputs):
                minus = negated != ((node.function, position) in (("sub", 1), ("neg", 0)))
                if self.users[x.node] > 1:
                    continue
                if x.direct and x.node in self.additions:
                    tree[x.node] = root, minus
                elif x.node in region_of and (x.direct or _is_transposed(x)):
                    shape = _shape(x.node)
                    key = root, minus, region_of[x.node], shape if x.direct else shape[::-1]
                    first = firsts.setdefault(key, Destination(x.node, not x.direct))
                    if first.total is not x.node:
                        merged[x.node] = Destination(first.total, first.transposed == x.direct)
        return merged

    def drop(self, terms: Iterable[Node]) -> None:
        """Change the additions so that they leave these terms out."""
        gone = set(terms)
        for node in self.additions:
            left = [x for x in node.inputs if x.node not in gone]
            if not left:
                gone.add(node)
            elif len(left) < len(node.inputs):
                node.function = "neg" if node.function == "sub" and node.inputs[0].node in gone else "copy"
                node.inputs = left


def _shape(total: Node) -> tuple[int, ...]:
    return (total.rows, total.columns) if isinstance(total, Product) else (total.size,)


def _is_transposed(x: Read) -> bool:
    product = x.node
    return isinstance(product, Product) and x.layout == strided((product.columns, product.rows), (1, product.columns))
