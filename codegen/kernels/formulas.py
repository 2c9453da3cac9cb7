"""How a kernel reaches memory, and what it computes at one point of its loops."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from codegen.sizes import row_major_strides


@dataclass(eq=False)
class Buffer:
    """A flat array. A "counting" buffer has no memory: its element `i` is the int64 `i`."""

    kind: Literal["feed", "state", "constant", "result", "temporary", "counting", "window"]
    dtype: np.dtype
    size: int
    data: np.ndarray | None = None
    """A constant's elements, flat and contiguous."""

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize


class Affine(NamedTuple):
    """`offset + sum(strides[axis] * index[axis])`, over a kernel's loop axes. Strides may be zero or negative."""

    offset: int
    strides: tuple[int, ...]


class Bound(NamedTuple):
    """Holds where `0 <= position < limit`."""

    position: Affine
    limit: int


class Access(NamedTuple):
    """An element of `buffer` for each point of a loop nest.

    Where a bound does not hold, a load gives zero, and its position may be outside the buffer. Stores have no bounds.
    """

    buffer: Buffer
    position: Affine
    bounds: tuple[Bound, ...] = ()


class Instruction(NamedTuple):
    """One scalar operation. `operands` number earlier instructions. Besides the IR's elementwise functions there are:

    - "load": the element of `loads[attribute]`.
    - "gather": the same, displaced by its int64 operand. The body has clamped that, and the access has no bounds.
    - "literal": the constant whose bits are the unsigned integer `attribute`. A number that may change with the batch
      size is loaded instead.
    - "total": the kernel's finished sum or other combination number `attribute`.
    """

    function: str
    dtype: np.dtype
    operands: tuple[int, ...] = ()
    attribute: Any = None


class Body(NamedTuple):
    """Straight-line scalar code. It names no buffer and no extent, so like layers have equal bodies."""

    instructions: tuple[Instruction, ...]
    results: tuple[int, ...]


class Formula(NamedTuple):
    """A body with its memory: result `i` goes to `stores[i]`. A load may be the very element that is then stored."""

    body: Body
    loads: tuple[Access, ...]
    stores: tuple[Access, ...] = ()


def pick_axes(access: Access, axes: Sequence[int | None]) -> Access:
    """The same access over other loop axes. None is a new axis, which is never stepped along."""

    def pick(position: Affine) -> Affine:
        return Affine(position.offset, tuple(0 if axis is None else position.strides[axis] for axis in axes))

    bounds = tuple(Bound(pick(bound.position), bound.limit) for bound in access.bounds)
    return Access(access.buffer, pick(access.position), bounds)


def passing(source: str, dtypes: Sequence[np.dtype]) -> Body:
    """The body whose results are its loads or its totals, unchanged."""
    instructions = tuple(Instruction(source, dtype, (), number) for number, dtype in enumerate(dtypes))
    return Body(instructions, tuple(range(len(dtypes))))


def dense(buffer: Buffer, extents: Sequence[int]) -> Access:
    """The buffer as a C-ordered array."""
    return Access(buffer, Affine(0, row_major_strides(extents)))


def copying(source: Access, target: Access) -> Formula:
    return Formula(passing("load", [source.buffer.dtype]), (source,), (target,))
