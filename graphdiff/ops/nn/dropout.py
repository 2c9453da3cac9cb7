"""Dropout."""

from numbers import Real
from typing import Any

import numpy as np

from graphdiff.graph import Tensor, convert_to_tensor, dimension_value, dtypes, is_tensor, name_scope
from graphdiff.ops.arrays.broadcasting import broadcast_like
from graphdiff.ops.arrays.shapes import reshape, shape
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import where_v2
from graphdiff.ops.random.sampling import random_uniform


def dropout(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Tensor:
    """Zeroes each element with probability `rate`, or `1 - keep_prob`, and scales the rest to keep the mean.

    The choices are drawn in `noise_shape`, which broadcasts to the shape of `x`. `None` in it is the extent of `x`.
    """
    if (keep_prob is None) == (rate is None):
        raise ValueError("dropout takes one of rate and keep_prob")
    given = keep_prob if rate is None else rate
    if not is_tensor(given) and not isinstance(np.asarray(given)[()], Real):
        raise ValueError(f"rate or keep_prob must be a number or a scalar tensor, not {given!r}")
    with name_scope(name, "dropout", [x]) as scope:
        x, rate = convert_to_tensor(x), 1 - keep_prob if rate is None else rate
        if not x.dtype.is_floating:
            raise ValueError(f"dropout takes floating values, not {x.dtype.name}")
        noise_dtype = dtypes.float64 if x.dtype is dtypes.float64 else dtypes.float32
        if is_tensor(rate):
            rate = cast(reshape(rate, []), noise_dtype)
        elif not 0 <= rate < 1:
            raise ValueError(f"rate must be in [0, 1) and keep_prob in (0, 1], but the rate is {rate}")
        elif rate == 0:
            return x
        keep = random_uniform(_noise_shape(x, noise_shape), seed=seed, dtype=noise_dtype) >= rate
        scale = cast(1 / (1 - convert_to_tensor(rate, noise_dtype)), x.dtype)
        return where_v2(broadcast_like(keep, x), x * scale, 0, scope)


def _noise_shape(x: Tensor, given: Any) -> Any:
    if given is None:
        return shape(x)
    if is_tensor(given):
        return given
    extents = list(map(dimension_value, given))
    return [shape(x)[axis] if n is None else n for axis, n in enumerate(extents, -len(extents))]
