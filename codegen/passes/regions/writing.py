"""Writes steps as the kernels' plain data."""

from collections.abc import Sequence

from codegen.kernels import Access, Affine, RowMap, RowProduct, RowReduce, RowStep, RowSum, Span, Tile
from codegen.passes.fuse.bodies import write_body
from codegen.passes.fuse.nests import Buffers
from codegen.passes.fuse.nodes import Node, Read, Store, read
from codegen.passes.regions.tiles import Memory, Pieces, Step, Term, TileFold, TileProduct, start_and_stride


def write_steps(steps: Sequence[Step], buffers: Buffers) -> tuple[RowStep, ...]:
    """From the last to the first, so that only what a later step loads is stored."""
    writer = _Writer(buffers)
    for step in steps:
        writer.share_tiles(step)
    written: list[RowStep] = []
    for step in reversed(steps):
        written += [writer.sum(terms) for terms in reversed(step.sums.values())]
        if isinstance(step.head, TileFold):
            (source,) = step.head.inputs
            written.append(
                RowReduce(source.layout.size, step.head.combiner, *map(writer.span, (source, read(step.head))))
            )
        elif row_map := writer.map(step, step.head):
            written.append(row_map)
    return tuple(reversed(written))


class _Writer:
    def __init__(self, buffers: Buffers) -> None:
        self.buffers = buffers
        self.spans: dict[Node, Span] = {}
        self.pieces: set[Node] = set()
        """The values that live in a larger tile, where a `Store` puts them."""

    def share_tiles(self, step: Step) -> None:
        own = {step.head, *step.points}
        for point in step.points:
            if isinstance(point, Store) and isinstance(point.target.node, Pieces):
                source, _, direct = point.inputs[0]
                if direct and source in own and source not in self.spans:
                    self.spans[source] = self.span(point.target)
                    self.pieces.add(source)

    def span(self, x: Read) -> Span:
        if x.node not in self.spans:
            self.spans[x.node] = Span(Tile(x.node.dtype, x.node.size))
        (tile, start, stride), (first, step) = self.spans[x.node], start_and_stride(x)
        return Span(tile, start + first * stride, step * stride if x.layout.axes else 1)

    def place(self, x: Read) -> Span | Access:
        if not isinstance(x.node, Memory):
            return self.span(x)
        (row_stride, stride), (first, step) = x.node.strides, start_and_stride(x)
        return Access(self.buffers[x.node.array], Affine(x.node.offset + first * stride, (row_stride, step * stride)))

    def map(self, step: Step, head: TileProduct | None) -> RowMap | None:
        totals = [head] if head else []
        own = [*totals, *step.points]
        stored = [node for node in own if isinstance(node, Store) or (node in self.spans and node not in self.pieces)]
        if not stored:
            return None
        body, loads, order = write_body([read(node) for node in stored], {*step.points, *step.repeats}, totals)
        targets = [node.target if isinstance(node, Store) else read(node) for node in stored]
        product = None
        if head:
            (source,), weights = head.inputs, head.weights
            matrix = Access(self.buffers[weights.array], Affine(weights.offset, weights.strides))
            product = RowProduct(self.span(source), source.layout.size, matrix)
        stores = tuple(self.place(targets[position]) for position in order)
        return RowMap(step.width, body, tuple(map(self.place, loads)), stores, product)

    def sum(self, terms: Sequence[Term]) -> RowSum:
        spans = [[self.span(x) for x in term.inputs] for term in terms]
        height, total = terms[0].inputs[0].layout.size, terms[0].total
        pairs = tuple((left, right[0] if right else None) for left, *right in spans)
        return RowSum(height, total.size // height, pairs, self.buffers[total])
