"""Which tensors differ between examples, and which ops cannot be restated for a batch."""

from collections.abc import Iterable

from graphdiff.autodiff.paths import has_users_gradient, read_inputs
from graphdiff.graph import HostOp, Operation, Tensor, dtypes, is_known
from graphdiff.graph.blocks import Block, sources_of
from graphdiff.graph.definition import static_positions

LIST_MAKERS = frozenset({"ListEmpty", "ListWrite", "ListSpread", "ListErase", "ListSum"})
"""Their lists are always taken to differ, since a shared list could not be joined with one that does."""
_LIST_USERS = frozenset({"LoopVariable", "ListRead", "ListOutline", "Identity", "StopGradient"})
_SHARED_LIST = "mixes a list from outside with one for each example"


class Survey:
    """`given` are the tensors of `body` that stand for an example's rows."""

    def __init__(self, body: Block, given: Iterable[Tensor]) -> None:
        self._body = body
        self.varying = set(given)
        self.obstacles: dict[Operation, str] = {}
        """The ops that need a loop, each with the reason, which may lie in an op before it."""
        self._visit([op for op in body.ops if self.varying.isdisjoint(op.outputs)])

    def _visit(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            self.obstacles.pop(op, None)  # A loop's ops are visited again when more of its variables prove to differ.
            reason = self._visit_owner(op) if op.blocks else self._visit_op(op)
            inner = (member for block in op.blocks for member in block.ops)
            earlier = (*(x.op for x in op.inputs), *op.control_inputs, *inner)
            if inherited := next((self.obstacles[x] for x in earlier if x in self.obstacles), None):
                self.obstacles[op] = inherited
            elif reason:
                self.obstacles[op] = f"{op} {reason}\n  created at {op.source}"

    def _visit_op(self, op: Operation) -> str | None:
        kind, types = op.definition, [x.dtype for x in (*op.inputs, *op.outputs)]
        varies = not self.varying.isdisjoint(read_inputs(op)) and op.type != "ListOutline"
        if varies or kind.is_random or has_users_gradient(op) or op.type in LIST_MAKERS:
            varies = True
            self.varying.update(op.outputs)
        if kind.updates or (kind.stateful and issubclass(kind, HostOp)):
            return "has an effect for each example"
        if has_users_gradient(op) and op.block is not self._body:
            return "has a gradient of its own inside control flow"
        if any(dtype.depth for dtype in types):
            return self._list_obstacle(op)
        if varies and dtypes.string in types:
            return "works on strings"
        has_own_shape = varies and issubclass(kind, HostOp) and not all(is_known(y.spec.shape) for y in op.outputs)
        if has_own_shape or any(op.inputs[place] in self.varying for place in static_positions(op)):
            return "may give each example another shape"
        return None

    def _list_obstacle(self, op: Operation) -> str | None:
        if op.type not in LIST_MAKERS | _LIST_USERS:
            return "has elements of any length"
        if op.type in ("ListRead", "ListWrite", "ListSpread", "ListErase"):
            index = op.inputs[1]
            if index in self.varying or index.spec.shape is None or not self.varying.isdisjoint(op.inputs[3:]):
                return "may have another index for each example"
        if op.type in LIST_MAKERS and op.outputs[0].dtype.kind == "O":
            return "works on strings"
        return _SHARED_LIST if op.type in LIST_MAKERS and any(map(self._is_shared_list, op.inputs)) else None

    def _is_shared_list(self, x: Tensor) -> bool:
        return bool(x.dtype.depth) and x not in self.varying

    def _visit_owner(self, op: Operation) -> str | None:
        count, is_loop = op.attrs["N"], op.type == "While"
        while True:
            before = len(self.varying)
            for block in op.blocks:
                self._visit(block.ops)
            for y in op.outputs:
                if not self.varying.isdisjoint(sources_of(y)):
                    carried = is_loop and y.value_index < count
                    self.varying.update([y], (block.parameters[y.value_index] for block in op.blocks if carried))
            if not is_loop or len(self.varying) == before:
                break
        if not self.varying.isdisjoint([op.inputs[count], *op.blocks[0].results] if is_loop else op.inputs[:1]):
            return "may take another path for each example"
        stacked = (x for y in op.outputs if y in self.varying for x in sources_of(y))
        return _SHARED_LIST if any(map(self._is_shared_list, stacked)) else None
