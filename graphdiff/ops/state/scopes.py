"""Variable scopes: the prefix, the defaults and the rule of reuse under which `get_variable` works."""

import copy
import enum
import threading
from collections.abc import Iterable, Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager
from functools import partial
from typing import Any

from graphdiff.graph import Graph, GraphKeys, dtypes, get_collection, get_default_graph, graph_of
from graphdiff.graph.scopes import kept_by
from graphdiff.ops.state.variables import Variable


class _ReuseMode(enum.Enum):
    AUTO_REUSE = 1


AUTO_REUSE = _ReuseMode.AUTO_REUSE
"""As `reuse`: share a variable if it exists, and otherwise make it."""


def refuse_partitioner(partitioner: Any) -> None:
    if partitioner is not None:
        raise NotImplementedError("partitioner is not supported: a variable is always in one piece")


class VariableScope:
    """What `variable_scope` yields. Pass it to `variable_scope` to enter it again from anywhere."""

    partitioner = None

    def __init__(
        self,
        reuse: Any,
        name: str = "",
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: None = None,
        custom_getter: Any = None,
        name_scope: str = "",
        dtype: Any = dtypes.float32,
        use_resource: bool | None = None,
        constraint: Any = None,
    ) -> None:
        refuse_partitioner(partitioner)
        self.reuse, self.name, self.original_name_scope = reuse, name, name_scope
        self.initializer, self.regularizer, self.constraint, self.dtype = initializer, regularizer, constraint, dtype
        self.caching_device, self.custom_getter, self.use_resource = caching_device, custom_getter, use_resource

    def reuse_variables(self) -> None:
        """From now on, share the variables of this scope and make none."""
        self.reuse = True

    def set_initializer(self, initializer: Any) -> None:
        """Set the default `initializer` of this scope."""
        self.initializer = initializer

    def set_regularizer(self, regularizer: Any) -> None:
        """Set the default `regularizer` of this scope."""
        self.regularizer = regularizer

    def set_dtype(self, dtype: Any) -> None:
        """Set the default `dtype` of this scope."""
        self.dtype = dtype

    def set_custom_getter(self, custom_getter: Any) -> None:
        """Set the default `custom_getter` of this scope."""
        self.custom_getter = custom_getter

    def set_caching_device(self, caching_device: Any) -> None:
        """Set the default `caching_device` of this scope."""
        self.caching_device = caching_device

    def set_use_resource(self, use_resource: Any) -> None:
        """Set the default `use_resource` of this scope."""
        self.use_resource = use_resource

    def set_partitioner(self, partitioner: None) -> None:
        """Takes only `None`."""
        refuse_partitioner(partitioner)

    def get_collection(self, name: Any) -> list[Any]:
        """The items of a collection that are under this scope."""
        return get_collection(name, self.name + "/")

    def trainable_variables(self) -> list[Variable]:
        """The trainable variables under this scope."""
        return self.get_collection(GraphKeys.TRAINABLE_VARIABLES)

    def global_variables(self) -> list[Variable]:
        """The global variables under this scope."""
        return self.get_collection(GraphKeys.GLOBAL_VARIABLES)

    def local_variables(self) -> list[Variable]:
        """The local variables under this scope."""
        return self.get_collection(GraphKeys.LOCAL_VARIABLES)


def full_name(scope: VariableScope, name: str) -> str:
    return f"{scope.name}/{name}" if scope.name else name


class _Nesting(threading.local):
    """Where one thread is among one graph's scopes."""

    def __init__(self) -> None:
        self.current = VariableScope(False)
        self.taken: set[str] = set()
        """The names that a `default_name` must avoid."""


def get_variable_scope() -> VariableScope:
    """The current variable scope."""
    return kept_by(get_default_graph(), _Nesting).current


def unique_scope_name(prefix: str) -> str:
    """`prefix`, with a suffix if a scope of that name has been opened in the current one."""
    nesting, name, count = kept_by(get_default_graph(), _Nesting), prefix, 0
    while full_name(nesting.current, name) in nesting.taken:
        count += 1
        name = f"{prefix}_{count}"
    return name


