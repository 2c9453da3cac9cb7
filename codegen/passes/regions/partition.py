"""Splits the nodes that have roles into regions.

Nodes joined by edges that keep rows apart are a *family*. Every other edge out of one leads to a higher *level*, so the
nodes of one family and level can run together, and no cycle forms.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from codegen.kernels import Tuning
from codegen.passes.fuse.nodes import Node
from codegen.passes.fuse.unions import Unions
from codegen.passes.regions import costs
from codegen.passes.regions.roles import Roles


@dataclass(eq=False)
class Candidate:
    rows: int
    nodes: dict[Node, None]
    """Each after its inputs."""
    outputs: list[Node]
    """Its sums, and the row values that it stores."""
    repeated: int
    """How many of the nodes an earlier region computes too."""
    readers: dict[Node, Node]
    """For each row value that it stores, a node that needs it."""
    refusal: str | None


def partition(order: Sequence[Node], roles: Roles, tuning: Tuning, refused: Mapping[Node, str]) -> list[Candidate]:
    """The candidates, each after those that it reads. `refused` has outputs of those known to be too large."""
    local = {
        node: [roles.reached(x, frame) is not None for x, frame in zip(node.inputs, role.operands, strict=True)]
        for node, role in roles.items()
    }
    families = Unions[Node]()
    wanted_by: dict[Node, Node] = {}
    for node in order:
        for position, x in enumerate(node.inputs):
            if node in local and local[node][position]:
                families.join(node, x.node)
            elif x.node in roles:
                wanted_by.setdefault(x.node, node)
    family = {node: families.find(node) for node in order if node in roles}
    level = _levels(order, local, family)
    members: dict[tuple[int, Node], list[Node]] = defaultdict(list)
    for node in family:
        members[level[node], family[node]].append(node)

    index = {node: position for position, node in enumerate(order)}
    candidates = []
    for key in sorted(members, key=lambda key: -key[0]):
        if not (outputs := [node for node in members[key] if node in wanted_by]):
            continue
        own = _needed(outputs, set(members[key]))
        repeated = _worth_repeating(own, local, roles, wanted_by)
        nodes = dict.fromkeys(sorted([*own, *repeated], key=index.__getitem__))
        refusal = next((refused[x] for x in outputs if x in refused), None) or costs.refusal(
            own, repeated, outputs, roles, tuning
        )
        readers = {node: wanted_by[node] for node in outputs if roles.frame(node)}
        candidates.append(Candidate(roles[outputs[0]].rows, nodes, outputs, len(repeated), readers, refusal))
        if refusal:
            nodes = own
        for node in nodes:
            for x in node.inputs:
                if x.node in roles and x.node not in nodes:
                    wanted_by.setdefault(x.node, node)
    return candidates[::-1]


def _levels(order: Sequence[Node], local: dict[Node, list[bool]], family: dict[Node, Node]) -> dict[Node, int]:
    """As late as possible within the levels that a family needs, so that waiting for another does not split it."""
    edges = [
        (x.node, node, x.node in local and not (node in local and local[node][position]))
        for node in order
        for position, x in enumerate(node.inputs)
    ]
    earliest = dict.fromkeys(order, 0)
    for source, node, leaves in edges:
        earliest[node] = max(earliest[node], earliest[source] + leaves)
    last: dict[Node, int] = defaultdict(int)
    for node, head in family.items():
        last[head] = max(last[head], earliest[node])
    latest = {node: last[family[node]] if node in family else len(order) for node in order}
    for source, node, leaves in reversed(edges):
        latest[source] = min(latest[source], latest[node] - leaves)
    return latest


def _needed(outputs: Sequence[Node], among: Collection[Node]) -> dict[Node, None]:
    needed, pending = dict.fromkeys(outputs), list(outputs)
    for node in pending:
        for x in node.inputs:
            if x.node in among and x.node not in needed:
                needed[x.node] = None
                pending.append(x.node)
    return needed


def _worth_repeating(
    own: Collection[Node], local: dict[Node, list[bool]], roles: Roles, stored: Collection[Node]
) -> Collection[Node]:
    """The work of earlier levels to do again, if that costs less than passing its values through memory.

    A backward pass that waits for a mean would otherwise store every layer for the whole batch.
    """

    def earlier(node: Node) -> list[Node]:
        return [x.node for x, inside in zip(node.inputs, local[node], strict=True) if inside and x.node not in own]

    repeated = dict.fromkeys(source for node in own for source in earlier(node) if source not in stored)
    budget = sum(costs.of_crossing(node, roles) for node in repeated)
    pending = list(repeated)
    for node in pending:
        budget -= costs.of_computing(node, roles)
        for x, frame, inside in zip(node.inputs, roles[node].operands, local[node], strict=True):
            if inside and x.node not in stored:
                if x.node not in repeated:
                    repeated[x.node] = None
                    pending.append(x.node)
            elif frame:
                budget -= costs.of_loading(x, frame)
        if budget < 0:
            return ()
    return repeated
