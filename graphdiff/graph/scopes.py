"""The default graph, and its scopes and collections as functions."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, TypeVar

from graphdiff.graph.builder import DeviceRequest
from graphdiff.graph.defaults import stacks
from graphdiff.graph.graph import Graph
from graphdiff.graph.operation import Operation, TensorLike

_global_graph = Graph()

Kept = TypeVar("Kept")


def get_default_graph() -> Graph:
    """The graph that new ops go into."""
    graphs = stacks.graphs
    return graphs[-1] if graphs else _global_graph


def reset_default_graph() -> None:
    """Replace the global default graph with an empty one."""
    global _global_graph
    if stacks.graphs:
        raise AssertionError("reset_default_graph cannot be called inside `with graph.as_default()` or a session block")
    _global_graph = Graph()


def graph_of(values: Iterable[Any]) -> Graph:
    """The graph of the first tensor, variable or op among `values`, or else the default graph."""
    for value in values:
        if isinstance(value, TensorLike | Operation):
            return value.graph
    return get_default_graph()


class name_scope:
    """Prefix the names of new ops with `name`, or else `default_name`. They go into the graph of `values`."""

    def __init__(self, name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None) -> None:
        if not isinstance(default_name, str | None):
            raise TypeError(f"default_name must be a string, not {default_name!r}; pass tensors as values=")
        self.name = default_name if name is None else name
        self._values = () if values is None else list(values)
        self._entries: list[ExitStack] = []

    def __enter__(self) -> str:
        graph = graph_of(self._values)
        with ExitStack() as entry:
            entry.enter_context(graph.as_default())
            scope = entry.enter_context(graph.name_scope(self.name))
            self._entries.append(entry.pop_all())
        return scope

    def __exit__(self, *exception: object) -> None:
        self._entries.pop().close()


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """New ops run only after these ops, or the ops of these tensors. `None` clears the enclosing blocks."""
    return get_default_graph().control_dependencies(control_inputs)


def init_scope() -> AbstractContextManager[None]:
    """New ops go outside any conditional, loop and control dependency, as those that make a variable must."""
    return control_dependencies(None)


def device(device_name_or_function: DeviceRequest | None) -> AbstractContextManager[None]:
    """Ask for a device, such as `/gpu:0`, for new ops. `None` clears the enclosing blocks."""
    return get_default_graph().device(device_name_or_function)


def add_to_collection(name: Any, value: Any) -> None:
    """Append `value` to a collection of the default graph."""
    get_default_graph().add_to_collection(name, value)


def add_to_collections(names: Any, value: Any) -> None:
    """Append `value` to several collections of the default graph."""
    get_default_graph().add_to_collections(names, value)


def get_collection(key: Any, scope: str | None = None) -> list[Any]:
    """A copy of a collection. With `scope`, only the items whose names start with that regular expression."""
    return get_default_graph().get_collection(key, scope)


def get_collection_ref(key: Any) -> list[Any]:
    """A collection of the default graph, which may be changed in place."""
    return get_default_graph().get_collection_ref(key)


def kept_by(graph: Graph, kind: type[Kept]) -> Kept:
    """The graph's one instance of `kind`, which is made on first use."""
    kept = graph.get_collection_ref(kind)
    if not kept:
        kept.append(kind())
    return kept[0]
