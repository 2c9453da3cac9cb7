"""Cutting a stage into its layers, for a loop in which some shape changes on every trip.

Whole, such a stage would be planned again each time. In layers, those that meet their old shapes are not, and those
that differ only in their variables are planned once for all.
"""

from collections.abc import Hashable, Iterator, Sequence

from graphdiff.graph import Tensor
from graphdiff.graph.comparable import comparable_attrs
from graphdiff.session.nodes import Node, Source, is_variable, tensor_of

_VIEWS = ("Identity", "Reshape", "Transpose", "ExpandDims", "Squeeze")


def cut_into_layers(nodes: Sequence[Node]) -> list[list[Node]]:
    """A layer starts at each use of a variable of two or more axes.

    It repeats the earlier views through which it reads that variable, which would otherwise reach it as a copy.
    """
    views: dict[Source, list[Node]] = {}
    layers: list[list[Node]] = [[]]
    for node in nodes:
        if node.op.type in _VIEWS and (_is_weight(node.inputs[0]) or node.inputs[0] in views):
            views[node.outputs[0]] = [*views.get(node.inputs[0], ()), node]
        elif not node.op.definition.reads_only_shapes and any(_is_weight(x) or x in views for x in node.inputs):
            layers.append(list(dict.fromkeys(view for x in node.inputs for view in views.get(x, ()))))
        layers[-1].append(node)
    return [layer for layer in layers if layer]


def _is_weight(source: Source) -> bool:
    return is_variable(source) and len(tensor_of(source).spec.shape) >= 2


def variables_of(nodes: Sequence[Node]) -> list[Tensor]:
    """In order of first use."""
    return list(dict.fromkeys(tensor_of(x) for node in nodes for x in node.inputs if is_variable(x)))


def likeness(nodes: Sequence[Node], given: Sequence[Source], outputs: Sequence[Source]) -> Hashable | None:
    """Equal for two layers if they do the same to their given values and their variables. Some are like no other."""
    if any(node.bodies or node.op.definition.is_random for node in nodes) or any(map(is_variable, outputs)):
        return None
    made = (tensor for node in nodes for tensor in node.outputs)
    numbers = {source: number for number, source in enumerate([*given, *variables_of(nodes), *made])}

    def describe(sources: Sequence[Source]) -> Iterator[Hashable]:
        for source in sources:
            tensor = tensor_of(source)
            identity = numbers[source] if source in numbers else comparable_attrs(tensor.op)
            yield identity, tensor.dtype, tensor.spec.shape

    ops = ((node.op.type, comparable_attrs(node.op), *describe([*node.inputs, *node.outputs])) for node in nodes)
    return len(given), tuple(ops), tuple(describe(outputs))
