"""Orders groups so that little memory is alive at once."""

from collections import defaultdict
from collections.abc import Sequence
from heapq import heappop, heappush

from codegen.passes.fuse.groups import Group
from codegen.passes.fuse.nodes import Node, Source


def order_for_memory(groups: Sequence[Group]) -> list[Group]:
    """The given order, except that a group that frees as much as it stores runs as soon as it can."""
    readers: dict[Node, dict[Group, None]] = defaultdict(dict)
    for group in groups:
        for node in group.reads:
            readers[node][group] = None
    growth = {group: sum(map(_nbytes, group.stored)) for group in groups}
    waiting = {group: len(group.before) for group in groups}
    index = {group: position for position, group in enumerate(groups)}
    ready: list[tuple[bool, int]] = []

    def offer(group: Group) -> None:
        if waiting[group] == 0:
            heappush(ready, (growth[group] > 0, index[group]))

    def credit_last_reader(node: Node) -> None:
        if len(readers[node]) == 1:
            (last,) = readers[node]
            growth[last] -= _nbytes(node)
            offer(last)

    for node in readers:
        credit_last_reader(node)
    for group in groups:
        offer(group)
    done: dict[Group, None] = {}
    while ready:
        group = groups[heappop(ready)[1]]
        if group in done:
            continue
        done[group] = None
        for node in group.reads:
            del readers[node][group]
            credit_last_reader(node)
        for follower in group.after:
            waiting[follower] -= 1
            offer(follower)
    return list(done)


def _nbytes(node: Node) -> int:
    return 0 if isinstance(node, Source) else node.size * node.dtype.itemsize
