"""Nested lists, tuples, named tuples and dicts, whose keys may be anything and keep their order.

Where the user can see the order of the leaves, it must be TensorFlow's, with sorted keys: use `structures`.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, MappingView
from typing import Any


def is_nested(value: Any) -> bool:
    return isinstance(value, list | tuple | Mapping | MappingView)


def flatten(structure: Any) -> list[Any]:
    """The leaves, in the order in which `map_leaves` visits them."""
    if not is_nested(structure):
        return [structure]
    items = structure.values() if isinstance(structure, Mapping) else structure
    return [leaf for item in items for leaf in flatten(item)]


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    """The same structure, with `function` applied to each leaf."""
    if not is_nested(structure):
        return function(structure)
    items = structure.values() if isinstance(structure, Mapping) else structure
    return with_children(structure, [map_leaves(function, item) for item in items])


def with_children(structure: Any, children: list[Any]) -> Any:
    """A container of the same kind, with other items or values. A dict's view becomes a list."""
    if isinstance(structure, MappingView):
        return children
    kind: Any = type(structure)
    if not isinstance(structure, Mapping):
        return kind(*children) if hasattr(kind, "_fields") else kind(children)
    entries = dict(zip(structure, children, strict=True))
    return kind(structure.default_factory, entries) if isinstance(structure, defaultdict) else kind(entries)


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
