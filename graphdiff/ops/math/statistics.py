"""Reductions that are composed of others: variance, log-sum-exp and counting."""

from typing import Any

from graphdiff.graph import Tensor, convert_to_tensor, dtypes, name_scope
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.identity import stop_gradient
from graphdiff.ops.math.arithmetic import add, squared_difference
from graphdiff.ops.math.casts import cast, real
from graphdiff.ops.math.logic import is_finite, not_equal, where_v2
from graphdiff.ops.math.powers import exp, log, sqrt
from graphdiff.ops.math.reductions import reduce_max, reduce_mean, reduce_sum


def reduce_variance(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The mean squared distance from the mean, along `axis` or along every axis. It is real for complex numbers."""
    with name_scope(name, "reduce_variance", [input_tensor]) as scope:
        x = convert_to_tensor(input_tensor)
        if x.dtype.kind not in "fc":
            raise TypeError(f"a variance needs floating or complex values, not {x.dtype.name}")
        return reduce_mean(real(squared_difference(x, reduce_mean(x, axis, keepdims=True))), axis, keepdims, scope)


def reduce_std(input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None) -> Tensor:
    """The square root of `reduce_variance`."""
    with name_scope(name, "reduce_std", [input_tensor]) as scope:
        return sqrt(reduce_variance(input_tensor, axis, keepdims), scope)


def reduce_logsumexp(
    input_tensor: Any,
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """log(sum(exp(x))) along `axis` or along every axis, with no overflow."""
    axis = renamed("axis", axis, "reduction_indices", reduction_indices)
    keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "ReduceLogSumExp", [input_tensor]) as scope:
        x = convert_to_tensor(input_tensor)
        largest = reduce_max(stop_gradient(x), axis, keepdims=True)
        shift = where_v2(is_finite(largest), largest, 0)
        return add(log(reduce_sum(exp(x - shift), axis, keepdims)), reduce_sum(shift, axis, keepdims), scope)


def count_nonzero(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: Any = None,
) -> Tensor:
    """The number of elements that are not zero or empty, along `axis` or along every axis."""
    x = renamed("input", input, "input_tensor", input_tensor)
    with name_scope(name, "count_nonzero", [x]):
        x = convert_to_tensor(x)
        flags = cast(not_equal(x, "" if x.dtype is dtypes.string else x.dtype.numpy.type(0)), dtypes.int64)
        return cast(reduce_sum(flags, axis, keepdims, None, reduction_indices, keep_dims), dtype)
