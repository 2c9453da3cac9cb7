"""Orders the nodes of a graph without recursion, since graphs are deep."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Node = TypeVar("Node", bound=Hashable)


def post_order(roots: Iterable[Node], inputs_of: Callable[[Node], Iterable[Node]]) -> list[Node]:
    """Every node that `roots` need, each after its inputs."""
    order: list[Node] = []
    seen: set[Node] = set()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        stack = [(root, iter(inputs_of(root)))]
        while stack:
            node, pending = stack[-1]
            for source in pending:
                if source not in seen:
                    seen.add(source)
                    stack.append((source, iter(inputs_of(source))))
                    break
            else:
                order.append(node)
                stack.pop()
    return order
