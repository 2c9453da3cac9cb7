"""Which names of a namespace are public. Its helpers and the modules behind it are not."""

from collections.abc import Mapping
from types import FunctionType
from typing import Any


def exported(namespace: Mapping[str, Any]) -> list[str]:
    """An `__all__` for a package that gathers names from its own modules: everything but those modules."""
    package = namespace["__name__"]
    return [
        name
        for name, value in namespace.items()
        if not name.startswith("_") and getattr(value, "__name__", None) != f"{package}.{name}"
    ]


def name_generated_functions(*namespaces: Mapping[str, Any]) -> None:
    """Give each function that a factory made its public name and home, which programs print, look up and pickle."""
    for namespace in namespaces:
        for name, value in namespace.items():
            if isinstance(value, FunctionType) and "<locals>" in value.__qualname__ and not name.startswith("_"):
                value.__module__, value.__name__, value.__qualname__ = namespace["__name__"], name, name


def names_of(module: Any) -> list[str]:
    """What a namespace offers, its lazy names included."""
    members = vars(module)
    return members["__all__"] if "__all__" in members and "__dir__" not in members else dir(module)
