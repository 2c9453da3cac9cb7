"""Arithmetic on counts and extents."""

import math
from collections.abc import Sequence


def ceil_div(count: int, divisor: int) -> int:
    return -(-count // divisor)


def round_up(count: int, multiple: int) -> int:
    return ceil_div(count, multiple) * multiple


def power_of_two_above(count: int) -> int:
    """The least that is not below `count`."""
    return 1 << max(count - 1, 0).bit_length()


def row_major_strides(extents: Sequence[int], last: int = 1) -> tuple[int, ...]:
    """Of a C-ordered array whose last axis has the stride `last`."""
    return tuple(last * math.prod(extents[axis + 1 :]) for axis in range(len(extents)))
