"""Finds the nodes that could work on one row at a time, and the axis that each would take as its rows.

Products are the seeds, and after them reductions over trailing axes. Their rows spread to their neighbours. A poor
choice only costs speed, since an edge stays inside a region only if `reached` proves that it keeps rows apart.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeGuard

from codegen.kernels import Tuning
from codegen.passes.fuse.layouts import Layout, contiguous, strided
from codegen.passes.fuse.nodes import Fold, Given, Joined, Node, Point, Product, Read, Store
from codegen.passes.regions.frames import (
    MOST_RUNS,
    Frame,
    Places,
    features,
    frame_of_source,
    frame_of_view,
    runs,
    walk,
)

WIDEST_COPIED = 4
"""An operand whose rows are not alike is copied first. A convolution's would be many times the size of its image."""


class Role(NamedTuple):
    rows: int
    result: Frame | None
    """None for a sum over the rows."""
    operands: tuple[Frame | None, ...]
    """Over each input's layout. None for the weights of a product."""


class Roles(dict[Node, Role]):
    def frame(self, node: Node) -> Frame | None:
        role = self.get(node)
        return role and role.result

    def reached(self, source: Read, frame: Frame | None) -> Places | None:
        """The features that each row of `frame` reads, if they can come from a tile."""
        own = self.frame(source.node)
        places = features(source.layout, frame, own) if own and frame else None
        return places if places and len(runs(places)) <= MOST_RUNS else None


def assign_roles(order: Sequence[Node], tuning: Tuning) -> Roles:
    finder = _Finder(tuning, _data(order, tuning.fewest_rows))
    finder.spread_forward(order, Product)
    if finder.roles:
        finder.spread_backward(order)
    if tuning.row_regions_without_products:
        finder.spread_forward(order, Fold)
        finder.spread_backward(order)
    if finder.roles:
        finder.spread_forward(order, None)
    return finder.roles


def placement(node: Node, position: int) -> Layout:
    """Which element of a point, a join or a fold each element of an input goes into."""
    if isinstance(node, Joined):
        return node.places[position]
    if isinstance(node, Fold):
        kept = [1 if axis in node.axes else extent for axis, extent in enumerate(node.domain)]
        strides = (0 if axis in node.axes else math.prod(kept[axis + 1 :]) for axis in range(len(kept)))
        return strided(node.domain, tuple(strides))
    return contiguous(node.size)


def _is_flexible(node: Node) -> bool:
    """Whether it can take its rows from a neighbour."""
    if isinstance(node, Point):
        return node.function != "gather" and not isinstance(node, Store)
    return isinstance(node, Fold) or (isinstance(node, Joined) and len(node.inputs) <= MOST_RUNS)


