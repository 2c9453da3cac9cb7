"""The primitives. A value is an immutable node with a dtype and a concrete shape; `interpreter` defines each one.

There is no implicit broadcasting and no convolution: a convolution is a `Contract` over a `Windows` view, and a pool is
a `Reduce` over one. Build nodes with the functions in `build`, which work out and check their types.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from operator import attrgetter
from typing import Any, Literal, Self

import numpy as np

from codegen.ordering import post_order

Shape = tuple[int, ...]
Combiner = Literal["add", "mul", "max", "min"]


@dataclass(eq=False, slots=True, repr=False)
class Value:
    operands: tuple[Value, ...]
    dtype: np.dtype
    shape: Shape
    origin: Any = field(default=None, kw_only=True)
    """The user's op that this came from. Opaque here: it is only handed back, and printed with `str`."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def operand(self) -> Value:
        return self.operands[0]

    def attributes(self) -> dict[str, Any]:
        """The fields that this kind of primitive adds."""
        kind: type = type(self)
        return {name: getattr(self, name) for name in _attribute_names(kind)}

    def with_operands(self, operands: Sequence[Value]) -> Self:
        """The same node on other operands of the same types."""
        kind: type = type(self)
        attributes = [getattr(self, name) for name in _attribute_names(kind)]
        return kind(tuple(operands), self.dtype, self.shape, *attributes, origin=self.origin)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype}{list(self.shape)}>"

    def __bool__(self) -> bool:
        raise TypeError("an IR value has no truth value")

    # With this, NumPy leaves `array * value` to the reflected operators below.
    __array_ufunc__ = None

    def __add__(self, other: Any) -> Value:
        return _apply("add", self, other)

    def __radd__(self, other: Any) -> Value:
        return _apply("add", other, self)

    def __sub__(self, other: Any) -> Value:
        return _apply("sub", self, other)

    def __rsub__(self, other: Any) -> Value:
        return _apply("sub", other, self)

    def __mul__(self, other: Any) -> Value:
        return _apply("mul", self, other)

    def __rmul__(self, other: Any) -> Value:
        return _apply("mul", other, self)

    def __truediv__(self, other: Any) -> Value:
        return _apply("div", self, other)

    def __rtruediv__(self, other: Any) -> Value:
        return _apply("div", other, self)

    def __neg__(self) -> Value:
        return _apply("neg", self)

    def __abs__(self) -> Value:
        return _apply("abs", self)

    def __lt__(self, other: Any) -> Value:
        return _apply("lt", self, other)

    def __le__(self, other: Any) -> Value:
        return _apply("le", self, other)

    def __gt__(self, other: Any) -> Value:
        return _apply("lt", other, self)

    def __ge__(self, other: Any) -> Value:
        return _apply("le", other, self)

    def __and__(self, other: Any) -> Value:
        return _apply("and", self, other)

    def __or__(self, other: Any) -> Value:
        return _apply("or", self, other)

    def __xor__(self, other: Any) -> Value:
        return _apply("xor", self, other)

    def __invert__(self) -> Value:
        return _apply("not", self)


def _apply(function: str, *operands: Any) -> Value:
    import codegen.ir.build  # It imports this module.

    return codegen.ir.build.elementwise(function, *operands)


@cache
def _attribute_names(kind: type) -> tuple[str, ...]:
    return tuple(f.name for f in fields(kind)[len(fields(Value)) :])


@dataclass(eq=False, slots=True, repr=False)
class Input(Value):
    """A feed or a variable's value at the start of the run. Two inputs are never equal."""


@dataclass(eq=False, slots=True, repr=False)
class Constant(Value):
    array: np.ndarray


@dataclass(eq=False, slots=True, repr=False)
class Iota(Value):
    """The int64 vector 0, 1, 2, ..."""


@dataclass(eq=False, slots=True, repr=False)
class Elementwise(Value):
    """One of `functions.FUNCTIONS`, on operands that all have the result's shape."""

    function: str

    def with_operands(self, operands: Sequence[Value]) -> Self:
        return type(self)(tuple(operands), self.dtype, self.shape, self.function, origin=self.origin)


@dataclass(eq=False, slots=True, repr=False)
class View(Value):
    """A rearrangement of one operand, which a kernel can read in place."""


@dataclass(eq=False, slots=True, repr=False)
class Reshape(View):
    pass


@dataclass(eq=False, slots=True, repr=False)
class Broadcast(View):
    """Stretches axes of extent 1. The rank stays."""


@dataclass(eq=False, slots=True, repr=False)
class Transpose(View):
    perm: tuple[int, ...]


@dataclass(eq=False, slots=True, repr=False)
class Slice(View):
    """Element `i` is the operand's `starts + i * steps`. Steps may be negative."""

    starts: tuple[int, ...]
    steps: tuple[int, ...]


@dataclass(eq=False, slots=True, repr=False)
class Pad(View):
    """The operand placed at `before`, among zeros."""

    before: tuple[int, ...]


@dataclass(eq=False, slots=True, repr=False)
class Windows(View):
    """Sliding windows on `axis`, which becomes two: element `(i, j)` is the operand's `i * stride + j * dilation`."""

    axis: int
    stride: int
    dilation: int


@dataclass(eq=False, slots=True, repr=False)
class Concat(Value):
    axis: int


@dataclass(eq=False, slots=True, repr=False)
class Reduce(Value):
    """Combines along the sorted `axes`, and drops them. On bools, "max" is any and "min" is all."""

    combiner: Combiner
    axes: tuple[int, ...]


@dataclass(eq=False, slots=True, repr=False)
class Scan(Value):
    """The inclusive running combination along `axis`."""

    combiner: Combiner
    axis: int


@dataclass(eq=False, slots=True, repr=False)
class Contract(Value):
    """`[batch, rows, depth]` times `[batch, depth, columns]`, where each name stands for any number of axes."""

    batch_rank: int
    depth_rank: int


@dataclass(eq=False, slots=True, repr=False)
class Gather(Value):
    """`table[indices]` along the first axis. Indices are int64, and are clamped into range; an empty table gives 0."""


@dataclass(eq=False, slots=True, repr=False)
class Scatter(Value):
    """`(base, indices, updates)`: combines `updates[i]` into `base[indices[i]]`, in order of `i`.

    Indices are an int64 vector, and those out of range are skipped. With no combiner, the last update wins.
    """

    combiner: Combiner | None


def topological_order(roots: Iterable[Value]) -> list[Value]:
    """Every value that `roots` need, each after its operands."""
    return post_order(roots, attrgetter("operands"))


def is_call(value: Value, *functions: str) -> bool:
    return isinstance(value, Elementwise) and value.function in functions
