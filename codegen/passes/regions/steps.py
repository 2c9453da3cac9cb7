"""Groups the graph of one row into steps.

Each product and each fold starts a step. Elementwise work joins the step that gives its last operand, while that is
still in registers. Work that cannot do so *floats*, until something needs it.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from codegen.kernels import Tuning
from codegen.passes.fuse.groups import CHEAP_FUNCTIONS, MOST_REPEATED_INSTRUCTIONS
from codegen.passes.fuse.nodes import Node, Point, Source, Store
from codegen.passes.regions.tiles import Pieces, Term, TileFold, TileProduct

INSTRUCTIONS_PER_POINT = 3
"""At most, with its loads, but for the rare `select`."""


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


def form_steps(order: Sequence[Node], tuning: Tuning) -> list[Step]:
    """Products and folds keep the given order."""
    most_points = max(1, tuning.most_instructions // INSTRUCTIONS_PER_POINT)
    former = _Former(most_points)
    for node in order:
        former.add(node)
    _place_sums([node for node in order if isinstance(node, Term)], former, tuning.merge_row_sums)
    _repeat_cheap_points(order, former.steps, former.home, most_points)
    return former.steps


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
            self.home[node] = max((self.home[x.node] for x in node.inputs), key=lambda step: step.time)
        elif isinstance(node, TileProduct | TileFold):
            self.home[node] = self.open(node.size, node)

    def add_point(self, point: Point) -> None:
        cone = self.cone(point)
        if cone.adjoins and self.has_room(self.steps[cone.earliest], cone):
            self.place(cone, self.steps[cone.earliest])
        elif isinstance(point, Store) or 3 * len(cone.points) > self.most_points:
            self.settle(point)

    def settle(self, node: Node) -> None:
        """Give a floating point a place at the end."""
        if isinstance(node, Point) and node not in self.home:
            cone, last = self.cone(node), self.steps[-1] if self.steps else None
            fits = last and not last.head and last.time >= cone.earliest and self.has_room(last, cone)
            self.place(cone, last if last and fits else self.open(node.size))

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
        return step.width == cone.points[0].size and step.size + len(cone.points) <= self.most_points

    def open(self, width: int, head: TileProduct | TileFold | None = None) -> Step:
        self.steps.append(Step(width, len(self.steps), head))
        return self.steps[-1]

    def place(self, cone: _Cone, step: Step) -> None:
        step.points += reversed(cone.points)
        self.home.update(dict.fromkeys(cone.points, step))


def _place_sums(terms: Sequence[Term], former: _Former, merge: bool) -> None:
    ready = {term: max(former.home[x.node].time for x in term.inputs) for term in terms}
    complete: dict[Node, int] = defaultdict(int)
    for term in terms:
        complete[term.total] = max(complete[term.total], ready[term])
    for term in terms:
        former.steps[complete[term.total] if merge else ready[term]].sums.setdefault(term.total, []).append(term)


class _Recipe(NamedTuple):
    """How to compute a point again."""

    points: frozenset[Node]
    tiles: frozenset[Node]


def _repeat_cheap_points(
    order: Sequence[Node], steps: Sequence[Step], home: dict[Node, Step], most_points: int
) -> None:
    """Compute a point again where it is used, if that takes few instructions and keeps no more tiles alive.

    So the slopes of an activation, which every sweep needs, come from the one tile that holds its result.
    """
    later_users: dict[Node, dict[Step, None]] = defaultdict(dict)
    pinned: set[Node] = set()
    last_use: dict[Node, int] = {}
    at_hand: dict[Step, set[Node]] = defaultdict(set)
    for step in steps:
        others = [*([step.head] if step.head else []), *(term for terms in step.sums.values() for term in terms)]
        for node in [*step.points, *others]:
            for source, _, direct in node.inputs:
                last_use[source] = step.time
                if not (direct and isinstance(node, Point)):
                    pinned.add(source)
                elif home.get(source, step) is not step:
                    later_users[source][step] = None
                    at_hand[step].add(source)

    recipes: dict[Node, _Recipe] = {}
    for node in order:
        recipe = None if node in pinned else _recipe(node, recipes, pinned, later_users)
        if recipe is None:
            continue
        if users := later_users.get(node):
            outlived = [tile for tile in recipe.tiles if last_use[tile] < last_use[node]]
            loads = sum(len(recipe.tiles - at_hand[step]) for step in users)
            if sum(tile.size for tile in outlived) > node.size or loads > len(users) + 1:
                continue
            if any(step.size + len(recipe.points) > most_points for step in users):
                continue
            last_use.update(dict.fromkeys(outlived, last_use[node]))
            for step in later_users.pop(node):
                step.repeats |= recipe.points
                at_hand[step] |= recipe.tiles
        recipes[node] = recipe


def _recipe(
    node: Node, recipes: dict[Node, _Recipe], pinned: set[Node], later_users: dict[Node, dict[Step, None]]
) -> _Recipe | None:
    if not isinstance(node, Point) or node.function not in CHEAP_FUNCTIONS:
        return None
    points, tiles = {node}, set()
    for source, _, _ in node.inputs:
        if source in recipes:
            points |= recipes[source].points
            tiles |= recipes[source].tiles
        elif isinstance(source, Source):
            continue
        elif source in pinned or source in later_users:
            tiles.add(source)
        else:
            return None
    return _Recipe(frozenset(points), frozenset(tiles)) if len(points) <= MOST_REPEATED_INSTRUCTIONS else None
