"""Decides which nodes share a kernel.

First each elementwise node with one consumer, or that is cheap to repeat, is inlined. Every other node is the *root* of
a group. Then groups merge, producers with consumers and siblings with each other, while their bodies stay bounded and
no cycle forms. A root is computed once, and stored only if it is read from outside its group.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from operator import attrgetter

from codegen.passes.fuse.layouts import Cuts, cuts_of, nest_together
from codegen.passes.fuse.nodes import Fold, Node, Point, Source, Store, Total

CHEAP_FUNCTIONS = frozenset(
    ["neg", "abs", "add", "sub", "mul", "max", "min", "lt", "le", "eq", "ne", "not", "and", "or", "select", "cast"]
)
MOST_REPEATED_INSTRUCTIONS = 4
"""What repeating a value in each of its consumers may cost, in place of a store and a load."""
MOST_SEARCHED_EDGES = 256
"""Two groups stay apart if it takes longer than this to see that no path joins them, which keeps fusion linear."""
_NO_ROOM = "the body would be too long, or its loops would not nest"


@dataclass(slots=True)
class Cone:
    """What one body computes and loads, with a key for each instruction."""

    instructions: set[Hashable] = field(default_factory=set)
    cuts: Cuts = frozenset()

    @staticmethod
    def of(node: Point | Fold) -> Cone:
        return Cone({node, *(x.node if x.direct else x for x in node.inputs)}, node.cuts)

    def has_room_for(self, other: Cone, most_instructions: int) -> bool:
        count = len(self.instructions) + len(other.instructions - self.instructions)
        return count <= most_instructions and (other.cuts <= self.cuts or nest_together(self.cuts | other.cuts))

    def add(self, other: Cone) -> None:
        self.instructions |= other.instructions
        self.cuts |= other.cuts


class Group:
    def __init__(self, root: Node, position: int) -> None:
        self.roots = [root]
        self.totals = [root] if isinstance(root, Total) else []
        self.inlined: list[Point] = []
        self.fusible = isinstance(root, Point | Total)
        self.body = Cone.of(root) if isinstance(root, Point) else Cone({root})
        self.terms = Cone.of(root) if isinstance(root, Fold) else Cone()
        self.reads: dict[Node, bool] = {}
        """The sources and roots that it uses, and whether each has to come from memory."""
        self.stored: list[Node] = []
        self.position = position
        """Increases along every edge."""
        self.before: dict[Group, None] = {}
        self.after: dict[Group, None] = {}

    @property
    def entry(self) -> Cone:
        """Where a new group inlines its producers."""
        return self.terms if isinstance(self.roots[0], Fold) else self.body


def form_groups(order: Sequence[Node], kept: Collection[Node], most_instructions: int) -> list[Group]:
    """The groups, each after those it reads. The nodes in `kept` are stored."""
    in_memory = set(kept)
    for node in order:
        in_memory.update(x.node for position, x in enumerate(node.inputs) if not node.can_fuse(position))
    group_of = _inline(order, in_memory, most_instructions)
    merger = _Merger(group_of, most_instructions)
    merger.merge_with_producers()
    merger.merge_siblings()

    groups = sorted(dict.fromkeys(group_of.values()), key=attrgetter("position"))
    for group in groups:
        group.reads = {node: loaded for node, loaded in group.reads.items() if group_of.get(node) is not group}
        in_memory.update(group.reads)
    for group in groups:
        group.stored = [root for root in group.roots if root in in_memory]
    return groups


def _cheap_to_repeat(order: Sequence[Node], in_memory: set[Node]) -> set[Node]:
    """The nodes that are a few cheap instructions away from one array that is in memory anyway."""
    recipes: dict[Node, tuple[int, frozenset[Node]]] = {}
    for node in order:
        if not isinstance(node, Point) or node.function not in CHEAP_FUNCTIONS or node in in_memory:
            continue
        cost, arrays = 1, frozenset[Node]()
        for source, _, _ in node.inputs:
            if source in recipes:
                cost, arrays = cost + recipes[source][0], arrays | recipes[source][1]
            elif source not in in_memory and not isinstance(source, Source):
                break
            elif not source.is_small(node.size):
                arrays |= {source}
        else:
            if cost <= MOST_REPEATED_INSTRUCTIONS and len(arrays) <= 1:
                recipes[node] = cost, arrays
    return set(recipes)


def _inline(order: Sequence[Node], in_memory: set[Node], most_instructions: int) -> dict[Node, Group]:
    """The group of each root, in order."""
    cheap = _cheap_to_repeat(order, in_memory)
    consumers: dict[Node, dict[Group, bool]] = defaultdict(dict)
    group_of: dict[Node, Group] = {}
    for position in reversed(range(len(order))):
        node = order[position]
        users = consumers.pop(node, {})
        owners: Iterable[Group] = ()
        if isinstance(node, Point) and node not in in_memory and (len(users) == 1 or node in cheap):
            cone = Cone.of(node)
            if all(user.entry.has_room_for(cone, most_instructions) for user in users):
                owners = users
                for user in users:
                    user.entry.add(cone)
                    user.inlined.append(node)
        if not owners:
            for user, loaded in users.items():
                user.reads[node] = loaded
            if isinstance(node, Source):
                continue
            group = group_of[node] = Group(node, position)
            owners, group.after = [group], dict.fromkeys(users)
            for user in users:
                user.before[group] = None
        for index, x in enumerate(node.inputs):
            loaded, readers = not node.can_fuse(index), consumers[x.node]
            for owner in owners:
                readers[owner] = loaded or bool(owner.totals) or readers.get(owner, False)
    return dict(reversed(group_of.items()))


class _Merger:
    def __init__(self, group_of: dict[Node, Group], most_instructions: int) -> None:
        self.group_of, self.most_instructions = group_of, most_instructions

    def merge_with_producers(self) -> None:
        wanted = {
            root: [node for node, loaded in group.reads.items() if not loaded and node in self.group_of]
            for root, group in self.group_of.items()
        }
        for root, producers in wanted.items():
            # A producer with no other reader saves a store as well as a load.
            producers.sort(key=lambda node: (len(self.group_of[node].after) > 1, -self.group_of[node].position))
            for producer in producers:
                self.try_merging(self.group_of[producer], self.group_of[root])

    def merge_siblings(self) -> None:
        """Merge maps, and reductions, that read or write the same array."""
        sharing: dict[Hashable, list[Node]] = defaultdict(list)
        for group in dict.fromkeys(self.group_of.values()):
            root = group.roots[0]
            fold = group.totals[0] if group.totals else None
            if isinstance(fold, Fold):
                for node in group.reads:
                    if not node.is_small(fold.inputs[0].layout.size):
                        sharing[node, fold.domain, fold.axes].append(root)
            elif group.fusible:
                arrays = [node for node in group.reads if not node.is_small(root.size) and not group.totals]
                for node in arrays + [x.target.node for x in group.roots if isinstance(x, Store)]:
                    sharing[node, root.size].append(root)
        for siblings in sharing.values():
            for first, second in pairwise(siblings):
                self.try_merging(self.group_of[first], self.group_of[second])

    def try_merging(self, first: Group, second: Group) -> None:
        if first.position > second.position:
            first, second = second, first
        if first is second or obstacle(first, second, self.most_instructions):
            return
        position = _position_between(first, second)
        if position is None:
            return
        kept, gone = (first, second) if len(first.after) >= len(second.after) else (second, first)
        kept.position = position
        kept.roots, kept.totals = first.roots + second.roots, first.totals + second.totals
        kept.inlined += gone.inlined
        kept.body.add(gone.body)
        kept.terms.add(gone.terms)
        for node, loaded in gone.reads.items():
            kept.reads[node] = loaded or kept.reads.get(node, False)
        for root in gone.roots:
            self.group_of[root] = kept
        first.after.pop(second, None)
        second.before.pop(first, None)
        for other in gone.before:
            del other.after[gone]
            other.after[kept] = kept.before[other] = None
        for other in gone.after:
            del other.before[gone]
            other.before[kept] = kept.after[other] = None


def obstacle(first: Group, second: Group, most_instructions: int) -> str:
    """Why two groups do not fit in one kernel, or "" if they do."""
    if not (first.fusible and second.fusible):
        return "row regions, scans, scatters and joins run alone"
    if any(second.reads.get(root) for root in first.roots):
        if second.totals:
            return "a product or a sum reads it from memory"
        return "it is read broadcast, shifted or in another order"
    if first.totals and second.totals:
        a, b = first.totals[0], second.totals[0]
        if not (isinstance(a, Fold) and isinstance(b, Fold) and (a.domain, a.axes) == (b.domain, b.axes)):
            return "a kernel has one product, or sums over one shape"
        if not first.terms.has_room_for(second.terms, most_instructions):
            return _NO_ROOM
    for total in (first.totals + second.totals)[:1]:
        if not first.body.cuts | second.body.cuts <= cuts_of(total.shape):
            return "the work does not follow the shape of the product or the sum"
    return "" if first.body.has_room_for(second.body, most_instructions) else _NO_ROOM


def _position_between(first: Group, second: Group) -> int | None:
    """Make a place for the two groups as one, as in Pearce and Kelly's dynamic topological sort."""
    earlier = _reached(second, first, attrgetter("before"))
    if earlier == []:
        return first.position
    later = _reached(first, second, attrgetter("after"))
    if later == []:
        return second.position
    if earlier is None or later is None:
        return None
    places = sorted(group.position for group in (first, second, *earlier, *later))
    for group, place in zip(earlier + later, places[: len(earlier)] + places[-len(later) :], strict=True):
        group.position = place
    return places[len(earlier)]


def _reached(start: Group, end: Group, neighbours: Callable[[Group], Collection[Group]]) -> list[Group] | None:
    """The groups placed between the two that `start` leads to, in order. None if one of them may lead to `end`."""
    low, high = sorted((start.position, end.position))
    found: dict[Group, None] = {}
    pending, budget = [start], MOST_SEARCHED_EDGES
    while pending:
        group = pending.pop()
        budget -= len(neighbours(group))
        if budget < 0 or (group is not start and end in neighbours(group)):
            return None
        for other in neighbours(group):
            if low < other.position < high and other not in found:
                found[other] = None
                pending.append(other)
    return sorted(found, key=attrgetter("position"))
