"""Names that are imported on first use, which keeps `import graphdiff` quick.

A module that registers one of TensorFlow's op types cannot be lazy, since ops and gradients are also found by name.
"""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def lazy_names(
    namespace: dict[str, Any], table: Mapping[str, str]
) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """A module's `__getattr__` and `__dir__`. `table` maps a module of `graphdiff` to its names or submodules.

    The module's other public names are its `__all__`.
    """
    homes = {name: f"graphdiff.{home}".rstrip(".") for home, names in table.items() for name in names.split()}

    def find(name: str) -> Any:
        if name not in homes:
            raise no_attribute(namespace["__name__"], name)
        module = import_module(homes[name])
        namespace[name] = vars(module)[name] if name in vars(module) else import_module(f"{homes[name]}.{name}")
        return namespace[name]

    return find, lambda: sorted({*namespace["__all__"], *homes})


def no_attribute(module: str, name: str) -> AttributeError:
    """The error for a name that `module` lacks, with the nearest thing that there is."""
    if name.startswith("__"):
        return AttributeError(f"module {module!r} has no attribute {name!r}")
    return AttributeError(import_module("graphdiff.compat.missing").describe_missing(f"{module}.{name}"))
