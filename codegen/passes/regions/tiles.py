"""A region as the graph of one row. A node's size is its width, and each read has a single stride."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np

from codegen.ir import Combiner
from codegen.passes.fuse.bodies import literal_bits
from codegen.passes.fuse.layouts import contiguous, strided
from codegen.passes.fuse.nodes import (
    Fold,
    Joined,
    Node,
    Point,
    Product,
    Read,
    Source,
    constant,
    copy_of,
    counts,
    read,
    repeated,
    store,
)
from codegen.passes.regions.frames import MOST_RUNS, Frame, Places, features, runs, walk
from codegen.passes.regions.gradients import Destination
from codegen.passes.regions.roles import Roles, placement


@dataclass(eq=False, slots=True, repr=False)
class Memory(Source):
    """Part of an array outside the region: over `(row, feature)`, or for weights over `(depth, feature)`."""

    array: Node
    offset: int
    strides: tuple[int, int]


@dataclass(eq=False, slots=True, repr=False)
class Pieces(Node):
    """A tile that its inputs fill."""


@dataclass(eq=False, slots=True, repr=False)
class TileProduct(Node):
    weights: Memory


@dataclass(eq=False, slots=True, repr=False)
class TileFold(Node):
    """Combines its input's features into one."""

    combiner: Combiner


@dataclass(eq=False, slots=True, repr=False)
class Term(Node):
    """Adds one input, or the outer product of two, into `total`."""

    total: Node


@dataclass(eq=False)
class Step:
    width: int
    time: int
    head: TileProduct | TileFold | None = None
    points: list[Point] = field(default_factory=list)
    """Those that are at home here: if one is stored at all, this step stores it."""
    repeats: set[Node] = field(default_factory=set)
    """Points of earlier steps, which are computed again in place of a load."""
    sums: dict[Node, list[Term]] = field(default_factory=dict)
    """What is added to each total once this step is done."""

    @property
    def size(self) -> int:
        return len(self.points) + len(self.repeats)

    def has_room(self, width: int, points: int, most_points: int) -> bool:
        return self.width == width and not isinstance(self.head, TileFold) and self.size + points <= most_points


def start_and_stride(x: Read) -> tuple[int, int]:
    return x.layout.offsets[0], x.layout.axes[0].strides[0] if x.layout.axes else 1


def _part(x: Read, first: int, length: int, stride: int) -> Read:
    start, step = start_and_stride(x)
    return read(x.node, strided((length,), (stride * step,), start + first * step))