class _Finder:
    def __init__(self, tuning: Tuning, data: set[Node]) -> None:
        self.tuning, self.data, self.roles = tuning, data, Roles()

    def spread_forward(self, order: Sequence[Node], seeds: type[Node] | None) -> None:
        for node in order:
            if node in self.roles:
                continue
            role = None
            if _is_flexible(node):
                role = self.from_inputs(node)
                if role is None and seeds is Fold and isinstance(node, Fold):
                    role = self.of_trailing_fold(node)
            elif seeds is Product and isinstance(node, Product):
                role = self.of_product(node)
            if role:
                self.roles[node] = role

    def spread_backward(self, order: Sequence[Node]) -> None:
        for node in reversed(order):
            if node not in self.roles:
                continue
            for x, frame in zip(node.inputs, self.roles[node].operands, strict=True):
                if frame and x.node not in self.roles and _is_flexible(x.node):
                    result = frame_of_source(x.layout, frame, x.node.size)
                    if (
                        self.fits(result)
                        and features(x.layout, frame, result)
                        and (role := self.giving(x.node, result))
                    ):
                        self.roles[x.node] = role

    def fits(self, frame: Frame | None) -> TypeGuard[Frame]:
        if frame is None or frame.rows < max(2, self.tuning.fewest_rows) or frame.width > self.tuning.widest_tile:
            return False
        return frame.inner == 1 or frame.outer <= MOST_RUNS

    def from_inputs(self, node: Node) -> Role | None:
        best = None
        for position, x in enumerate(node.inputs):
            source = self.roles.frame(x.node)
            if source is None or (best and best.rows >= source.rows):
                continue
            frame = frame_of_view(x.layout, source)
            # A bias that is stretched over a batch says nothing about the rows.
            if self.fits(frame) and frame.width <= max(source.width, frame.rows) and self.roles.reached(x, frame):
                best = self.taking(node, position, frame) or best
        return best

    def taking(self, node: Node, position: int, frame: Frame) -> Role | None:
        """The role in which one input has `frame`."""
        if isinstance(node, Point):
            return Role(frame.rows, frame, (frame,) * len(node.inputs))
        path = walk(placement(node, position), frame)
        if path is None:
            return None
        if isinstance(node, Fold) and path.row_stride == 0:
            adds = node.combiner == "add" and node.dtype.kind == "f"
            return Role(frame.rows, None, (frame,)) if adds and _few_groups(node.size, frame) else None
        result = Frame.within(node.size, frame.rows, path.row_stride)
        return self.giving(node, result) if self.fits(result) else None

    def giving(self, node: Node, result: Frame) -> Role | None:
        """The role in which the result has that frame."""
        if isinstance(node, Point):
            return Role(result.rows, result, (result,) * len(node.inputs))
        operands = []
        for position in range(len(node.inputs)):
            layout = placement(node, position)
            frame = frame_of_view(layout, result)
            if not self.fits(frame) or not (places := features(layout, frame, result)):
                return None
            if not (_few_groups(result.width, frame) if isinstance(node, Fold) else len(runs(places)) <= MOST_RUNS):
                return None
            operands.append(frame)
        return Role(result.rows, result, tuple(operands))

    def of_trailing_fold(self, fold: Fold) -> Role | None:
        frame = Frame(1, fold.size, 1)
        trails = fold.axes == tuple(range(len(fold.domain) - len(fold.axes), len(fold.domain)))
        return self.giving(fold, frame) if trails and self.fits(frame) else None

    def of_product(self, product: Product) -> Role | None:
        if product.batch > 1 or product.dtype.kind != "f":
            return None
        role = max(_readings(product), key=lambda role: (self.evidence(product, role), role.rows))
        if min(product.rows, product.columns) == 1 and product not in self.data and not self.evidence(product, role):
            return None  # Of weights alone: it is the same for every row.
        widest = min(self.tuning.widest_row_product, max(self.tuning.widest_product_of_few_rows, role.rows // 2))
        if product.rows * product.depth * product.columns > role.rows * widest**2:
            return None
        for x, frame in zip(product.inputs, role.operands, strict=True):
            if frame and not (self.fits(frame) and (frame.width <= WIDEST_COPIED or walk(x.layout, frame))):
                return None
        return role if role.result is None or self.fits(role.result) else None

    def evidence(self, product: Product, role: Role) -> int:
        """Best is an operand that already has these rows. Next best is that data has the rows, and weights do not."""
        is_data = [x.node in self.data for x in product.inputs]
        for x, frame, trusted in zip(product.inputs, role.operands, is_data, strict=True):
            if (trusted or not any(is_data)) and self.fits(frame) and self.roles.reached(x, frame):
                return 2
        return int(is_data == [frame is not None for frame in role.operands] and not all(is_data))


def _data(order: Sequence[Node], fewest_rows: int) -> set[Node]:
    """The nodes that depend on a feed or a constant that is large enough to be a batch."""
    data: set[Node] = set()
    for node in order:
        if isinstance(node, Given):
            if node.buffer.kind != "state" and node.size >= fewest_rows:
                data.add(node)
        elif any(x.node in data for x in node.inputs):
            data.add(node)
    return data


def _readings(product: Product) -> Iterator[Role]:
    """`x @ weights`, `weights @ x`, and the sum over rows that a weight's gradient is."""
    rows, depth, columns = product.rows, product.depth, product.columns
    yield Role(rows, Frame(1, rows, columns), (Frame(1, rows, depth), None))
    yield Role(columns, Frame(rows, columns, 1), (None, Frame(depth, columns, 1)))
    yield Role(depth, None, (Frame(rows, depth, 1), Frame(1, depth, columns)))


def _few_groups(totals: int, terms: Frame) -> bool:
    """Each total of several of a row's features takes a step."""
    return totals == terms.width or totals <= MOST_RUNS
