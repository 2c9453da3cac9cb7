"""Fed values as clean arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from graphdiff.graph import Graph, IndexedSlices, Tensor, TensorLike, are_compatible, dtypes, format_dims
from graphdiff.graph.arrays import as_strings
from graphdiff.graph.nest import flatten
from graphdiff.graph.shapes import MOST_AXES


def flatten_feeds(feed_dict: Mapping[Any, Any]) -> dict[Any, Any]:
    """Takes apart the keys that are tuples or `IndexedSlices`, along with their values."""
    flat = {}
    for key, value in feed_dict.items():
        if isinstance(key, IndexedSlices):
            parts = zip((key.values, key.indices, key.dense_shape), value, strict=True)
            flat.update({part: array for part, array in parts if part is not None})
        elif isinstance(key, tuple):
            if len(key) != len(value):
                raise ValueError(f"cannot feed {len(value)} values to the {len(key)} tensors in {key}")
            flat.update(flatten_feeds(dict(zip(key, value, strict=True))))
        else:
            flat[key] = value
    return flat


def fed_tensor(graph: Graph, key: Any) -> Tensor:
    try:
        tensor = graph.as_graph_element(key, allow_operation=False)
    except (KeyError, TypeError, ValueError) as error:
        raise TypeError(f"cannot feed {key!r}: {error.args[0]}") from None
    if not graph.is_fetchable(tensor):
        raise ValueError(f"cannot feed '{tensor.name}', which is inside a conditional, a loop or a TensorArray")
    if not graph.is_feedable(tensor):
        raise ValueError(f"cannot feed '{tensor.name}', because the graph was built on its static value")
    return tensor


def as_feed(tensor: Tensor, value: Any) -> np.ndarray:
    """An aligned, contiguous array of the tensor's dtype. One that is so already is not copied."""
    try:
        if value is None:
            raise TypeError("the value is None")
        if tensor.dtype is dtypes.string:
            return as_strings(value)
        array = np.asarray(value, tensor.dtype.numpy, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        symbolic = any(isinstance(leaf, TensorLike) for leaf in flatten(value))
        kind = ValueError if isinstance(error, ValueError) and not symbolic else TypeError
        raise kind(
            _refusal(tensor, "a fed value must be a number or an array, not a tensor" if symbolic else error)
        ) from None
    return array if array.flags.aligned else array.copy()


def check_shape(tensor: Tensor, shape: tuple[int, ...]) -> None:
    if not are_compatible(tensor.spec.shape, shape):
        raise ValueError(_refusal(tensor, f"the value has shape {format_dims(shape)}"))
    if len(shape) > MOST_AXES:
        raise ValueError(_refusal(tensor, f"the value has rank {len(shape)}, and the limit is {MOST_AXES}"))


def _refusal(tensor: Tensor, reason: object) -> str:
    return f"cannot feed '{tensor.name}', which is {tensor.spec}: {reason}\n  created at {tensor.op.source}"
