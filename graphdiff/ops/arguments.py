"""Reading the arguments that many ops share: old spellings, axes and index lists."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from graphdiff.graph import TensorSpec, convert_to_tensor, dtypes, is_tensor
from graphdiff.graph.arrays import as_array
from graphdiff.graph.nest import flatten


def renamed(new_name: str, new: Any, old_name: str, old: Any) -> Any:
    """The value of an argument that also has an older name."""
    if new is not None and old is not None:
        raise ValueError(f"give {new_name} or its old spelling {old_name}, not both")
    return new if old is None else old


def index_list(value: Any) -> Any:
    """Indices as an op's input. An empty list would otherwise become float32."""
    return np.zeros(0, np.int32) if isinstance(value, list | tuple | range) and not value else value


def extent_list(value: Any) -> Any:
    """A shape, margins or axes as an op's input.

    As in TensorFlow, NumPy's floats are truncated, and so are float tensors in a list, such as `[n / 2, -1]`.
    """
    if isinstance(value, np.ndarray | np.floating) and value.dtype.kind == "f":
        return as_array(value, dtypes.int32)
    if isinstance(value, list | tuple) and any(is_tensor(x) and x.dtype.is_floating for x in flatten(value)):
        return convert_to_tensor(value, dtypes.int32)
    return index_list(value)


def positive_axis(axis: int, rank: int) -> int:
    """`axis` counted from the front. Raises `ValueError` if there is no such axis."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of range for rank {rank}")
    return int(axis) % rank


def distinct_axes(axes: Iterable[int | None], rank: int) -> list[int]:
    """Those of `axes` that are known, counted from the front and sorted. Raises `ValueError` if one comes twice."""
    known = [int(axis) for axis in axes if axis is not None]
    chosen = sorted({positive_axis(axis, rank) for axis in known})
    if len(chosen) < len(known):
        raise ValueError(f"axes {known} name one axis twice")
    return chosen


def known_integer(spec: TensorSpec, role: str) -> int | None:
    """The value of an input that must be one integer, if it is known."""
    if spec.dtype.kind not in "iu":
        raise TypeError(f"{role} must be an integer, not {spec.dtype.name}")
    if spec.shape not in (None, (), (1,), (None,)):
        raise ValueError(f"{role} must be a scalar")
    value = spec.value
    return None if value is None else value.item()
