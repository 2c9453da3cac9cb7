"""The optional libraries, which come with the package's extras."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import a module of one of the package's extras, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        hint = f"this needs {module}, from the {extra} extra: pip install 'graphdiff[{extra}]'"
        raise ModuleNotFoundError(hint, name=module) from error
