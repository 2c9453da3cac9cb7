"""Which part of a graph lies between the `xs` and the `ys` of a `gradients` call."""

from collections.abc import Collection, Iterable, Sequence

from graphdiff.graph import GRADIENTS, Operation, Tensor
from graphdiff.graph.blocks import Block
from graphdiff.graph.definition import static_positions


def can_have_gradient(tensor: Tensor) -> bool:
    return tensor.dtype.numpy.kind in "fc"


def stops_gradients(op: Operation) -> bool:
    """Whether its type is declared to have no gradient. To differentiate one that declares nothing is an error."""
    return op.gradient_type in GRADIENTS and GRADIENTS[op.gradient_type] is None


def has_users_gradient(op: Operation) -> bool:
    """Such a gradient need not be linear, nor the derivative of what the op computes."""
    return op.gradient_type != op.type or op.type == "CustomGradient"


def read_places(op: Operation) -> Sequence[int]:
    """The places of the inputs whose elements matter."""
    if op.definition.reads_only_shapes:
        return static_positions(op)
    return [place for place in range(len(op.inputs)) if place not in op.definition.shape_inputs]


def read_inputs(op: Operation) -> list[Tensor]:
    return [op.inputs[place] for place in read_places(op)]


def ancestors(
    ys: Iterable[Tensor], xs: Iterable[Tensor], stops: Collection[Tensor], within: Block | None = None
) -> list[Operation]:
    """The ops that `ys` need, in order of creation, leaving out those too early to depend on `xs` or not `within`."""
    earliest = min((x.op.index for x in xs), default=0)
    found: set[Operation] = set()
    pending = list(ys)
    while pending:
        tensor = pending.pop()
        op = tensor.op
        if op not in found and op.index > earliest and tensor not in stops and within in (None, op.block):
            found.add(op)
            pending += op.inputs
    return sorted(found, key=lambda op: op.index)


def between(
    ops: Iterable[Operation], xs: Iterable[Tensor], stops: Collection[Tensor]
) -> tuple[list[Operation], set[Tensor]]:
    """Those of `ops` through which a gradient could reach `xs`, and the tensors that it could pass on the way."""
    path = []
    wanted = set(filter(can_have_gradient, xs))
    for op in ops:
        if wanted.isdisjoint(op.inputs) or stops_gradients(op):
            continue
        if op.definition.shape_inputs and wanted.isdisjoint(read_inputs(op)):
            continue
        path.append(op)
        wanted.update(y for y in op.outputs if can_have_gradient(y) and y not in stops)
    return path, wanted
