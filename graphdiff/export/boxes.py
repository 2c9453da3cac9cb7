"""Which ops share a box in a picture."""

import numbers
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Literal, NamedTuple

from graphdiff.graph import Operation

MOST_BOXES = 120
"""A picture with more is hard to read, and Graphviz takes many seconds to lay it out."""
_SHARE_OF_A_LARGE_SCOPE = 0.02

Scope = tuple[str, ...]


class Box(NamedTuple):
    scope: Scope
    """The open scopes around it."""
    title: str
    kind: Literal["op", "scope", "line"]


def group_ops(ops: Sequence[Operation], depth: int | None) -> dict[Box, list[Operation]]:
    """Scopes that are more than `depth` deep become single boxes. `None` opens as many as stay readable."""
    if depth is not None and (not isinstance(depth, numbers.Integral) or depth < 0):
        raise ValueError(f"depth must be None or an integer from 0 on, not {depth!r}")
    scopes = _scopes(ops)
    if depth is not None:
        return _by_scope(scopes, depth)
    boxes = _by_scope(scopes, 0)
    if len(boxes) > MOST_BOXES:
        return _by_line(boxes)
    for deeper in range(1, 1 + max(map(len, scopes.values()), default=0)):
        opened = _by_scope(scopes, deeper)
        if len(opened) > MOST_BOXES:
            break
        boxes = opened
    return boxes


def _scopes(ops: Sequence[Operation]) -> dict[Operation, Scope]:
    """An op that has the name of a scope, as a variable does, lies inside that scope."""
    paths = {op: tuple(op.name.split("/")) for op in ops}
    scopes = {path[:length] for path in paths.values() for length in range(len(path))}
    return {op: path if path in scopes else path[:-1] for op, path in paths.items()}


def _by_scope(scopes: dict[Operation, Scope], depth: int) -> dict[Box, list[Operation]]:
    boxes = defaultdict(list)
    for op, scope in scopes.items():
        boxes[Box(scope[:depth], scope[depth], "scope") if len(scope) > depth else Box(scope, op.name, "op")].append(op)
    return boxes


def _by_line(boxes: dict[Box, list[Operation]]) -> dict[Box, list[Operation]]:
    """Keeps the large scopes, and gives all other ops a box for each line and order of derivative.

    Ops that all come from one line, as imported ones do, are grouped by type.
    """
    fewest = sum(map(len, boxes.values())) * _SHARE_OF_A_LARGE_SCOPE
    kept = {box: ops for box, ops in boxes.items() if box.kind == "scope" and len(ops) >= fewest}
    rest = [op for box, ops in boxes.items() if box not in kept for op in ops]
    is_imported = len({op.source for op in rest}) == 1
    lines = defaultdict(list)
    for op in rest:
        title = op.type if is_imported else f"{os.path.basename(op.source.filename)}:{op.source.line}"
        lines[Box((), title + f", order {op.derivative_order}" * (op.derivative_order > 0), "line")].append(op)
    return kept | lines
