"""Modules that are only a list of names."""

from types import ModuleType
from typing import Any

from graphdiff._lazy import no_attribute
from graphdiff._surface import names_of


class Namespace(ModuleType):
    """A module with the given `names`, and then the public names of the modules in `sources`."""

    def __init__(self, path: str, *sources: Any, **names: Any) -> None:
        super().__init__(f"graphdiff.{path}")
        self._sources = sources
        vars(self).update(names)

    def __getattr__(self, name: str) -> Any:
        for source in self._sources:
            if not name.startswith("__") and name in names_of(source):
                return getattr(source, name)
        raise no_attribute(self.__name__, name)

    def __dir__(self) -> list[str]:
        borrowed = {name for source in self._sources for name in names_of(source) if not name.startswith("_")}
        return sorted({*vars(self), *borrowed} - {"_sources"})
