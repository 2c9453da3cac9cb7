"""Pictures of a graph, in Graphviz's language and as SVG."""

import os
import re
import shutil
import subprocess
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from graphdiff.export.boxes import MOST_BOXES, Box, Scope, group_ops
from graphdiff.export.selection import select_ops
from graphdiff.graph import Graph, Operation, Tensor, format_dims
from graphdiff.graph.blocks import hidden_inputs

_FILLS = ("#e9ecef", "#bfdcf5", "#fcd9a8", "#c5e8c0", "#e3cdf2", "#f7c4c9")
"""By order of derivative. The last serves for all higher orders."""
_SHAPES = {
    "Placeholder": "invhouse",
    "PlaceholderWithDefault": "invhouse",
    "VariableV2": "cylinder",
    "If": "diamond",
    "While": "hexagon",
    "LoopVariable": "invhouse",
}
_CLUSTER_LOOK = 'labeljust=l style=rounded color="#adb5bd" fontcolor="#495057"'
_LONGEST_LINE = 120
_PREAMBLE = """digraph graphdiff {
graph [fontname=Helvetica fontsize=10 bgcolor=white nodesep=0.25 ranksep=0.2 newrank=true tooltip=" "]
node [fontname=Helvetica fontsize=10 shape=box style="filled,rounded" color="#6c757d" height=0.25 margin="0.08,0.04"]
edge [fontname=Helvetica fontsize=8 color="#495057" fontcolor="#495057" arrowsize=0.6]"""

Boxes = dict[Box, list[Operation]]


def to_dot(graph: Any, path: str | os.PathLike[str] | None = None, *, depth: int | None = None) -> str:
    """A graph, or the ops that some fetches need, in Graphviz's language. It is also written to `path`, if given.

    `depth` levels of name scopes are drawn open, and each scope below them is one box. By default, as many levels are
    opened as keep the picture readable, and a graph that is too large even with none gets a box for each source line.
    """
    return _written(_dot(group_ops(select_ops(graph), depth)), path)


def to_svg(graph: Any, path: str | os.PathLike[str] | None = None, *, depth: int | None = None) -> str:
    """The picture that `to_dot` describes, as SVG. It needs Graphviz."""
    return _written(_render(to_dot(graph, depth=depth)), path)


def notebook_picture(graph: Graph) -> str | None:
    """What Jupyter shows for a graph. With `None`, it shows the `repr`."""
    boxes = group_ops(graph.get_operations(), None)
    return _render(_dot(boxes)) if 0 < len(boxes) <= 2 * MOST_BOXES else None


