"""Groups the graph of one row into steps.

Each product and each fold starts a step. Elementwise work joins the step that gives its last operand, while that is
still in registers. Work that cannot do so *floats*, until something needs it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter, itemgetter
from typing import NamedTuple

from codegen.kernels import Tuning
from codegen.passes.fuse.nodes import Node, Point, Source, Store, in_order
from codegen.passes.regions.liveness import LiveTiles
from codegen.passes.regions.tiles import Pieces, Step, Term, TileFold, TileProduct

INSTRUCTIONS_PER_POINT = 3
"""At most, with its loads, but for the rare `select`."""
ROOMY_BYTES = 8192
"""Of live tiles for each row. Up to this, a second order of steps is not worth trying."""


def form_steps(roots: Sequence[Node], tuning: Tuning) -> tuple[list[Step], int]:
    """The steps, and the most bytes of tiles that a row has alive at once.

    Sweeps in one direction go through the layers side by side. They then share weights and slopes while those are at
    hand, and neighbouring steps do not wait for each other. Many independent branches are better taken one by one.
    """
    order = in_order(roots)
    depths: dict[Node, int] = {}
    for node in order:
        depths[node] = max([depths[x.node] for x in node.inputs], default=0) + isinstance(node, TileProduct | TileFold)
    side_by_side = _steps_in(sorted(order, key=depths.__getitem__), tuning)
    if side_by_side[1] <= min(tuning.most_live_bytes, ROOMY_BYTES):
        return side_by_side
    return min(side_by_side, _steps_in(order, tuning), key=itemgetter(1))


def _steps_in(order: Sequence[Node], tuning: Tuning) -> tuple[list[Step], int]:
    most_points = max(1, tuning.most_instructions // INSTRUCTIONS_PER_POINT)
    former = _Former(most_points)
    totals: dict[Node, list[Term]] = defaultdict(list)
    for node in order:
        if isinstance(node, Term):
            totals[node.total].append(replace(node))  # Its inputs may be changed, for these steps alone.
        else:
            former.add(node)
    for terms in totals.values():
        former.add_terms(terms, tuning.merge_row_sums)
    tiles = LiveTiles(former.steps, former.home)
    tiles.repeat_cheap_points(order, most_points, even_stored=not tuning.merge_row_sums)
    return former.steps, tiles.peak_bytes()


class _Cone(NamedTuple):
    points: list[Point]
    """A point, and those that float under it."""
    earliest: int
    """The time of the first step that could hold them."""
    adjoins: bool
    """Whether that step computes one of their operands."""


class _Former:
    def __init__(self, most_points: int) -> None:
        self.most_points = most_points
        self.steps: list[Step] = []
        self.home: dict[Node, Step] = {}

    def add(self, node: Node) -> None:
        if isinstance(node, Source):
            return
        for x in node.inputs:
            if not (isinstance(node, Point) and x.direct):
                self.settle(x.node)
        if isinstance(node, Point):
            self.add_point(node)
        elif isinstance(node, Pieces):
            self.home[node] = max((self.home[x.node] for x in node.inputs), key=attrgetter("time"))
        elif isinstance(node, TileProduct | TileFold):
            self.home[node] = self.open(node.size, node)

    def add_point(self, point: Point) -> None:
        cone = self.cone(point)
        if cone.adjoins and self.has_room(self.steps[cone.earliest], cone):
            self.place(cone, self.steps[cone.earliest])
        elif isinstance(point, Store) or 3 * len(cone.points) > self.most_points:
            self.settle(point)

    def add_terms(self, terms: Sequence[Term], merge: bool) -> None:
        """Of one total. A factor that still floats is computed in a step that gives another, if it can be."""
        factors = [x.node for term in terms for x in term.inputs]
        hosts = sorted({self.home[x] for x in factors if x in self.home}, key=attrgetter("time"), reverse=merge)
        for factor in factors:
            self.settle(factor, hosts)
        ready = [max(self.home[x.node].time for x in term.inputs) for term in terms]
        for term, time in zip(terms, [max(ready)] * len(terms) if merge else ready, strict=True):
            self.steps[time].sums.setdefault(term.total, []).append(term)

    def settle(self, node: Node, hosts: Sequence[Step] = ()) -> None:
        """Give a floating point a place in the first of `hosts` that can take it, or else at the end."""
        if isinstance(node, Point) and node not in self.home:
            cone, plain = self.cone(node), [step for step in self.steps[-1:] if not step.head]
            fitting = (step for step in (*hosts, *plain) if step.time >= cone.earliest and self.has_room(step, cone))
            self.place(cone, next(fitting, None) or self.open(node.size))

    def cone(self, point: Point) -> _Cone:
        points, latest_in_register, earliest = [point], -1, 0
        for member in points:
            for source, _, direct in member.inputs:
                if source in self.home:
                    time = self.home[source].time
                    if direct and isinstance(source, Point | TileProduct):
                        latest_in_register = max(latest_in_register, time)
                    else:
                        earliest = max(earliest, time + 1)
                elif isinstance(source, Point) and source not in points:
                    points.append(source)
        return _Cone(points, max(earliest, latest_in_register), latest_in_register >= earliest)

    def has_room(self, step: Step, cone: _Cone) -> bool:
        return step.has_room(cone.points[0].size, len(cone.points), self.most_points)

    def open(self, width: int, head: TileProduct | TileFold | None = None) -> Step:
        self.steps.append(Step(width, len(self.steps), head))
        return self.steps[-1]

    def place(self, cone: _Cone, step: Step) -> None:
        step.points += reversed(cone.points)
        self.home.update(dict.fromkeys(cone.points, step))
