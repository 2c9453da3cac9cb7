"""Finds the sums over rows that are only added to each other, as the parts of a weight's gradient are."""

from collections import Counter
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import NamedTuple

from codegen.passes.fuse.layouts import strided
from codegen.passes.fuse.nodes import Node, Point, Product, Read


class Destination(NamedTuple):
    """The sum that takes another's terms."""

    total: Node
    transposed: bool


def merge_sums(
    order: Sequence[Node], region_of: Mapping[Node, Hashable], inside: Container[Node]
) -> dict[Node, Destination]:
    """Where each sum goes that needs no array of its own. Their additions, unless `inside` a region, are taken out."""
    users = Counter(x.node for node in order for x in node.inputs)
    additions = dict.fromkeys(
        x for x in order if isinstance(x, Point) and x.function in ("add", "sub", "neg") and x not in inside
    )
    tree: dict[Node, tuple[Node, bool]] = {}
    """The last addition that a node's only use leads to, and whether it is negated on the way."""
    firsts: dict[Hashable, Destination] = {}
    merged: dict[Node, Destination] = {}
    for node in reversed(additions):
        root, negated = tree.get(node, (node, False))
        for position, x in enumerate(node.inputs):
            minus = negated != ((node.function, position) in (("sub", 1), ("neg", 0)))
            if users[x.node] > 1:
                continue
            if x.direct and x.node in additions:
                tree[x.node] = root, minus
            elif x.node in region_of and (x.direct or _is_transposed(x)):
                shape = _shape(x.node)
                key = root, minus, region_of[x.node], shape if x.direct else shape[::-1]
                first = firsts.setdefault(key, Destination(x.node, not x.direct))
                if first.total is not x.node:
                    merged[x.node] = Destination(first.total, first.transposed == x.direct)

    gone = set(merged)
    for node in additions:
        left = [x for x in node.inputs if x.node not in gone]
        if not left:
            gone.add(node)
        elif len(left) < len(node.inputs):
            node.function = "neg" if node.function == "sub" and node.inputs[0].node in gone else "copy"
            node.inputs = left
    return merged


def _shape(total: Node) -> tuple[int, ...]:
    return (total.rows, total.columns) if isinstance(total, Product) else (total.size,)


def _is_transposed(x: Read) -> bool:
    product = x.node
    return isinstance(product, Product) and x.layout == strided((product.columns, product.rows), (1, product.columns))