def _written(text: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        Path(path).write_text(text, encoding="utf-8")
    return text


def _render(dot: str) -> str:
    if shutil.which("dot") is None:
        raise FileNotFoundError(
            "drawing a graph needs Graphviz's `dot` program: apt install graphviz, or brew install graphviz"
        )
    result = subprocess.run(["dot", "-Tsvg"], input=dot, capture_output=True, encoding="utf-8")
    if result.returncode:
        raise RuntimeError(f"Graphviz could not draw the graph; try a smaller depth.\n{result.stderr.strip()}")
    return result.stdout


def _dot(boxes: Boxes) -> str:
    orders = sorted({min(op.derivative_order, len(_FILLS) - 1) for ops in boxes.values() for op in ops})
    return "\n".join([_PREAMBLE, *_legend(orders), *_nodes(boxes), *_edges(boxes), "}\n"])


def _legend(orders: list[int]) -> list[str]:
    names = ["forward", *(f"order {order}" for order in range(1, len(_FILLS)))]
    names[-1] += " and up"
    cells = "".join(f'<td bgcolor="{_FILLS[order]}">{names[order]}</td>' for order in orders)
    table = f'<table border="0" cellpadding="4" cellspacing="4"><tr>{cells}</tr></table>'
    return [f"graph [label=<{table}> labelloc=t]"] if any(orders) else []


def _nodes(boxes: Boxes) -> Iterator[str]:
    """Sorted by scope, so that each cluster opens once. A scope that holds only another scope shares its cluster."""
    contents: dict[Scope, set[object]] = defaultdict(set)
    for box in boxes:
        for level, inner in enumerate((*box.scope, box)):
            contents[box.scope[:level]].add(inner)
    opened: list[Scope] = [()]
    for number, (box, ops) in sorted(enumerate(boxes.items()), key=lambda item: item[1][0].scope):
        while box.scope[: len(opened[-1])] != opened[-1]:
            opened.pop()
            yield "}"
        for level in range(len(opened[-1]) + 1, len(box.scope) + 1):
            if level == len(box.scope) or len(contents[box.scope[:level]]) > 1:
                label = _quoted("/".join(box.scope[len(opened[-1]) : level]))
                opened.append(box.scope[:level])
                yield f"subgraph cluster_{number}_{level} {{ label={label} {_CLUSTER_LOOK}"
        yield f"n{number} [{_op_look(ops[0]) if box.kind == 'op' else _group_look(box, ops)}]"
    yield from "}" * (len(opened) - 1)


def _op_look(op: Operation) -> str:
    name = op.name.rpartition("/")[2]
    lines = [name] if re.fullmatch(rf"{re.escape(op.type)}(_\d+)?", name, re.IGNORECASE) else [name, op.type]
    if op.type == "Const" and 0 < op.attrs["value"].size <= 4:
        lines = [name, _brief(op.attrs["value"].tolist())]
    if op.forward_op is not None:
        lines.append(f"from {op.forward_op.name}")
    shape = f" shape={_SHAPES[op.type]} style=filled" if op.type in _SHAPES else ""
    size = " fontsize=8" if op.type == "Const" else ""
    tooltip = _quoted(str(op), str(op.source), passes=2)
    return f"label={_quoted(*lines)} tooltip={tooltip} fillcolor={_fill(op.derivative_order)}{shape}{size}"


def _group_look(box: Box, ops: list[Operation]) -> str:
    commonest = ", ".join(f"{count} {name}" for name, count in Counter(op.type for op in ops).most_common(6))
    label = _quoted(box.title, f"{len(ops):,} op{'s' * (len(ops) > 1)}")
    tooltip = _quoted(commonest, str(ops[-1].source), passes=2)
    fill = _fill(max(op.derivative_order for op in ops))
    return f"label={label} tooltip={tooltip} fillcolor={fill} shape=box3d style=filled"


def _edges(boxes: Boxes) -> Iterator[str]:
    numbers = {op: number for number, ops in enumerate(boxes.values()) for op in ops}
    carried: dict[tuple[int, int], dict[Tensor, None]] = defaultdict(dict)
    controls: dict[tuple[int, int], None] = {}
    for op, head in numbers.items():
        for tensor in (*op.inputs, *hidden_inputs(op)):
            carried[numbers[tensor.op], head][tensor] = None
        controls.update(((numbers[earlier], head), None) for earlier in op.control_inputs)
    for (tail, head), tensors in carried.items():
        if tail != head:
            types = [f" {x.dtype.name}{format_dims(x.spec.shape)}" for x in tensors]
            label = _quoted(*types) if len(types) <= 2 else f'" {len(types):,} tensors" penwidth=2'
            yield f"n{tail} -> n{head} [label={label}]"
    yield from (f"n{tail} -> n{head} [style=dashed]" for tail, head in controls if tail != head)


def _fill(order: int) -> str:
    return f'"{_FILLS[min(order, len(_FILLS) - 1)]}"'


def _brief(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_brief, value))}]"
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:.4g}" if isinstance(value, float | complex) else str(value)


def _quoted(*lines: str, passes: int = 1) -> str:
    """Lines of plain text as a DOT string. Graphviz expands entities once, and backslashes `passes` times."""
    escaped = []
    for line in lines:
        line = line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}..."
        line = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in line)
        escaped.append(line.replace("\\", "\\" * 2**passes).replace("&", "&amp;").replace('"', '\\"'))
    return '"' + "\\n".join(escaped) + '"'
