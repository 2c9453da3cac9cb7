"""A GraphDef's version, and how its nodes refer to one another."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

VERSION_WRITTEN = 134
"""The format's version in TensorFlow 1.15."""
VERSION_READ = 2474
"""The format's version in the TensorFlow that `signatures.json` was recorded from."""

Reference = tuple[str, int | None]
"""A node's name and one of its outputs, or `None` for a control edge."""
_REFERENCE = re.compile(r"(\^?)([^:]+)(?::(\d+))?")


def check_version(graph_def: Any) -> None:
    """A writer says in `versions` which readers would misunderstand it."""
    versions = graph_def.versions
    if versions.min_consumer > VERSION_READ or VERSION_READ in versions.bad_consumers:
        raise ValueError(
            f"this GraphDef, of version {versions.producer}, needs a later reader than version {VERSION_READ}: "
            "upgrade graphdiff"
        )


def parse_reference(text: str) -> Reference:
    """From `name`, `name:1` or `^name`."""
    match = _REFERENCE.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} does not name a tensor or a node")
    return match[2], None if match[1] else int(match[3] or 0)


def index_nodes(graph_def: Any) -> dict[str, Any]:
    """The nodes, by their names."""
    if not graph_def.node and graph_def.ByteSize() > graph_def.versions.ByteSize() + 4:
        raise ValueError("the GraphDef has no nodes but is not empty: it was parsed from a file of another format")
    nodes: dict[str, Any] = {}
    for node in graph_def.node:
        if not node.name or not node.op or node.name in nodes:
            raise ValueError(
                f"the GraphDef is damaged: each node needs an op and a name of its own, unlike {node.name!r}"
            )
        nodes[node.name] = node
    return nodes


def needed_nodes(nodes: Mapping[str, Any], roots: Iterable[str], allow_cycles: bool = False) -> list[Any]:
    """The roots and all that they need, each after its inputs and otherwise in the roots' order."""
    done: dict[str, Any] = {}
    entered: set[str] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        name, is_ready = pending.pop()
        if is_ready:
            done[name] = nodes[name]
        elif name not in entered:
            entered.add(name)
            inputs = [parse_reference(text)[0] for text in reversed(nodes[name].input)]
            if missing := [other for other in inputs if other not in nodes]:
                raise ValueError(
                    f"the GraphDef is truncated or damaged: node {name!r} reads {missing[0]!r}, which it lacks"
                )
            pending += [(name, True), *((other, False) for other in inputs)]
        elif name not in done and not allow_cycles:
            raise ValueError(f"the GraphDef has a cycle through node {name!r}")
    return list(done.values())
