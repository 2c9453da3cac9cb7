"""Which values of a region are kept in tiles, and for how long."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import accumulate, chain
from typing import NamedTuple

from codegen.passes.fuse.groups import CHEAP_FUNCTIONS, MOST_REPEATED_INSTRUCTIONS
from codegen.passes.fuse.nodes import Node, Point, Source, copy_of, read
from codegen.passes.regions.tiles import Step, Term

SHORTEST_WAIT = 6
"""In steps. A tile that is wanted again sooner than this is kept."""


class _Recipe(NamedTuple):
    """How to compute a point again."""

    points: frozenset[Node]
    tiles: frozenset[Node]


class LiveTiles:
    def __init__(self, steps: Sequence[Step], home: dict[Node, Step]) -> None:
        self.steps, self.home = steps, home
        self.pinned: dict[Node, int] = {}
        """The values that something can only read from a tile, and the last time that anything but a sum does."""
        self.sums: dict[Node, list[tuple[Step, Term]]] = defaultdict(list)
        self.later_users: dict[Node, dict[Step, None]] = defaultdict(dict)
        self.last_use: dict[Node, int] = {}
        self.loaded: dict[Step, set[Node]] = defaultdict(set)
        for step in steps:
            for node in chain(step.points, [step.head] if step.head else [], *step.sums.values()):
                for source, _, direct in node.inputs:
                    if source not in home:
                        continue
                    self.last_use[source] = step.time
                    if direct and isinstance(node, Term):
                        self.pinned.setdefault(source, home[source].time)
                        self.sums[source].append((step, node))
                    elif not (direct and isinstance(node, Point)):
                        self.pinned[source] = step.time
                    elif home[source] is not step:
                        self.later_users[source][step] = None
                        self.loaded[step].add(source)

    def peak_bytes(self) -> int:
        changes = [0] * (len(self.steps) + 1)
        for tile in self.pinned.keys() | self.later_users:
            changes[self.home[tile].time] += tile.size * tile.dtype.itemsize
            changes[self.last_use[tile] + 1] -= tile.size * tile.dtype.itemsize
        return max(accumulate(changes))

    def repeat_cheap_points(self, order: Sequence[Node], most_points: int, even_stored: bool) -> None:
        """Compute a point again where it is used, if that takes few instructions and keeps no more tiles alive.

        So the slopes of an activation, which every sweep needs, come from the one tile that holds its result. With
        `even_stored`, a product's operand is not kept for a weight's gradient either, but is stored a second time.
        """
        recipes: dict[Node, _Recipe] = {}
        for node in order:
            recipe = self._recipe(node, recipes) if even_stored or node not in self.pinned else None
            if recipe is None:
                continue
            if node in self.pinned:
                if self._store_again(node, recipe, most_points):
                    recipes[node] = recipe
            elif node not in self.later_users or self._repeat(node, recipe, most_points):
                recipes[node] = recipe

    def _recipe(self, node: Node, recipes: Mapping[Node, _Recipe]) -> _Recipe | None:
        if not isinstance(node, Point) or node.function not in CHEAP_FUNCTIONS:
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

    def _store_again(self, node: Node, recipe: _Recipe, most_points: int) -> bool:
        """Free a pinned tile after its first uses, if the tiles of its recipe outlast it."""
        kept_until, end = self.pinned[node], self.last_use[node]
        sums = [(step, term) for step, term in self.sums[node] if step.time > kept_until]
        users = dict.fromkeys([*self.later_users.get(node, ()), *(step for step, _ in sums)])
        if end - kept_until < SHORTEST_WAIT or any(self.last_use[tile] < end for tile in recipe.tiles):
            return False
        if not all(step.has_room(node.size, len(recipe.points) + 1, most_points) for step in users):
            return False
        for step in users:
            step.repeats |= recipe.points
            self.loaded[step] |= recipe.tiles
        for step, term in sums:
            again = copy_of(read(node))
            step.points.append(again)
            self.home[again], self.pinned[again], self.last_use[again] = step, step.time, step.time
            term.inputs = [read(again) if x == read(node) else x for x in term.inputs]
        self.later_users.pop(node, None)
        self.last_use[node] = kept_until
        return True
