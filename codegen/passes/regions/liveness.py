"""Which values of a region are kept in tiles, and for how long."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from codegen.passes.fuse.groups import CHEAP_FUNCTIONS, MOST_REPEATED_INSTRUCTIONS
from codegen.passes.fuse.nodes import Node, Point, Source
from codegen.passes.regions.tiles import Step


class _Recipe(NamedTuple):
    """How to compute a point again."""

    points: frozenset[Node]
    tiles: frozenset[Node]


class LiveTiles:
    def __init__(self, steps: Sequence[Step], home: Mapping[Node, Step]) -> None:
        self.steps, self.home = steps, home
        self.pinned: set[Node] = set()
        """The values that something can only read from a tile."""
        self.later_users: dict[Node, dict[Step, None]] = defaultdict(dict)
        self.last_use: dict[Node, int] = {}
        self.loaded: dict[Step, set[Node]] = defaultdict(set)
        for step in steps:
            for node in chain(step.points, [step.head] if step.head else [], *step.sums.values()):
                for source, _, direct in node.inputs:
                    if source not in home:
                        continue
                    self.last_use[source] = step.time
                    if not (direct and isinstance(node, Point)):
                        self.pinned.add(source)
                    elif home[source] is not step:
                        self.later_users[source][step] = None
                        self.loaded[step].add(source)

    def peak_bytes(self) -> int:
        changes = [0] * (len(self.steps) + 1)
        for tile in self.pinned.union(self.later_users):
            changes[self.home[tile].time] += tile.size * tile.dtype.itemsize
            changes[self.last_use[tile] + 1] -= tile.size * tile.dtype.itemsize
        return max(accumulate(changes))

    def repeat_cheap_points(self, order: Sequence[Node], most_points: int) -> None:
        """Compute a point again where it is used, if that takes few instructions and keeps no more tiles alive.

        So the slopes of an activation, which every sweep needs, come from the one tile that holds its result.
        """
        recipes: dict[Node, _Recipe] = {}
        for node in order:
            recipe = self._recipe(node, recipes)
            if recipe and (node not in self.later_users or self._repeat(node, recipe, most_points)):
                recipes[node] = recipe

    def _recipe(self, node: Node, recipes: Mapping[Node, _Recipe]) -> _Recipe | None:
        if node in self.pinned or not isinstance(node, Point) or node.function not in CHEAP_FUNCTIONS:
            return None
        points: set[Node] = {node}
        tiles: set[Node] = set()
        for source, _, _ in node.inputs:
            if source in recipes:
                points |= recipes[source].points
                tiles |= recipes[source].tiles
            elif source in self.pinned or source in self.later_users:
                tiles.add(source)
            elif not isinstance(source, Source):
                return None
        return _Recipe(frozenset(points), frozenset(tiles)) if len(points) <= MOST_REPEATED_INSTRUCTIONS else None

    def _repeat(self, node: Node, recipe: _Recipe, most_points: int) -> bool:
        users, end = self.later_users[node], self.last_use[node]
        outlived = [tile for tile in recipe.tiles if self.last_use[tile] < end]
        loads = sum(len(recipe.tiles - self.loaded[step]) for step in users)
        if sum(tile.size for tile in outlived) > node.size or loads > len(users) + 1:
            return False
        if any(step.size + len(recipe.points) > most_points for step in users):
            return False
        self.last_use.update(dict.fromkeys(outlived, end))
        for step in self.later_users.pop(node):
            step.repeats |= recipe.points
            self.loaded[step] |= recipe.tiles
        return True
