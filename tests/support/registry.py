"""The op types that graphdiff itself registers."""

import importlib
import pkgutil
import re

import graphdiff.ops
from graphdiff.graph import OPS


def built_in_ops():
    """Each type's definition, by name and in order. Tests' own types are left out, and so are the collectives."""
    for module in pkgutil.walk_packages(graphdiff.ops.__path__, "graphdiff.ops."):
        importlib.import_module(module.name)
    homes = {name: OPS[name].__base__.__module__ for name in sorted(OPS)}
    return {name: OPS[name] for name, home in homes.items() if re.match(r"graphdiff\.(?!distributed)", home)}
