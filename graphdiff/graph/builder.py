"""How a graph grows: naming a new op, checking it, and giving it what the enclosing `with` blocks ask for."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

from graphdiff.graph.blocks import Block, admit, admit_control, out_of_reach
from graphdiff.graph.definition import OPS, TensorSpec, as_outputs, check_static_sizes
from graphdiff.graph.devices import merge_devices, parse_device
from graphdiff.graph.errors import describe_failure
from graphdiff.graph.operation import Operation, Tensor, note_consumer
from graphdiff.graph.restatement import Restatement
from graphdiff.graph.shapes import check_rank
from graphdiff.graph.source import user_line

if TYPE_CHECKING:
    from graphdiff.graph.graph import Graph

_ROOT_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_NESTED_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")

DeviceRequest = str | Callable[[Operation], str | None]


class ControlScope:
    """One `control_dependencies` block, and the ops made inside it."""

    def __init__(self, awaited: list[Operation]) -> None:
        self.awaited = awaited
        self.members: set[Operation] = set()


class Scopes(threading.local):
    """What the `with` blocks that one thread is in say about new ops."""

    name = ""
    controls: tuple[ControlScope, ...] = ()
    block: Block | None = None
    devices: tuple[DeviceRequest, ...] = ()
    gradient_types: Mapping[str, str] = {}
    derivative: tuple[Operation | None, int] = (None, 0)

    @property
    def change_gradients(self) -> bool:
        """Whether the ops of a gradient would be more than its formula."""
        return bool(self.block or self.gradient_types or any(scope.awaited for scope in self.controls))


class Builder:
    """The side of a graph that ops, gradients and sessions work with. Users see only the `Graph`."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._name_counts: dict[str, int] = {}
        self.operations: list[Operation] = []
        self.by_name: dict[str, Operation] = {}
        self.initializers: dict[Tensor, Operation] = {}
        """For each variable, the op that gives it its initial value."""
        self.restatements: list[Restatement] = []
        self.scopes = Scopes()
        self.lock = threading.RLock()
        self.finalized = False

    def require_open(self) -> None:
        if self.finalized:
            raise RuntimeError("the graph is finalized, and cannot be changed")

    # Ops

    def add_op(self, op_type: str, inputs: Sequence[Tensor], name: str | None, attrs: dict[str, Any]) -> Operation:
        self.require_open()
        scopes = self.scopes
        op = Operation()
        op.graph, op.type, op.definition = self._graph, op_type, OPS[op_type]
        op.inputs, op.attrs = tuple(inputs), attrs
        op.name = self.claim_name(name) if name else self.unique_name(op_type)
        op.forward_op, op.derivative_order = scopes.derivative
        op.source = user_line() if op.forward_op is None else op.forward_op.source
        op.gradient_type = scopes.gradient_types.get(op_type, op_type)
        op.control_inputs = self._control_inputs(op) if scopes.controls else []
        if scopes.block is not None and op_type != "Placeholder":
            op.block = scopes.block
        try:
            self._admit_inputs(op)
            inferred = _infer(op)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(describe_failure(op, str(error))) from None
        op.outputs = [Tensor(op, index, spec) for index, spec in enumerate(inferred)]
        op.device = ""
        for request in reversed(scopes.devices):
            op.device = merge_devices(request, op.device) if isinstance(request, str) else _ask_device(request, op)
        self._append(op)
        return op

    def _control_inputs(self, op: Operation) -> list[Operation]:
        """Leaves out what the op already waits for through an input."""
        producers = {tensor.op for tensor in op.inputs}
        awaited: dict[Operation, None] = {}
        for scope in self.scopes.controls:
            if producers.isdisjoint(scope.members):
                awaited.update((other, None) for other in scope.awaited if other not in producers)
            scope.members.add(op)
        return list(awaited)

    def _admit_inputs(self, op: Operation) -> None:
        """Brings what the op takes and waits for into its block."""
        crosses = False
        for tensor in op.inputs:
            if tensor.op.graph is not self._graph:
                raise ValueError(f"'{tensor.name}' belongs to another graph")
            crosses = crosses or tensor.op.block is not op.block
        if crosses:
            op.inputs = tuple(map(self._admitted, op.inputs))
        if op.control_inputs:
            op.control_inputs = [other for other in op.control_inputs if admit_control(op.block, other)]

    def _admitted(self, tensor: Tensor) -> Tensor:
        """`tensor` as an input in the current block. A constant can be used anywhere."""
        admitted = admit(self.scopes.block, tensor)
        if admitted is None and tensor.op.type != "Const":
            raise ValueError(out_of_reach(tensor.op))
        return self.add_op("Const", (), None, tensor.op.attrs).outputs[0] if admitted is None else admitted

    def _append(self, op: Operation) -> None:
        with self.lock:
            if op.name in self.by_name:
                raise ValueError(f"the graph already has an op named '{op.name}'")
            op.index = len(self.operations)
            self.operations.append(op)
            self.by_name[op.name] = op
        note_consumer(op)
        if op.block is not None:
            op.block.ops.append(op)

    # Names

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        scope, counts = self.scopes.name, self._name_counts
        name = f"{scope}/{name}" if scope else name
        key = name.lower()
        with self.lock:
            count = counts.get(key, 0)
            while count and f"{key}_{count}" in counts:
                count += 1
            if mark_as_used:
                counts[key] = count + 1
                if count:
                    counts[f"{key}_{count}"] = 1
        return f"{name}_{count}" if count else name

    def claim_name(self, name: str) -> str:
        """The full name for a user's `name`. One that ends in a slash came from `name_scope`, and is taken as it is."""
        if not (_NESTED_NAME if self.scopes.name else _ROOT_NAME).fullmatch(require_text(name)):
            raise ValueError(
                f"{name!r} is not a valid name: start with a letter or digit, and use only those and _.-/>"
            )
        return name[:-1] if name.endswith("/") else self.unique_name(name)

    # Scopes

    @contextmanager
    def scoped(self, field: str, value: Any) -> Iterator[None]:
        """Within the block, one field of `scopes` has another value."""
        outer = getattr(self.scopes, field)
        setattr(self.scopes, field, value)
        try:
            yield
        finally:
            setattr(self.scopes, field, outer)

    def new_block(self) -> Block:
        """An empty branch or body, nested in the current one."""
        return Block(self.scopes.block)

    @contextmanager
    def inside(self, block: Block | None) -> Iterator[None]:
        """New ops go into `block`. Control dependencies from outside it apply to its owner."""
        with self.scoped("block", block), self.scoped("controls", ()):
            yield

    def differentiating(self, forward_op: Operation | None, order: int) -> AbstractContextManager[None]:
        """Mark new ops as part of the gradient of `forward_op`, and of a derivative of this order."""
        return self.scoped("derivative", (forward_op, order))


def require_text(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, not {name!r}")
    return name


def _infer(op: Operation) -> list[TensorSpec]:
    specs = [tensor.spec for tensor in op.inputs]
    if op.definition.static_inputs:
        check_static_sizes(op, specs)
    inferred = as_outputs(op.definition(op).infer(*specs))
    for spec in inferred:
        check_rank(spec.shape)
    return inferred


def _ask_device(function: Callable[[Operation], str | None], op: Operation) -> str:
    return str(parse_device(function(op) or ""))
