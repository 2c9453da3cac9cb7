"""Writes groups as kernels over whole tensors."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from codegen.ir import Shape
from codegen.kernels import (
    Access,
    Affine,
    Body,
    Bound,
    Buffer,
    Contraction,
    Formula,
    Map,
    Reduction,
    Scan,
    Scatter,
    Window,
)
from codegen.passes.fuse.bodies import write_body
from codegen.passes.fuse.groups import Group
from codegen.passes.fuse.layouts import cuts_within, extents_between
from codegen.passes.fuse.nodes import Fold, Given, Node, Product, Read, Running, Scattered, Source, Store, read


class Motion(NamedTuple):
    """Of a window, over another node's memory."""

    table: Node
    start: int
    step: int
    alternates: bool = False


class Buffers(dict[Node, Buffer]):
    """Each node's memory. Unless it is given or shared, it is a temporary."""

    def __init__(self) -> None:
        super().__init__()
        self.homes: dict[Node, Node] = {}
        """The nodes that live in another's memory."""
        self.motions: dict[Node, Motion] = {}
        self.overwritten: set[Node] = set()

    def __missing__(self, node: Node) -> Buffer:
        if motion := self.motions.get(node):
            table, start, step, alternates = self[motion.table], *motion[1:]
            self[node] = Window(
                "window", node.dtype, node.size, table=table, start=start, step=step, alternates=alternates
            )
        elif node in self.homes:
            self[node] = self[self.homes[node]]
        else:
            self[node] = node.buffer if isinstance(node, Given) else Buffer("temporary", node.dtype, node.size)
        return self[node]

    def home(self, node: Node) -> Node:
        """The node of the same block whose memory it is in."""
        while node in self.homes and not isinstance(node, Source):
            node = self.homes[node]
        return node

    def can_move(self, x: Read) -> bool:
        """Whether this can be computed in some other memory, and will stay there."""
        return x.direct and x.node not in self.overwritten and not isinstance(self.home(x.node), Source)

    def access(self, source: Read, extents: Shape) -> Access:
        layout = source.layout
        strides = layout.strides(extents)
        assert strides is not None
        position, *bounded = (Affine(offset, tuple(s[k] for s in strides)) for k, offset in enumerate(layout.offsets))
        return Access(self[source.node], position, tuple(map(Bound, bounded, layout.limits)))


class Draft:
    """A formula whose loops are not chosen yet."""

    def __init__(self, stored: Sequence[Node], computed: Collection[Node], totals: Sequence[Node] = ()) -> None:
        self.body, self.loads, order = write_body([read(node) for node in stored], computed, totals)
        targets = [node.target if isinstance(node, Store) else read(node) for node in stored]
        self.stores = [targets[position] for position in order]

    @staticmethod
    def of(group: Group) -> "Draft":
        return Draft(group.stored, {*group.roots, *group.inlined}, group.totals)

    def over(self, extents: Shape, buffers: Buffers) -> Formula:
        return _formula(self.body, self.loads, self.stores, extents, buffers)


def _formula(body: Body, loads: Sequence[Read], stores: Sequence[Read], extents: Shape, buffers: Buffers) -> Formula:
    return Formula(body, *(tuple(buffers.access(x, extents) for x in reads) for reads in (loads, stores)))


def _loops(sizes: dict[str, int], walks: dict[str, Sequence[Read]]) -> list[Shape]:
    """The fewest loops for each named size. A key of `walks` spells the sizes that its reads are over."""
    cuts: dict[str, set[int]] = {name: set() for name in sizes}
    for names, reads in walks.items():
        for x in reads:
            if len(x.layout.axes) > 1:
                for name, part in zip(names, x.layout.parts(sizes[name] for name in names), strict=True):
                    cuts[name] |= cuts_within(part)
    return [extents_between(cuts[name], size) for name, size in sizes.items()]


def write_map(draft: Draft, buffers: Buffers) -> Map:
    (extents,) = _loops({"n": draft.stores[0].layout.size}, {"n": draft.loads + draft.stores})
    return Map(extents, draft.over(extents, buffers))


def write_nest(group: Group, buffers: Buffers) -> Map | Reduction | Contraction | Scan | Scatter | None:
    """None for a node that other kernels fill."""
    match node := (group.totals or group.roots)[0]:
        case Fold():
            return _reduction(group, [total for total in group.totals if isinstance(total, Fold)], buffers)
        case Product():
            return _contraction(node, Draft.of(group), buffers)
        case Running(combiner=combiner, length=length, inner=inner):
            source = buffers[node.inputs[0].node]
            return Scan(node.size // (length * inner), length, inner, combiner, source, buffers[node])
        case Scattered(combiner=combiner):
            indices, updates = (buffers[x.node] for x in node.inputs[1:3])
            return Scatter(updates.size // indices.size, combiner, indices, updates, buffers[node])
    return write_map(Draft.of(group), buffers) if group.fusible else None


def _reduction(group: Group, folds: list[Fold], buffers: Buffers) -> Reduction:
    domain, axes = folds[0].domain, folds[0].axes
    body, loads, order = write_body([fold.inputs[0] for fold in folds], set(group.inlined))
    folds = [folds[position] for position in order]
    finish = Draft(group.stored, {*group.roots, *group.inlined}, folds)
    perm = [*(axis for axis in range(len(domain)) if axis not in axes), *axes]
    loads = [read(x.node, x.layout.transposed(domain, perm)) for x in loads]
    sizes = {"k": folds[0].size, "r": math.prod(domain) // folds[0].size}
    kept, reduced = _loops(sizes, {"kr": loads, "k": finish.loads + finish.stores})
    terms = _formula(body, loads, (), kept + reduced, buffers)
    return Reduction(kept, reduced, terms, tuple(fold.combiner for fold in folds), finish.over(kept, buffers))


def _contraction(product: Product, finish: Draft, buffers: Buffers) -> Contraction:
    left, right = product.inputs
    batch, rows, columns, depth = _loops(
        {"b": product.batch, "m": product.rows, "n": product.columns, "k": product.depth},
        {"bmk": [left], "bkn": [right], "bmn": finish.loads + finish.stores},
    )
    operands = buffers.access(left, batch + rows + depth), buffers.access(right, batch + depth + columns)
    return Contraction(batch, rows, columns, depth, *operands, finish.over(batch + rows + columns, buffers))
