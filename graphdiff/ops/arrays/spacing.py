"""Evenly spaced numbers between two ends."""

from typing import Any

from graphdiff.graph import Tensor, convert_matching, dtypes, name_scope
from graphdiff.ops.arrays.fills import arange, ones, zeros_like
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import ensure_shape, expand_dims, rank, reshape
from graphdiff.ops.math.arithmetic import maximum
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import equal, where_v2


def linspace(start: Any, stop: Any, num: Any, name: str | None = None, axis: int = 0) -> Tensor:
    """`num` evenly spaced values from exactly `start` to exactly `stop`, along a new `axis`. Integers give float64."""
    with name_scope(name, "linspace", [start, stop, num]) as scope:
        start, stop = convert_matching(start, stop)
        if start.dtype.is_integer:
            start, stop = cast(start, dtypes.float64), cast(stop, dtypes.float64)
        spread = zeros_like(stop - start)
        start, stop = expand_dims(start + spread, axis), expand_dims(stop + spread, axis)
        count = ensure_shape(cast(num, dtypes.int32), ())
        later_axes = rank(start) - 1 - axis if axis >= 0 else -1 - axis
        index = reshape(arange(count), concat([[count], ones([later_axes], dtypes.int32)], 0))
        last = maximum(count - 1, 1)
        between = start + (stop - start) / cast(last, start.dtype) * cast(index, start.dtype)
        return where_v2(equal(index, last), stop, where_v2(equal(index, 0), start, between), scope)
