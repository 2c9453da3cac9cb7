"""Assertions about ranks, shapes and types, which are settled while the graph is built if they can be."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from graphdiff.graph import (
    DType,
    Operation,
    Tensor,
    TensorLike,
    as_dtype,
    convert_to_tensor,
    dimension_value,
    dtypes,
    name_scope,
)
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import rank as rank_of
from graphdiff.ops.arrays.shapes import shape
from graphdiff.ops.effects.assertions import Assert
from graphdiff.ops.math import logic
from graphdiff.ops.math.reductions import reduce_any
from graphdiff.ops.state.placeholders import group, no_op


def _require_rank(
    x: Any, ranks: Sequence[Any], compare: Callable[..., Any], claim: str, data: Any, summarize: Any, message: Any
) -> Operation:
    x, ranks = convert_to_tensor(x), [convert_to_tensor(rank, name="rank") for rank in ranks]
    for rank in ranks:
        if rank.dtype is not dtypes.int32:
            raise TypeError(f"a rank must be int32, not {rank.dtype.name}")
        if rank.spec.shape not in ((), None):
            raise ValueError(f"a rank must be a scalar, but '{rank.name}' is {rank.spec}")
    holds = reduce_any(compare(rank_of(x), ranks))
    if holds.spec.value is None:
        if data is None:
            data = [message or "", f"Tensor {x.name} must have {claim}", *ranks, "Received shape: ", shape(x)]
        return Assert(holds, data, summarize)
    if not holds.spec.value:
        wanted = ", ".join(str(rank.spec.value) for rank in ranks)
        raise ValueError(f"{message or ''}  Tensor {x.name} must have {claim} {wanted}, but is {x.spec}".lstrip())
    return no_op("static_checks_determined_all_ok")


def assert_rank(
    x: Any, rank: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
) -> Operation:
    """An op that fails the run unless `x` has this rank. Raises `ValueError` now if it is known not to."""
    with name_scope(name, "assert_rank", [x, rank]):
        return _require_rank(x, [rank], logic.equal, "rank", data, summarize, message)


def assert_rank_at_least(
    x: Any, rank: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
) -> Operation:
    """The same as `assert_rank`, but a higher rank passes too."""
    with name_scope(name, "assert_rank_at_least", [x, rank]):
        return _require_rank(x, [rank], logic.greater_equal, "rank at least", data, summarize, message)


def assert_rank_in(
    x: Any, ranks: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
) -> Operation:
    """The same as `assert_rank`, for any of several ranks."""
    with name_scope(name, "assert_rank_in", [x]):
        return _require_rank(x, list(ranks), logic.equal, "a rank among", data, summarize, message)


def assert_scalar(tensor: Any, name: str | None = None, message: Any = None) -> Tensor:
    """`tensor`. Raises `ValueError` unless it is known to be a scalar."""
    tensor = convert_to_tensor(tensor, name=name)
    if tensor.spec.shape != ():
        raise ValueError(f"{message or ''} '{tensor.name}' must be a scalar, but is {tensor.spec}".lstrip())
    return tensor


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> Operation:
    """Raises `TypeError` unless `tensor` has this dtype. The op that it gives does nothing."""
    with name_scope(name, "assert_type", [tensor]):
        tensor, dtype = convert_to_tensor(tensor), as_dtype(tf_type)
        if tensor.dtype is not dtype:
            raise TypeError(f"{message or ''} '{tensor.name}' must be {dtype.name}, not {tensor.dtype.name}".lstrip())
        return no_op("statically_determined_correct_type")


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> Operation:
    """Raises `TypeError` unless `x` holds integers. The op that it gives does nothing."""
    with name_scope(name, "assert_integer", [x]):
        x = convert_to_tensor(x)
        if not x.dtype.is_integer:
            raise TypeError(f"{message or ''} '{x.name}' must hold integers, not {x.dtype.name}".lstrip())
        return no_op("statically_determined_was_integer")


def assert_same_float_dtype(tensors: Iterable[Any] | None = None, dtype: Any = None) -> DType:
    """The floating type that `tensors` and `dtype` share, or float32 if neither is given. Raises `ValueError`."""
    types = {x.dtype for x in tensors or () if x is not None} | ({as_dtype(dtype)} if dtype else set())
    if len(types) > 1 or not all(found.is_floating for found in types):
        raise ValueError(f"expected one floating type, not {', '.join(sorted(found.name for found in types))}")
    return types.pop() if types else dtypes.float32


def assert_proper_iterable(values: Any) -> None:
    """Raises `TypeError` unless `values` is iterable, and is not a tensor, an array or a string."""
    if isinstance(values, TensorLike | np.ndarray | str | bytes) or not isinstance(values, Iterable):
        raise TypeError(f"expected a list or another iterable of values, not {type(values).__name__}")


def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None, name: str | None = None
) -> Operation:
    """An op that fails the run unless each tensor has its shape, given pairs such as `(x, ("N", 3))`.

    Extents with the same name must be equal, `None` and `"."` match any, and a first `...` or `"*"` any leading axes.
    A scalar counts as a vector of one element. Raises `ValueError` now for what is known not to fit.
    """
    pairs = [pair for pair in (shapes.items() if isinstance(shapes, dict) else shapes) if pair[1] is not None]
    named: dict[Any, Tensor] = {}
    checks = []
    with name_scope(name, "assert_shapes", [x for x, _ in pairs]):
        for value, pattern in pairs:
            x, wanted = convert_to_tensor(value), list(map(dimension_value, pattern)) or [1]
            if wanted[0] in (..., "*"):
                wanted = wanted[1:]
                rank_rule = [0 if len(wanted) == 1 else len(wanted)], logic.greater_equal, "rank at least"
            else:
                rank_rule = [0, 1] if len(wanted) == 1 else [len(wanted)], logic.equal, "rank"
            checks.append(_require_rank(x, *rank_rule, data, summarize, message))
            for holds, reason in _extent_conditions(x, wanted, named):
                reason = f"{message or ''} {reason}".lstrip()
                if holds.spec.value is not None and not holds.spec.value:
                    raise ValueError(f"{reason}, but it is {x.spec}")
                checks.append(Assert(holds, [reason, shape(x)] if data is None else data, summarize))
        return group(checks)


def _extent_conditions(x: Tensor, wanted: list[Any], named: dict[Any, Tensor]) -> Iterator[tuple[Tensor, str]]:
    """What must hold of the last axes of `x`. The first axis to have a name puts its extent in `named`."""
    # With ones in front, too low a rank fails the check of the rank and not an index.
    extents = concat([[1] * len(wanted), shape(x)], 0) if wanted else shape(x)
    for axis, extent in enumerate(wanted, -len(wanted)):
        if extent not in (None, "."):
            expected = int(extent) if str(extent).isdecimal() else named.setdefault(extent, extents[axis])
            yield logic.equal(extents[axis], expected), f"axis {axis} of '{x.name}' must have the extent {extent}"
