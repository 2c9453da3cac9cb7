"""The graph that fusion works on. A node is a flat array, and views have become the layouts on its edges."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from codegen.ir import Combiner, Shape
from codegen.kernels import Buffer, Kernel
from codegen.ordering import post_order
from codegen.passes.fuse.layouts import Axis, Cuts, Layout, contiguous, cuts_of, nest_together, normalised, strided


class Read(NamedTuple):
    node: Node
    layout: Layout
    direct: bool
    """Whether this is the whole node in its own order, so that it need not pass through memory."""


_node_of = attrgetter("node")


def read(node: Node, layout: Layout | None = None) -> Read:
    whole = contiguous(node.size)
    return Read(node, whole, True) if layout is None else Read(node, layout, layout == whole)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    """Unless a subclass says otherwise, a kernel of its own, which reads all its inputs from memory."""

    dtype: np.dtype
    size: int
    inputs: list[Read]
    origin: Any = field(default=None, kw_only=True)

    def can_fuse(self, position: int) -> bool:
        """Whether this input could be computed where it is used."""
        return False

    def is_small(self, loop_size: int) -> bool:
        """Whether loading this in a loop costs little memory traffic, because it is broadcast."""
        return self.size < loop_size


@dataclass(eq=False, slots=True, repr=False)
class Source(Node):
    """Memory that is there from the start."""


@dataclass(eq=False, slots=True, repr=False)
class Given(Source):
    buffer: Buffer

    def is_small(self, loop_size: int) -> bool:
        return (
            self.size < loop_size or self.buffer.kind == "counting" or (self.size == 1 and self.buffer.data is not None)
        )


@dataclass(eq=False, slots=True, repr=False)
class Point(Node):
    """An elementwise function, a "copy", or a "gather" of `(displacement, table)`."""

    function: str

    def can_fuse(self, position: int) -> bool:
        return self.inputs[position].direct and not (position and self.function == "gather")

    @property
    def cuts(self) -> Cuts:
        return frozenset().union(*(x.layout.cuts for x in self.inputs if not x.direct))


@dataclass(eq=False, slots=True, repr=False)
class Store(Point):
    """A copy into another node's memory."""

    target: Read

    @property
    def cuts(self) -> Cuts:
        return self.inputs[0].layout.cuts | self.target.layout.cuts


@dataclass(eq=False, slots=True, repr=False)
class Total(Node):
    """A sum or other combination, which elementwise work can finish before it is stored."""

    shape: Shape
    """The finishing work must be able to loop over this."""


@dataclass(eq=False, slots=True, repr=False)
class Fold(Total):
    combiner: Combiner
    domain: Shape
    axes: tuple[int, ...]

    def can_fuse(self, position: int) -> bool:
        return self.inputs[position].direct

    @property
    def cuts(self) -> Cuts:
        return cuts_of(self.domain) | self.inputs[0].layout.cuts


@dataclass(eq=False, slots=True, repr=False)
class Product(Total):
    batch: int
    rows: int
    depth: int
    columns: int


@dataclass(eq=False, slots=True, repr=False)
class Running(Node):
    combiner: Combiner
    length: int
    inner: int


@dataclass(eq=False, slots=True, repr=False)
class Scattered(Node):
    """Of `(base, indices, updates)`."""

    combiner: Combiner | None
    place: Layout | None = None
    """Where the base goes, if it covers only the part that will be read."""


@dataclass(eq=False, slots=True, repr=False)
class Joined(Node):
    """Its inputs side by side."""

    places: list[Layout]
    """Where each input goes."""


@dataclass(eq=False, slots=True, repr=False)
class Nested(Node):
    """A loop or a branch. Each array that it fills is a plain node, with this as its one input."""

    write: Callable[[], Kernel]


def copy_of(source: Read, origin: Any = None) -> Point:
    return Point(source.node.dtype, source.layout.size, [source], "copy", origin=origin)


def store(source: Read, target: Read, origin: Any = None) -> Store:
    return Store(source.node.dtype, source.layout.size, [source], "copy", target, origin=origin)


def given(buffer: Buffer) -> Given:
    return Given(buffer.dtype, buffer.size, [], buffer)


def constant(array: np.ndarray) -> Given:
    return given(Buffer("constant", array.dtype, array.size, np.ascontiguousarray(array).reshape(-1)))


def counts(source: Read) -> bool:
    return isinstance(source.node, Given) and source.node.buffer.kind == "counting"


def repeated(scalar: Node, size: int) -> Read:
    return read(scalar, strided((size,), (0,)))


def place_parts(nodes: Sequence[Node]) -> None:
    """Have the pieces of each join, and the base of each scatter, stored straight into its memory."""
    users = users_of(nodes) if any(isinstance(node, Joined) for node in nodes) else {}
    for node in reversed(nodes):
        if isinstance(node, Scattered):
            node.inputs[0] = read(store(node.inputs[0], read(node, node.place), node.origin))
        elif isinstance(node, Joined):
            pending, node.inputs = list(zip(node.inputs, node.places, strict=True))[::-1], []
            while pending:
                piece, place = pending.pop()
                if len(users[piece.node]) == 1 and (pieces := _pieces_within(piece, place)):
                    pending += reversed(pieces)
                else:
                    node.inputs.append(read(store(piece, read(node, place), node.origin)))


def _pieces_within(whole: Read, place: Layout) -> list[tuple[Read, Layout]] | None:
    """If `whole` is itself a join, and its rows are contiguous in `place`, where its own pieces go."""
    join = whole.node
    if not isinstance(join, Joined) or not whole.direct:
        return None
    row = max((axis.strides[0] for inner in join.places for axis in inner.axes[:1]), default=1)
    row = row if row > 1 else join.size
    parts = place.split((join.size // row, row))
    if parts is None or parts[1] != [Axis(row, (1,))]:
        return None
    pieces = []
    for piece, inner in zip(join.inputs, join.places, strict=True):
        axes = [*parts[0], Axis(inner.size * row // join.size, (1,))]
        pieces.append((piece, normalised(axes, [place.offsets[0] + inner.offsets[0]])))
    return pieces if all(nest_together(piece.layout.cuts | layout.cuts) for piece, layout in pieces) else None


def in_order(roots: Iterable[Node]) -> list[Node]:
    """Every node that `roots` need, each after its inputs."""
    return post_order(roots, lambda node: map(_node_of, node.inputs))


def users_of(order: Sequence[Node]) -> dict[Node, list[Node]]:
    """The nodes that read each node, once for each time that they do."""
    users: dict[Node, list[Node]] = {node: [] for node in order}
    for node in order:
        for x in node.inputs:
            users[x.node].append(node)
    return users


def sizes(*shapes: Shape) -> tuple[int, ...]:
    return tuple(map(math.prod, shapes))