class RowGraph:
    """`outside` says where to read what the region does not compute."""

    def __init__(self, roles: Roles, outside: Callable[[Read], Read]) -> None:
        self.roles, self.outside = roles, outside
        self.roots: list[Node] = []
        self.arrays: dict[Node, None] = {}
        """What the region reads."""
        self._values: dict[Node, Read] = {}
        self._operands: dict[tuple[Read, Frame], Read] = {}
        self._loads: dict[tuple[Node, int, int, int, int], Read] = {}
        self._tiles: dict[Read, Read] = {}

    def add(self, node: Node, outputs: Mapping[Node, Node], merged: Mapping[Node, Destination]) -> None:
        """`outputs` has the array that stands for each node that the region stores."""
        _, result, frames = self.roles[node]
        operands = [self._operand(x, frame) for x, frame in zip(node.inputs, frames, strict=True) if frame]
        if result is None:
            if isinstance(node, Fold):
                path = walk(placement(node, 0), frames[0])
                assert path
                operands = [self._fold(node, operands[0], path.addresses)]
            total, transposed = merged.get(node, (node, False))
            factors = [self._in_tile(x) for x in (operands[::-1] if transposed else operands)]
            self.roots.append(Term(node.dtype, 0, factors, outputs[total]))
            return
        value = self._values[node] = self._compute(node, operands, result)
        if node in outputs:
            path = walk(contiguous(node.size), result)
            assert path
            for first, length, start, stride in runs(path.addresses):
                target = Memory(node.dtype, length, [], outputs[node], start or 0, (path.row_stride, stride))
                self.roots.append(store(_part(value, first, length, 1), read(target)))

    def _compute(self, node: Node, operands: list[Read], result: Frame) -> Read:
        if isinstance(node, Point):
            if node.function == "copy":
                return operands[0]
            return read(Point(node.dtype, result.width, operands, node.function))
        frames = self.roles[node].operands
        if isinstance(node, Product):
            weights = self._weights(node, frames.index(None))
            return read(TileProduct(node.dtype, result.width, [self._in_tile(operands[0])], weights))
        places = [features(placement(node, k), frame, result) or () for k, frame in enumerate(frames)]
        if isinstance(node, Fold):
            return self._fold(node, operands[0], places[0])
        assert isinstance(node, Joined)
        parts = [
            (_part(piece, first, length, 1), start or 0, stride)
            for piece, targets in zip(operands, places, strict=True)
            for first, length, start, stride in runs(targets)
        ]
        return _assemble(parts)

    def _fold(self, fold: Fold, terms: Read, targets: Places) -> Read:
        groups: dict[int | None, list[int]] = defaultdict(list)
        for feature, target in enumerate(targets):
            groups[target].append(feature)
        if len(groups) == len(targets):
            return terms
        sources = [self._in_tile(_select(terms, tuple(group))) for group in groups.values()]
        return _side_by_side([read(TileFold(fold.dtype, 1, [source], fold.combiner)) for source in sources])

    def _weights(self, product: Product, side: int) -> Memory:
        shape = (product.depth, product.columns) if side else (product.rows, product.depth)
        x = self.outside(product.inputs[side])
        if x.layout.limits or x.layout.strides(shape) is None or counts(x):
            x = read(copy_of(x, product.origin))
        first, second = (stride for (stride,) in x.layout.strides(shape) or [])
        self.arrays[x.node] = None
        return Memory(product.dtype, 0, [], x.node, x.layout.offsets[0], (first, second) if side else (second, first))

    def _operand(self, x: Read, frame: Frame) -> Read:
        if x.direct and x.node in self._values and self.roles.frame(x.node) == frame:
            return self._values[x.node]
        if (x, frame) not in self._operands:
            places = self.roles.reached(x, frame) if x.node in self._values else None
            found = _select(self._values[x.node], places) if places else self._load(self.outside(x), frame)
            self._operands[x, frame] = found
        return self._operands[x, frame]

    def _load(self, x: Read, frame: Frame) -> Read:
        if literal_bits(x) is not None:
            return repeated(x.node, frame.width)
        path = walk(x.layout, frame)
        if path is None or len(runs(path.addresses)) > MOST_RUNS:
            x = read(copy_of(x, x.node.origin))
            path = walk(x.layout, frame)
            assert path
        self.arrays[x.node] = None
        pieces = []
        for _, length, start, stride in runs(path.addresses):
            if start is None:
                pieces.append(_zeros(x.node.dtype, length))
            elif stride == 0 and path.row_stride:
                pieces.append(_part(self._memory(x.node, 1, start, path.row_stride, 0), 0, length, 0))
            else:
                pieces.append(self._memory(x.node, length, start, path.row_stride, stride))
        return _side_by_side(pieces)

    def _memory(self, array: Node, width: int, offset: int, row_stride: int, stride: int) -> Read:
        """Rows are loaded once, since a back end may have to transpose them."""
        key = array, width, offset, row_stride, stride
        if key not in self._loads:
            source = read(Memory(array.dtype, width, [], array, offset, (row_stride, stride)))
            self._loads[key] = read(copy_of(source)) if row_stride else source
        return self._loads[key]

    def _in_tile(self, x: Read) -> Read:
        if isinstance(x.node, Source) and x not in self._tiles:
            self._tiles[x] = read(copy_of(x))
        return self._tiles.get(x, x)


def _zeros(dtype: np.dtype, width: int) -> Read:
    return repeated(constant(np.zeros((), dtype)), width)


def _select(x: Read, places: Places) -> Read:
    return _side_by_side(
        [
            _zeros(x.node.dtype, length) if start is None else _part(x, start, length, stride)
            for _, length, start, stride in runs(places)
        ]
    )


def _side_by_side(pieces: Sequence[Read]) -> Read:
    starts = accumulate((x.layout.size for x in pieces), initial=0)
    return (
        pieces[0] if len(pieces) == 1 else _assemble([(x, start, 1) for x, start in zip(pieces, starts, strict=False)])
    )


def _assemble(parts: Sequence[tuple[Read, int, int]]) -> Read:
    """One tile of pieces, each with where it starts and its stride."""
    tile = Pieces(parts[0][0].node.dtype, sum(x.layout.size for x, _, _ in parts), [])
    for x, start, stride in parts:
        tile.inputs.append(read(store(x, read(tile, strided((x.layout.size,), (stride,), start)))))
    return read(tile)