class variable_scope(ContextDecorator):
    """Prefix the names that `get_variable` is given, and set its defaults. Also opens a name scope.

    A string nests in the current scope, a `VariableScope` replaces it, and `default_name` is made unique. `reuse` is
    `True`, `AUTO_REUSE` or else inherited. `custom_getter(getter, name, ...)` stands in for `get_variable`.
    """

    def __init__(
        self,
        name_or_scope: str | VariableScope | None,
        default_name: str | None = None,
        values: Iterable[Any] | None = None,
        initializer: Any = None,
        regularizer: Any = None,
        caching_device: Any = None,
        partitioner: None = None,
        custom_getter: Any = None,
        reuse: Any = None,
        dtype: Any = None,
        use_resource: bool | None = None,
        constraint: Any = None,
        auxiliary_name_scope: bool = True,
    ) -> None:
        refuse_partitioner(partitioner)
        if not isinstance(default_name if name_or_scope is None else name_or_scope, str | VariableScope):
            raise TypeError(f"variable_scope needs a string, a VariableScope or a default_name, not {name_or_scope!r}")
        if not isinstance(auxiliary_name_scope, bool):
            raise TypeError(f"auxiliary_name_scope must be True or False, not {auxiliary_name_scope!r}")
        if name_or_scope is None and reuse:
            raise ValueError("reuse needs a name_or_scope: a default_name always opens a new scope")
        self._target, self._default_name = name_or_scope, default_name or ""
        self._values = () if values is None else list(values)
        self._custom_getter, self._opens_name_scope = custom_getter, auxiliary_name_scope
        self._overrides = {
            "reuse": reuse or None,
            "initializer": initializer,
            "regularizer": regularizer,
            "caching_device": caching_device,
            "dtype": dtype,
            "use_resource": use_resource,
            "constraint": constraint,
        }
        self._entries: list[ExitStack] = []

    def __enter__(self) -> VariableScope:
        graph = graph_of(self._values)
        with ExitStack() as entry:
            entry.enter_context(graph.as_default())
            scope = entry.enter_context(self._opened(graph, self._enter_name_scope(graph, entry)))
            self._entries.append(entry.pop_all())
        return scope

    def __exit__(self, *exception: object) -> None:
        self._entries.pop().close()

    def _enter_name_scope(self, graph: Graph, entry: ExitStack) -> str:
        target = self._default_name if self._target is None else self._target
        if not self._opens_name_scope:
            return graph.get_name_scope() and graph.get_name_scope() + "/"
        name = target if isinstance(target, str) else target.name.rpartition("/")[2]
        return name and entry.enter_context(graph.name_scope(name))

    @contextmanager
    def _opened(self, graph: Graph, name_scope: str) -> Iterator[VariableScope]:
        nesting = kept_by(graph, _Nesting)
        outer, target = nesting.current, unique_scope_name(self._default_name) if self._target is None else self._target
        scope = copy.copy(outer if isinstance(target, str) else target)
        if isinstance(target, str):
            scope.name, scope.original_name_scope = full_name(outer, target), name_scope
        vars(scope).update((field, value) for field, value in self._overrides.items() if value is not None)
        if self._custom_getter is not None:
            scope.custom_getter = _around(self._custom_getter, scope.custom_getter)
        nesting.taken.add(scope.name)
        taken_before = None if isinstance(target, str) else set(nesting.taken)
        nesting.current = scope
        try:
            yield scope
        finally:
            # A scope that is opened again hands out the same default names, and so finds the same variables.
            inside = scope.name + "/"
            nesting.taken = taken_before or {name for name in nesting.taken if not name.startswith(inside)}
            nesting.current = outer


def _around(custom_getter: Any, inherited: Any) -> Any:
    if inherited is None:
        return custom_getter
    return lambda getter, *args, **kwargs: custom_getter(partial(inherited, getter), *args, **kwargs)
