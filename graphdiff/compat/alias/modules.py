"""Answering to `import tensorflow`."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import graphdiff
from graphdiff._lazy import no_attribute
from graphdiff._surface import names_of

VERSIONS = {"tensorflow": "1.15.5", "tensorflow.compat.v1": "2.7.0"}
"""Programs test for version 1 before they use `tensorflow` as a graph library, and for 2 if they use `compat.v1`."""


class Alias(ModuleType):
    """A module with the names of others. What a program sets on it does not reach graphdiff."""

    def __init__(self, name: str, *sources: Any) -> None:
        super().__init__(name)
        self.__path__, self.__spec__ = [], ModuleSpec(name, None, is_package=True)
        self.__file__, self._sources = graphdiff.__file__, sources

    def __getattr__(self, name: str) -> Any:
        if name == "__all__":
            return [name for name in dir(self) if not name.startswith("_")]
        if name.startswith("__"):
            raise no_attribute(self.__name__, name)
        found = [getattr(source, name) for source in self._sources if name in names_of(source)]
        if not found:
            raise no_attribute(self.__name__, name)
        dotted = f"{self.__name__}.{name}"
        if found[0] is graphdiff:
            value = sys.modules["tensorflow.compat.v1"]
        else:
            value = Alias(dotted, *found) if isinstance(found[0], ModuleType) else found[0]
        setattr(self, name, value)
        return value

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *(name for source in self._sources for name in names_of(source))})


class _Horovod:
    """The package `horovod`, whose one module is imported only if a program asks for it."""

    @property
    def tensorflow(self) -> ModuleType:
        return graphdiff.distributed


class _Finder:
    """Imports `tensorflow.a.b` as the attribute `b` of `tensorflow.a`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if not isinstance(sys.modules.get(parent), Alias):
            return None
        try:
            module = getattr(sys.modules[parent], last)
        except AttributeError as error:
            # With no `name`, `from tensorflow import x` shows this message too.
            raise ModuleNotFoundError(str(error)) from None
        if not isinstance(module, ModuleType):
            return None
        return ModuleSpec(name, self, loader_state=module, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return spec.loader_state

    def exec_module(self, module: ModuleType) -> None:
        """An alias has no code to run."""


def install() -> None:
    """Make `tensorflow`, `tensorflow.compat.v1` and `horovod.tensorflow` resolve to graphdiff, in this process only."""
    if isinstance(sys.modules.get("tensorflow"), Alias):
        return
    if sys.modules.get("tensorflow") is not None:
        raise RuntimeError("TensorFlow is already imported: call graphdiff.compat.install() before anything imports it")
    from graphdiff.compat.alias.internals import internal_packages
    from graphdiff.compat.alias.legacy import legacy_names

    sources = (legacy_names(), internal_packages(), graphdiff)
    for name, version in VERSIONS.items():
        module = sys.modules[name] = Alias(name, *sources)
        vars(module).update(__version__=version, VERSION=version)
    # Code that was written against TensorFlow's insides, such as OpenAI's baselines, reads this private attribute.
    graphdiff.Tensor._op = property(lambda tensor: tensor.op)  # type: ignore[attr-defined]
    sys.modules["horovod"] = Alias("horovod", _Horovod())
    sys.meta_path.insert(0, _Finder())
    __import__("tensorflow.compat")
