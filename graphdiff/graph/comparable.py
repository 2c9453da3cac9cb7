"""An op's attrs as a key, for finding ops that do the same."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from graphdiff.graph.operation import Operation

_LARGEST_COMPARED = 64
"""The most elements of a constant that are compared. A larger one equals only itself."""


def comparable_attrs(op: Operation) -> Hashable:
    return tuple((name, _comparable(value)) for name, value in op.attrs.items())


def _comparable(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        elements = value if any(value.strides) else value.flat[:1]
        return (value.dtype, value.shape, elements.tobytes()) if elements.size <= _LARGEST_COMPARED else id(value)
    if isinstance(value, list | tuple):
        return tuple(map(_comparable, value))
    return value if isinstance(value, Hashable) else id(value)
