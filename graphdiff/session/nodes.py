"""The ops of one run, with each input traced to where its value comes from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from codegen import ir
from graphdiff.graph import Operation, Tensor


class Fed(NamedTuple):
    """A fed value. The tensor's op may still run for a control edge, so the two are told apart."""

    tensor: Tensor


Source = Tensor | Fed
"""Where a value comes from. A variable's own tensor stands for its value at the start of the run."""


class Body(NamedTuple):
    """What a run needs of a block. Its nodes take outer sources directly."""

    parameters: list[Tensor]
    nodes: "list[Node]"
    results: list[Source | None]


@dataclass(eq=False, slots=True)
class Node:
    """For an op with blocks, only the outputs that are needed count, and each variable that it writes is one more.

    An `If` takes `(predicate, *captured)`, and each body has a result for each output, or `None`. A `While` maps
    `(limit, *carried, *captured)` to `(trips, *carried, *tapes)`. Its condition maps `carried` to `(go, *carried)`, and
    its body maps `(trip, *carried)` to `(*carried, *rows)`.
    """

    op: Operation
    inputs: list[Source]
    follows: list[Operation]
    """The ops that it waits for, through data or control edges."""
    outputs: Sequence[Tensor]
    bodies: Sequence[Body] = ()


def is_variable(source: Source) -> bool:
    return isinstance(source, Tensor) and source.op.type == "VariableV2"


def tensor_of(source: Source) -> Tensor:
    return source.tensor if isinstance(source, Fed) else source


def with_inner_nodes(nodes: Iterable[Node]) -> Iterator[Node]:
    for node in nodes:
        yield node
        for body in node.bodies:
            yield from with_inner_nodes(body.nodes)


def random_ops(nodes: Iterable[Node]) -> list[Operation]:
    return [node.op for node in with_inner_nodes(nodes) if node.op.definition.is_random]


def absent_shape(output: Tensor) -> ir.Shape:
    """For an output of an `If` that the branch taken does not give."""
    return (0,) if output.spec.shape is None else tuple(extent or 0 for extent in output.spec.shape)
