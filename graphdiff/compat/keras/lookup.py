"""Keras takes a name wherever it takes a function."""

from collections.abc import Mapping
from typing import Any


def look_up(identifier: Any, namespace: Mapping[str, Any], kind: str) -> Any:
    """What `identifier` names among a module's `__all__`, or else itself."""
    if not isinstance(identifier, str):
        return identifier
    names = sorted(set(namespace["__all__"]) - {"get"})
    if identifier not in names:
        raise ValueError(f"unknown {kind} {identifier!r}: the names are {', '.join(names)}")
    return namespace[identifier]
