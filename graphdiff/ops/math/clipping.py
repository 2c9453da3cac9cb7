"""Limiting values and norms. An `IndexedSlices` stays one."""

from collections.abc import Callable, Sequence
from typing import Any

from graphdiff.graph import IndexedSlices, Tensor, convert_to_tensor, name_scope
from graphdiff.ops.linalg.norms import global_norm, squared_norm
from graphdiff.ops.math.arithmetic import maximum, minimum, multiply
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import equal, is_inf, where_v2
from graphdiff.ops.math.powers import sqrt


def _on_values(function: Callable[[Tensor], Tensor], t: Any) -> Any:
    """`function` of a tensor, or of the values of an `IndexedSlices`. It must keep their shape."""
    values = t.values if isinstance(t, IndexedSlices) else convert_to_tensor(t)
    result = function(values)
    if not result.shape.is_compatible_with(values.shape):
        raise ValueError(f"the limits would broadcast '{values.name}' from shape {values.shape} to {result.shape}")
    return IndexedSlices(result, t.indices, t.dense_shape) if isinstance(t, IndexedSlices) else result


def clip_by_value(t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None) -> Any:
    """`t` with each element moved into the range between the two limits."""
    with name_scope(name, "clip_by_value", [t, clip_value_min, clip_value_max]) as scope:
        return _on_values(lambda values: maximum(minimum(values, clip_value_max), clip_value_min, scope), t)


def _limit(clip_norm: Any, like: Tensor) -> Tensor:
    return maximum(cast(convert_to_tensor(clip_norm, preferred_dtype=like.dtype), like.dtype), 0)


def _shrinkage(length: Tensor, limit: Tensor) -> Tensor:
    """min(limit / length, 1), and NaN for a NaN length. A limit of 0 or infinity gives no NaN, in gradients either."""
    within = (length < limit) | equal(length, 0) | is_inf(limit)
    return where_v2(within, 1, limit) / where_v2(within, 1, length)


def clip_by_norm(t: Any, clip_norm: Any, axes: Any = None, name: str | None = None) -> Any:
    """`t`, scaled down where its Euclidean norm along `axes`, or along every axis, is above `clip_norm`."""

    def clipped(values: Tensor) -> Tensor:
        squares = squared_norm(values, axes, keepdims=True)
        # The root's slope is infinite at zero, so zero is kept away from it.
        is_zero = squares <= 0
        length = where_v2(is_zero, 0, sqrt(where_v2(is_zero, 1, squares)))
        return multiply(values, cast(_shrinkage(length, _limit(clip_norm, length)), values.dtype), scope)

    with name_scope(name, "clip_by_norm", [t, clip_norm]) as scope:
        return _on_values(clipped, t)


def clip_by_global_norm(
    t_list: Sequence[Any], clip_norm: Any, use_norm: Any = None, name: str | None = None
) -> tuple[list[Any], Tensor]:
    """The tensors, all scaled by one factor so that their `global_norm` is at most `clip_norm`, and that norm before.

    `use_norm` is the norm, if it is already known. `None` stays `None`. A norm that is not finite makes everything NaN.
    """
    length = global_norm(t_list, name) if use_norm is None else convert_to_tensor(use_norm)
    with name_scope(name, "clip_by_global_norm", [length]):
        scale = _shrinkage(length, _limit(clip_norm, length)) + (length - length)
        return [None if t is None else _on_values(lambda x: x * cast(scale, x.dtype), t) for t in t_list], length
