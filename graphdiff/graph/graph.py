"""The graph: a list of ops that only grows, and the scopes under which they are made."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from graphdiff.graph import defaults
from graphdiff.graph.builder import Builder, ControlScope, DeviceRequest, require_text
from graphdiff.graph.devices import parse_device
from graphdiff.graph.operation import Operation, Tensor, TensorLike


class GraphKeys:
    """The names of the standard collections."""

    GLOBAL_VARIABLES = VARIABLES = "variables"
    LOCAL_VARIABLES = "local_variables"
    TRAINABLE_VARIABLES = "trainable_variables"
    MODEL_VARIABLES = "model_variables"
    MOVING_AVERAGE_VARIABLES = "moving_average_variables"
    METRIC_VARIABLES = "metric_variables"
    GLOBAL_STEP = "global_step"
    LOSSES = "losses"
    REGULARIZATION_LOSSES = "regularization_losses"
    UPDATE_OPS = "update_ops"
    TRAIN_OP = "train_op"
    SUMMARIES = "summaries"
    WEIGHTS = "weights"
    BIASES = "biases"
    ACTIVATIONS = "activations"
    METRIC_VARIABLES = "metric_variables"
    QUEUE_RUNNERS = "queue_runners"
    TABLE_INITIALIZERS = "table_initializer"
    SAVERS = "savers"
    INIT_OP = "init_op"
    SUMMARY_OP = "summary_op"


class Graph:
    """A set of ops, and the tensors that flow between them. `seed` is what `set_random_seed` sets."""

    def __init__(self) -> None:
        self.seed: int | None = None
        self.builder = Builder(self)
        self._collections: dict[Any, list[Any]] = {}
        self._unfeedable: set[Tensor] = set()

    def as_default(self) -> AbstractContextManager[Graph]:
        """Within the block, new ops go into this graph."""
        return defaults.pushed(defaults.stacks.graphs, self)

    @property
    def finalized(self) -> bool:
        """Whether `finalize` has been called."""
        return self.builder.finalized

    def finalize(self) -> None:
        """Refuse any further op, which catches a loop that grows the graph by mistake."""
        self.builder.finalized = True

    @property
    def version(self) -> int:
        """A number that grows with each op."""
        return len(self.builder.operations)

    # Ops

    def get_operations(self) -> list[Operation]:
        """The ops, in order of creation."""
        return list(self.builder.operations)

    def get_operation_by_name(self, name: str) -> Operation:
        """The op with this name. Raises `KeyError` if there is none."""
        return self.as_graph_element(require_text(name), allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> Tensor:
        """The tensor with a name such as `x:0`. Raises `KeyError` if there is none."""
        return self.as_graph_element(require_text(name), allow_operation=False)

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
        op = self.builder.by_name.get(op_name)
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
        return self.builder.unique_name(name, mark_as_used)

    def get_name_scope(self) -> str:
        """The current name scope, with no slash at the end."""
        return self.builder.scopes.name

    # Scopes

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefix the names of new ops. A scope that was yielded earlier is entered again; `None` is the root."""
        inner = self.builder.claim_name(name) if name else ""
        with self.builder.scoped("name", inner):
            yield f"{inner}/" if inner else ""

    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
        """New ops run only after these ops, or the ops of these tensors.

        `None` clears the enclosing `with` blocks, and also leaves any conditional or loop that is being built.
        """
        if control_inputs is None:
            return self.builder.inside(None)
        elements = [self.as_graph_element(x) for x in control_inputs]
        scope = ControlScope([x.op if isinstance(x, Tensor) else x for x in elements])
        return self.builder.scoped("controls", (*self.builder.scopes.controls, scope))

    def device(self, device_name_or_function: DeviceRequest | None) -> AbstractContextManager[None]:
        """Ask for a device for new ops, by name or with a function of the op. `None` clears the enclosing blocks."""
        request = device_name_or_function
        if request is not None and not callable(request):
            parse_device(require_text(request))
        return self.builder.scoped("devices", () if request is None else (*self.builder.scopes.devices, request))

    def colocate_with(self, op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
        """New ops ask for the device that `op`, a tensor, variable or op, asks for. `None` clears the blocks."""
        if op is None and not ignore_existing:
            raise ValueError("colocate_with(None) needs ignore_existing=True")
        return self.builder.scoped("devices", () if op is None else (self.as_graph_element(op).device,))

    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> AbstractContextManager[None]:
        """New ops of these types use the gradients that are registered under the mapped names."""
        if not isinstance(op_type_map, Mapping) or not all(
            isinstance(name, str) for pair in op_type_map.items() for name in pair
        ):
            raise TypeError(f"op_type_map must map op types to names of gradients, not {op_type_map!r}")
        return self.builder.scoped("gradient_types", {**self.builder.scopes.gradient_types, **op_type_map})

    # Collections

    def add_to_collection(self, name: Any, value: Any) -> None:
        """Append `value` to a collection."""
        self.builder.require_open()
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

    @property
    def collections(self) -> list[str]:
        """The same as `get_all_collection_keys()`."""
        return self.get_all_collection_keys()

    def get_all_collection_keys(self) -> list[str]:
        """The names of the collections."""
        return [key for key in self._collections if isinstance(key, str)]

    def clear_collection(self, name: Any) -> None:
        """Empty a collection."""
        self.builder.require_open()
        self._collections.pop(name, None)
