"""The graph: a list of ops that only grows, and the scopes under which they are made."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from graphdiff.graph import defaults
from graphdiff.graph.blocks import Block, admit, admit_control, out_of_reach
from graphdiff.graph.definition import OPS, as_outputs, check_static_sizes
from graphdiff.graph.devices import merge_devices, parse_device
from graphdiff.graph.errors import describe_failure
from graphdiff.graph.operation import Operation, Tensor, TensorLike
from graphdiff.graph.shapes import check_rank
from graphdiff.graph.source import user_line

_ROOT_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_NESTED_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")

DeviceRequest = str | Callable[[Operation], str | None]


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    MODEL_VARIABLES = "model_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    GLOBAL_STEP = "global_step"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    UPDATE_OPS = "update_ops"
    TRAIN_OP = "train_op"
    SUMMARIES = "summaries"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"


class _ControlScope:
    """One `control_dependencies` block, and the ops made inside it."""

    def __init__(self, awaited: list[Operation]) -> None:
        self.awaited = awaited
        self.members: set[Operation] = set()


class _Scopes(threading.local):
    name = ""
    controls: tuple[_ControlScope, ...] = ()
    block: Block | None = None
    devices: tuple[DeviceRequest, ...] = ()
    gradient_types: Mapping[str, str] = {}
    derivative: tuple[Operation | None, int] = (None, 0)


# Members with an underscore are hidden from users only: ops, gradients and sessions build on them.
class Graph:
    """A set of ops, and the tensors that flow between them. `seed` is what `set_random_seed` sets."""

    def __init__(self) -> None:
        self.seed: int | None = None
        self._operations: list[Operation] = []
        self._by_name: dict[str, Operation] = {}
        self._name_counts: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._unfeedable: set[Tensor] = set()
        self._initializers: dict[Tensor, Operation] = {}
        """For each variable, the op that gives it its initial value."""
        self._finalized = False
        self._scopes = _Scopes()
        self._lock = threading.RLock()

    def as_default(self) -> AbstractContextManager[Graph]:
        """Within the block, new ops go into this graph."""
        return defaults.pushed(defaults.stacks.graphs, self)

    @property
    def finalized(self) -> bool:
        """Whether `finalize` has been called."""
        return self._finalized

    def finalize(self) -> None:
        """Refuse any further op, which catches a loop that grows the graph by mistake."""
        self._finalized = True

    @property
    def version(self) -> int:
        """A number that grows with each op."""
        return len(self._operations)

    def _require_open(self) -> None:
        if self._finalized:
            raise RuntimeError("the graph is finalized, and cannot be changed")

    # Ops

    def _add_op(self, op_type: str, inputs: Sequence[Tensor], name: str | None, attrs: dict[str, Any]) -> Operation:
        self._require_open()
        scopes = self._scopes
        op = Operation()
        op.graph, op.type, op.definition, op.inputs, op.attrs = self, op_type, OPS[op_type], tuple(inputs), attrs
        op.name = self._op_name(name) if name else self.unique_name(op_type)
        op.forward_op, op.derivative_order = scopes.derivative
        op.source = user_line() if op.forward_op is None else op.forward_op.source
        op.gradient_type = scopes.gradient_types.get(op_type, op_type)
        op.control_inputs = self._control_inputs(op) if scopes.controls else []
        block, crosses = None if op_type == "Placeholder" else scopes.block, False
        try:
            for tensor in inputs:
                if tensor.op.graph is not self:
                    raise ValueError(f"'{tensor.name}' belongs to another graph")
                crosses = crosses or tensor.op.block is not block
            if crosses:
                op.inputs = inputs = tuple(map(self._admit, inputs))
            if op.control_inputs:
                op.control_inputs = [other for other in op.control_inputs if admit_control(block, other)]
            specs = [tensor.spec for tensor in inputs]
            if op.definition.static_inputs:
                check_static_sizes(op, specs)
            inferred = as_outputs(op.definition(op).infer(*specs))
            for spec in inferred:
                check_rank(spec.shape)
        except (TypeError, ValueError) as error:
            kind = TypeError if isinstance(error, TypeError) else ValueError
            raise kind(describe_failure(op, str(error))) from None
        op.outputs = [Tensor(op, index, spec) for index, spec in enumerate(inferred)]
        op.device = ""
        for request in reversed(scopes.devices):
            op.device = merge_devices(request, op.device) if isinstance(request, str) else _ask_device(request, op)
        with self._lock:
            if op.name in self._by_name:
                raise ValueError(f"the graph already has an op named '{op.name}'")
            op.index = len(self._operations)
            self._operations.append(op)
            self._by_name[op.name] = op
        for tensor in inputs:
            tensor._consumers.append(op)
        if block is not None:
            op.block = block
            block.ops.append(op)
        return op

    def _admit(self, tensor: Tensor) -> Tensor:
        """`tensor` as an input in the current block. A constant can be used anywhere."""
        admitted = admit(self._scopes.block, tensor)
        if admitted is None and tensor.op.type != "Const":
            raise ValueError(out_of_reach(tensor.op))
        return self._add_op("Const", (), None, tensor.op.attrs).outputs[0] if admitted is None else admitted

    def _control_inputs(self, op: Operation) -> list[Operation]:
        """Leaves out what the op already waits for through an input."""
        producers = {tensor.op for tensor in op.inputs}
        awaited: dict[Operation, None] = {}
        for scope in self._scopes.controls:
            if producers.isdisjoint(scope.members):
                awaited.update((other, None) for other in scope.awaited if other not in producers)
            scope.members.add(op)
        return list(awaited)

    def get_operations(self) -> list[Operation]:
        """The ops, in order of creation."""
        return list(self._operations)

    def get_operation_by_name(self, name: str) -> Operation:
        """The op with this name. Raises `KeyError` if there is none."""
        return self.as_graph_element(_require_text(name), allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> Tensor:
        """The tensor with a name such as `x:0`. Raises `KeyError` if there is none."""
        return self.as_graph_element(_require_text(name), allow_operation=False)

    def as_graph_element(self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True) -> Any:
        """The tensor or op of this graph that `obj` is, stands for or names."""
        wanted = " or ".join(["a tensor"] * allow_tensor + ["an op"] * allow_operation)
        if isinstance(obj, str | bytes):
            name = obj.decode() if isinstance(obj, bytes) else obj
            if not (allow_tensor if ":" in name else allow_operation):
                raise ValueError(f"{name!r} does not name {wanted}: an op is named like 'x', and its output 'x:0'")
            return self._find(name)
        element = obj._as_graph_element() if isinstance(obj, TensorLike) else obj
        if not (allow_tensor if isinstance(element, Tensor) else allow_operation and isinstance(element, Operation)):
            raise TypeError(f"expected {wanted} or its name, not {obj!r}")
        if element.graph is not self:
            raise ValueError(f"{element!r} belongs to another graph")
        return element

    def _find(self, name: str) -> Tensor | Operation:
        op_name, colon, index = name.partition(":")
        if colon and not index.isdecimal():
            raise ValueError(f"{name!r} is not a tensor's name, which has the form 'op:0'")
        op = self._by_name.get(op_name)
        if op is None:
            raise KeyError(f"the graph has no op named {op_name!r}")
        if colon and int(index) >= len(op.outputs):
            raise KeyError(f"there is no tensor {name!r}: the op has {len(op.outputs)} outputs")
        return op.outputs[int(index)] if colon else op

    def prevent_feeding(self, tensor: Tensor) -> None:
        """Refuse to feed `tensor` from now on."""
        self._unfeedable.add(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        """Whether `tensor` may be fed."""
        return tensor not in self._unfeedable and tensor.op.block is None and not tensor.dtype.depth

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        """Whether it may be fetched, which nothing inside a conditional or a loop may."""
        if isinstance(tensor_or_op, Tensor):
            return tensor_or_op.op.block is None and not tensor_or_op.dtype.depth
        return tensor_or_op.block is None

    # Names

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` under the current scope, with a suffix if that is taken. Case does not tell names apart."""
        scope, counts = self._scopes.name, self._name_counts
        name = f"{scope}/{name}" if scope else name
        key = name.lower()
        with self._lock:
            count = counts.get(key, 0)
            while count and f"{key}_{count}" in counts:
                count += 1
            if mark_as_used:
                counts[key] = count + 1
                if count:
                    counts[f"{key}_{count}"] = 1
        return f"{name}_{count}" if count else name

    def _op_name(self, name: str) -> str:
        """A name that ends in a slash came from `name_scope`, and is taken as it is."""
        if not (_NESTED_NAME if self._scopes.name else _ROOT_NAME).fullmatch(_require_text(name)):
            raise ValueError(
                f"{name!r} is not a valid name: start with a letter or digit, and use only those and _.-/>"
            )
        return name[:-1] if name.endswith("/") else self.unique_name(name)

    def get_name_scope(self) -> str:
        """The current name scope, with no slash at the end."""
        return self._scopes.name

    # Scopes

    @contextmanager
    def _scoped(self, field: str, value: Any, result: Any = None) -> Iterator[Any]:
        outer = getattr(self._scopes, field)
        setattr(self._scopes, field, value)
        try:
            yield result
        finally:
            setattr(self._scopes, field, outer)

    def _new_block(self) -> Block:
        return Block(self._scopes.block)

    @contextmanager
    def _inside(self, block: Block | None) -> Iterator[None]:
        """New ops go into `block`. Control dependencies from outside it apply to its owner."""
        with self._scoped("block", block), self._scoped("controls", ()):
            yield

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefix the names of new ops. A scope that was yielded earlier is entered again; `None` is the root."""
        outer, inner = self._scopes.name, self._op_name(name) if name else ""
        self._scopes.name = inner
        try:
            yield f"{inner}/" if inner else ""
        finally:
            self._scopes.name = outer

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
        """New ops run only after these ops, or the ops of these tensors.

        `None` clears the enclosing `with` blocks, and also leaves any conditional or loop that is being built.
        """
        if control_inputs is None:
            return self._inside(None)
        elements = [self.as_graph_element(x) for x in control_inputs]
        scope = _ControlScope([x.op if isinstance(x, Tensor) else x for x in elements])
        return self._scoped("controls", (*self._scopes.controls, scope))

    def device(self, device_name_or_function: DeviceRequest | None) -> AbstractContextManager[None]:
        """Ask for a device for new ops, by name or with a function of the op. `None` clears the enclosing blocks."""
        request = device_name_or_function
        if request is not None and not callable(request):
            parse_device(_require_text(request))
        return self._scoped("devices", () if request is None else (*self._scopes.devices, request))

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
        """New ops ask for the device that `op`, a tensor, variable or op, asks for. `None` clears the blocks."""
        if op is None and not ignore_existing:
            raise ValueError("colocate_with(None) needs ignore_existing=True")
        return self._scoped("devices", () if op is None else (self.as_graph_element(op).device,))

    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> AbstractContextManager[None]:
        """New ops of these types use the gradients that are registered under the mapped names."""
        if not isinstance(op_type_map, Mapping) or not all(
            isinstance(name, str) for pair in op_type_map.items() for name in pair
        ):
            raise TypeError(f"op_type_map must map op types to names of gradients, not {op_type_map!r}")
        return self._scoped("gradient_types", {**self._scopes.gradient_types, **op_type_map})

    def differentiating(self, forward_op: Operation | None, order: int) -> AbstractContextManager[None]:
        """Mark new ops as part of the gradient of `forward_op`, and of a derivative of this order."""
        return self._scoped("derivative", (forward_op, order))

    # Collections

    def add_to_collection(self, name: Any, value: Any) -> None:
        """Append `value` to a collection."""
        self._require_open()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        """Append `value` once to each of several collections."""
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        """The collection itself, which may be changed in place."""
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """A copy of a collection. With `scope`, only the items whose names start with that regular expression."""
        items = self._collections.get(name, [])
        return [x for x in items if scope is None or (hasattr(x, "name") and re.match(scope, x.name))]

    def get_all_collection_keys(self) -> list[str]:
        """The names of the collections."""
        return [key for key in self._collections if isinstance(key, str)]

    def clear_collection(self, name: Any) -> None:
        """Empty a collection."""
        self._require_open()
        self._collections.pop(name, None)


def _require_text(name: Any) -> str:
    if not isinstance(name, str):
        raise TypeError(f"a name must be a string, not {name!r}")
    return name


def _ask_device(function: Callable[[Operation], str | None], op: Operation) -> str:
    return str(parse_device(function(op) or ""))
