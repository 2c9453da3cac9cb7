"""The op types that graphdiff itself registers."""

import importlib
import pkgutil

import graphdiff.ops
from graphdiff.graph import OPS


def built_in_ops():
    """Each type's definition, by name and in order. Types that tests register are left out."""
    for module in pkgutil.walk_packages(graphdiff.ops.__path__, "graphdiff.ops."):
        importlib.import_module(module.name)
    return {name: OPS[name] for name in sorted(OPS) if OPS[name].__base__.__module__.startswith("graphdiff.")}
