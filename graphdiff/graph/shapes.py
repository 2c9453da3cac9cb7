"""Static shapes, in which an extent or the rank may be unknown.

Op definitions work on `Dims`, a plain tuple. `TensorShape` and `Dimension` wrap it for users.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar

import numpy as np

Dims = tuple[int | None, ...] | None
"""`None` for an unknown rank, or else the extents, with `None` for each unknown one."""
MOST_AXES = 32
"""NumPy broadcasts no more."""


def as_dims(shape: Any) -> Dims:
    """`Dims` from anything that `TensorShape` accepts."""
    if shape is None:
        return None
    if isinstance(shape, TensorShape):
        return shape._dims
    try:
        extents = list(shape)
    except TypeError:
        extents = [shape]
    return tuple(map(_as_extent, extents))


def _as_extent(extent: Any) -> int | None:
    if isinstance(extent, Dimension):
        return extent.value
    if extent is None:
        return None
    try:
        extent = operator.index(extent)
    except TypeError:
        raise TypeError(f"a dimension must be an integer or None, not {extent!r}") from None
    if extent < 0:
        raise ValueError(f"dimension {extent} must be >= 0")
    return extent


def format_dims(dims: Dims) -> str:
    return "<unknown>" if dims is None else f"[{', '.join('?' if n is None else str(n) for n in dims)}]"


def check_rank(dims: Dims) -> None:
    if dims is not None and len(dims) > MOST_AXES:
        raise ValueError(f"the result would have rank {len(dims)}, and the limit is {MOST_AXES}")


def is_known(dims: Dims) -> bool:
    return dims is not None and None not in dims


def are_compatible(a: Dims, b: Dims) -> bool:
    if a is None or b is None or a == b:
        return True
    return len(a) == len(b) and all(m is None or n is None or m == n for m, n in zip(a, b, strict=True))


def common_dims(a: Dims, b: Dims) -> Dims:
    """Only what two shapes agree on."""
    if a is None or b is None or len(a) != len(b):
        return None
    return tuple(m if m == n else None for m, n in zip(a, b, strict=True))


def merge_dims(a: Dims, b: Dims) -> Dims:
    """All that two descriptions of one shape say. Raises `ValueError` if they disagree."""
    if a is None or b is None or a == b:
        return b if a is None else a
    if not are_compatible(a, b):
        raise ValueError(f"shapes {format_dims(a)} and {format_dims(b)} are incompatible")
    return tuple(n if m is None else m for m, n in zip(a, b, strict=True))


def broadcast_dims(a: Dims, b: Dims) -> Dims:
    """The shape that two shapes broadcast to. Raises `ValueError` if they cannot."""
    if a is None or b is None:
        return None
    if a == b or not b:
        return a
    result = []
    for m, n in zip((1,) * (len(b) - len(a)) + a, (1,) * (len(a) - len(b)) + b, strict=True):
        if m != n and m not in (1, None) and n not in (1, None):
            raise ValueError(f"shapes {format_dims(a)} and {format_dims(b)} do not broadcast")
        result.append(n if m == 1 or (m is None and n != 1) else m)
    return tuple(result)


def _arithmetic(function: Callable[[int, int], Any], reflected: bool = False, wrap: bool = True) -> Any:
    def method(self: Dimension, other: Any) -> Any:
        if isinstance(other, float) and self.value is not None:
            return function(other, self.value) if reflected else function(self.value, other)  # type: ignore[arg-type]
        try:
            extent = dimension_value(other) if other is None or isinstance(other, Dimension) else operator.index(other)
        except TypeError:
            return NotImplemented
        if self.value is None or extent is None:
            return Dimension(None) if wrap else None
        result = function(extent, self.value) if reflected else function(self.value, extent)
        return Dimension(result) if wrap and result >= 0 else result

    return method


class Dimension:
    """One extent of a shape. Arithmetic on an unknown one is unknown, and a comparison with it is `None`."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = _as_extent(value)

    def is_compatible_with(self, other: Any) -> bool:
        """Whether the two could be equal."""
        return are_compatible((self.value,), (_as_extent(other),))

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise `ValueError` unless the two could be equal."""
        self.merge_with(other)

    def merge_with(self, other: Any) -> Dimension:
        """Whichever of the two is known. Raises `ValueError` if they differ."""
        if not self.is_compatible_with(other):
            raise ValueError(f"dimensions {self} and {other} are incompatible")
        return Dimension(other) if self.value is None else self

    def __index__(self) -> int:
        if self.value is None:
            raise TypeError("this dimension is unknown until the graph runs; use tf.shape")
        return self.value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.value, dtype)

    def __bool__(self) -> bool:
        return bool(self.value)

    def __hash__(self) -> int:
        return hash(self.value)

    def __repr__(self) -> str:
        return f"Dimension({self.value})"

    def __str__(self) -> str:
        return "?" if self.value is None else str(self.value)

    __add__ = __radd__ = _arithmetic(operator.add)
    __mul__ = __rmul__ = _arithmetic(operator.mul)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, reflected=True)
    __floordiv__, __rfloordiv__ = _arithmetic(operator.floordiv), _arithmetic(operator.floordiv, reflected=True)
    __mod__, __rmod__ = _arithmetic(operator.mod), _arithmetic(operator.mod, reflected=True)
    __truediv__ = _arithmetic(operator.truediv, wrap=False)
    __rtruediv__ = _arithmetic(operator.truediv, reflected=True, wrap=False)
    __pow__, __rpow__ = _arithmetic(pow, wrap=False), _arithmetic(pow, reflected=True, wrap=False)
    __eq__, __ne__ = _arithmetic(operator.eq, wrap=False), _arithmetic(operator.ne, wrap=False)
    __lt__, __le__ = _arithmetic(operator.lt, wrap=False), _arithmetic(operator.le, wrap=False)
    __gt__, __ge__ = _arithmetic(operator.gt, wrap=False), _arithmetic(operator.ge, wrap=False)


def dimension_value(dimension: Any) -> int | None:
    """An extent as an `int` or `None`, whether or not it is a `Dimension`."""
    return dimension.value if isinstance(dimension, Dimension) else dimension


class TensorShape:
    """What is known of a tensor's shape before it is computed."""

    __slots__ = ("_dims",)
    _plain_extents: ClassVar[bool] = False

    def __init__(self, dims: Any) -> None:
        self._dims = as_dims(dims)

    @property
    def rank(self) -> int | None:
        """The number of axes, if known."""
        return None if self._dims is None else len(self._dims)

    ndims = rank

    @property
    def dims(self) -> list[Dimension] | None:
        """The extents, if the rank is known."""
        return None if self._dims is None else [Dimension(extent) for extent in self._dims]

    def as_list(self) -> list[Any]:
        """The extents, each an `int` or `None`."""
        if self._dims is None:
            raise ValueError("a shape of unknown rank has no list of dimensions")
        return list(self._dims)

    def is_fully_defined(self) -> bool:
        """Whether the rank and every extent are known."""
        return is_known(self._dims)

    def num_elements(self) -> int | None:
        """The product of the extents, if all are known."""
        return math.prod(self.as_list()) if self.is_fully_defined() else None

    def is_compatible_with(self, other: Any) -> bool:
        """Whether some tensor could have both shapes."""
        return are_compatible(self._dims, as_dims(other))

    def merge_with(self, other: Any) -> TensorShape:
        """All that the two shapes say. Raises `ValueError` if they disagree."""
        return TensorShape(merge_dims(self._dims, as_dims(other)))

    def most_specific_compatible_shape(self, other: Any) -> TensorShape:
        """Only what the two shapes agree on."""
        return TensorShape(common_dims(self._dims, as_dims(other)))

    def concatenate(self, other: Any) -> TensorShape:
        """These axes, then those of `other`."""
        a, b = self._dims, as_dims(other)
        return TensorShape(None if a is None or b is None else a + b)

    def with_rank(self, rank: int) -> TensorShape:
        """This shape, with its rank known. Raises `ValueError` if it has another."""
        self.assert_has_rank(rank)
        return self.merge_with([None] * rank)

    def with_rank_at_least(self, rank: int) -> TensorShape:
        """This shape. Raises `ValueError` if its rank is lower."""
        if self.rank is not None and self.rank < rank:
            raise ValueError(f"shape {self} must have rank at least {rank}")
        return self

    def with_rank_at_most(self, rank: int) -> TensorShape:
        """This shape. Raises `ValueError` if its rank is higher."""
        if self.rank is not None and self.rank > rank:
            raise ValueError(f"shape {self} must have rank at most {rank}")
        return self

    def assert_has_rank(self, rank: int) -> None:
        """Raise `ValueError` if this shape has another rank."""
        if self.rank not in (None, rank):
            raise ValueError(f"shape {self} must have rank {rank}")

    def assert_same_rank(self, other: Any) -> None:
        """Raise `ValueError` if the two ranks are known to differ."""
        if (dims := as_dims(other)) is not None:
            self.assert_has_rank(len(dims))

    def assert_is_compatible_with(self, other: Any) -> None:
        """Raise `ValueError` unless some tensor could have both shapes."""
        self.merge_with(other)

    def assert_is_fully_defined(self) -> None:
        """Raise `ValueError` unless every extent is known."""
        if not self.is_fully_defined():
            raise ValueError(f"shape {self} is not fully defined")

    def _wrap(self, extent: int | None) -> Any:
        return extent if self._plain_extents else Dimension(extent)

    def __getitem__(self, key: Any) -> Any:
        if not isinstance(key, slice):
            return self._wrap(None if self._dims is None else self._dims[key])
        if self._dims is not None:
            return TensorShape(self._dims[key])
        # As in TensorFlow, a slice with both ends counted from the front takes those axes to exist.
        is_bounded = key.stop is not None and key.stop >= 0 and (key.start or 0) >= 0
        return TensorShape(([None] * key.stop)[key] if is_bounded else None)

    def __iter__(self) -> Iterator[Any]:
        return map(self._wrap, self.as_list())

    def __len__(self) -> int:
        return len(self.as_list())

    def __bool__(self) -> bool:
        return self._dims is not None

    __add__ = concatenate

    def __radd__(self, other: Any) -> TensorShape:
        return TensorShape(other).concatenate(self)

    def __eq__(self, other: object) -> bool:
        try:
            return self._dims == as_dims(other)
        except (TypeError, ValueError):
            return False

    def __hash__(self) -> int:
        return hash(self._dims)

    def __repr__(self) -> str:
        return f"TensorShape({None if self._dims is None else list(self)})"

    def __str__(self) -> str:
        if self._dims is None:
            return "<unknown>"
        return f"({', '.join(map(str, self))}{',' * (len(self._dims) == 1)})"


def enable_v2_tensorshape() -> None:
    """Make indexing a `TensorShape` give an `int` or `None`."""
    TensorShape._plain_extents = True


def disable_v2_tensorshape() -> None:
    """Make indexing a `TensorShape` give a `Dimension`, as it does by default."""
    TensorShape._plain_extents = False
