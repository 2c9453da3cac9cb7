"""Which ops an export covers."""

from collections.abc import Collection, Iterable
from typing import Any

from graphdiff.graph import Graph, IndexedSlices, Operation, Tensor, graph_of
from graphdiff.graph.blocks import hidden_inputs
from graphdiff.graph.nest import flatten


def select_ops(graph_or_fetches: Any) -> list[Operation]:
    """All the ops of a graph, or those that some fetches depend on, in order of creation."""
    if isinstance(graph_or_fetches, Graph):
        return graph_or_fetches.get_operations()
    fetches: list[Any] = []
    for fetch in flatten(graph_or_fetches):
        fetches += [fetch.values, fetch.indices] if isinstance(fetch, IndexedSlices) else [fetch]
    graph = graph_of(fetches)
    # `gradients` gives None for what is unconnected.
    elements = [graph.as_graph_element(fetch) for fetch in fetches if fetch is not None]
    return ancestry(x.op if isinstance(x, Tensor) else x for x in elements)


def ancestry(roots: Iterable[Operation], given: Collection[Tensor] = ()) -> list[Operation]:
    """The roots and the ops that they wait for, in order of creation. The search stops at the `given` tensors."""
    found: set[Operation] = set()
    pending = list(roots)
    while pending:
        op = pending.pop()
        if op not in found:
            found.add(op)
            pending += [tensor.op for tensor in (*op.inputs, *hidden_inputs(op)) if tensor not in given]
            pending += op.control_inputs
    return sorted(found, key=lambda op: op.index)
