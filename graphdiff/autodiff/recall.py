"""How the gradient of a block gets the values that the block computed: from its owner, or by computing them again."""

from graphdiff.autodiff.paths import has_users_gradient, read_inputs
from graphdiff.graph import HostOp, Operation, Tensor
from graphdiff.graph.blocks import Block
from graphdiff.ops.control.lists import read
from graphdiff.ops.control.owners import export


def link(backward: Block, forward: Block, trip: Tensor | None = None) -> None:
    """Let the ops of `backward` take tensors of `forward`. In a loop, they get the values from the given trip."""
    backward.forward, backward.recall = forward, _Recall(backward, forward, trip)


class _Recall:
    """Only what changes from trip to trip is taped, and whatever decides a shape stays where lowering can see it."""

    def __init__(self, backward: Block, forward: Block, trip: Tensor | None) -> None:
        self._backward, self._forward, self._trip = backward, forward, trip
        self._known = backward.recalled = {} if trip is None else {forward.parameters[-1]: trip}
        self._written = _written_variables(forward.owner)
        self._steady: set[Tensor] = set()
        """Those that are the same on every trip."""
        self._repeatable: set[Tensor] = set(self._known)
        for op in forward.ops:
            self._classify(op)

    def _classify(self, op: Operation) -> None:
        self._steady.update(y for y in op.outputs if self._variable_behind(y) is not None)
        if not _is_pure(op):
            return
        inner = [x for x in read_inputs(op) if x.op.block is self._forward]
        is_cheap = op.type in ("Const", "Identity", "ListRead") or all(y.dtype.is_integer for y in op.outputs)
        if self._steady.issuperset(inner) and (is_cheap or self._trip is not None):
            self._steady.update(op.outputs)
        elif is_cheap and all(x in self._steady or x in self._repeatable for x in inner):
            self._repeatable.update(op.outputs)

    def _variable_behind(self, tensor: Tensor) -> Tensor | None:
        """The variable that `tensor` reads, if the owner does not write it."""
        op = tensor.op
        sources = [x for block in op.blocks for x, y in block.exported.items() if y is tensor]
        sources += op.inputs if op.type == "ReadVariableOp" else ()
        return next((x for x in sources if x.op.type == "VariableV2" and x not in self._written), None)

    def __call__(self, tensor: Tensor) -> Tensor:
        if tensor not in self._known:
            with tensor.graph.builder.inside(self._backward):
                if self._is_repeated(tensor):
                    self._repeat(tensor.op)
                else:
                    self._known[tensor] = self._kept(tensor)
        return self._known[tensor]

    def _is_repeated(self, tensor: Tensor) -> bool:
        return (tensor in self._steady or tensor in self._repeatable) and self._variable_behind(tensor) is None

    def _kept(self, tensor: Tensor) -> Tensor:
        variable = self._variable_behind(tensor)
        kept = export(self._forward, tensor if variable is None else variable)
        if variable is None and self._trip is not None:
            return read(kept, self._trip, tensor.spec.shape, is_tape=True)
        return kept

    def _repeat(self, last: Operation) -> None:
        ops, pending = {last}, [last]
        while pending:
            for x in pending.pop().inputs:
                if x not in self._known and x.op not in ops and self._is_repeated(x):
                    ops.add(x.op)
                    pending.append(x.op)
        for op in sorted(ops, key=lambda op: op.index):
            copy = op.graph.builder.add_op(op.type, op.inputs, None, op.attrs)
            copy.definition = op.definition
            for old, new in zip(op.outputs, copy.outputs, strict=True):
                new.spec.shape, self._known[old] = old.spec.shape, new


def _is_pure(op: Operation) -> bool:
    """A gradient of the user's may hold tensors of the block that it was made in, so its op cannot move."""
    kind = op.definition
    has_effects = kind.stateful or kind.is_random or kind.updates or issubclass(kind, HostOp)
    # To read again from an array that an outer loop changes would be to tape the whole array.
    reads_fixed_list = op.type == "ListRead" and (op.attrs["is_tape"] or op.inputs[0].op.block is None)
    return (reads_fixed_list or not has_effects) and not has_users_gradient(op)


def _written_variables(owner: Operation) -> set[Tensor]:
    written: set[Tensor] = set()
    for op in (op for block in owner.blocks for op in block.ops):
        written.update(op.inputs[position] for position in op.definition.updates)
        if op.blocks:
            written |= _written_variables(op)
    return written
