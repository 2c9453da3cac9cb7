"""Functions that build IR values. They broadcast as NumPy does, and raise `TypeMismatch` for what does not fit."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from codegen.ir import values as v
from codegen.ir.functions import FUNCTIONS
from codegen.ir.values import Combiner, Shape, Value

BOOL, INDEX = np.dtype(bool), np.dtype(np.int64)
current_origin: ContextVar[Any] = ContextVar("origin", default=None)
_origin = current_origin.get


class TypeMismatch(ValueError):
    """A primitive was given shapes or dtypes that it does not accept."""


class originating_from:
    """Marks the values built inside with `origin`. Passes enter it for each value, and a generator would be slower."""

    def __init__(self, origin: Any) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._token = current_origin.set(self._origin)

    def __exit__(self, *error: object) -> None:
        current_origin.reset(self._token)


def _shape(extents: Iterable[int]) -> Shape:
    shape = tuple(map(int, extents))
    if shape and min(shape) < 0:
        raise TypeMismatch(f"shape {list(shape)} has a negative extent")
    return shape


def _axis(x: Value, axis: int) -> int:
    if not -x.rank <= axis < x.rank:
        raise TypeMismatch(f"axis {axis} is out of range for shape {list(x.shape)}")
    return int(axis) % x.rank


def _require_kind(name: str, x: Value, kinds: str) -> None:
    if x.dtype.kind not in kinds:
        raise TypeMismatch(f"{name} does not accept {x.dtype}")


def _require_one_dtype(name: str, operands: Sequence[Value]) -> None:
    for operand in operands:
        if operand.dtype != operands[0].dtype:
            raise TypeMismatch(f"{name} needs one dtype, not {', '.join(str(x.dtype) for x in operands)}")


def placeholder(dtype: DTypeLike, shape: Iterable[int]) -> v.Input:
    return v.Input((), np.dtype(dtype), _shape(shape), origin=_origin())


def constant(value: ArrayLike, dtype: DTypeLike | None = None) -> v.Constant:
    """The array is not copied, and must not change afterwards."""
    array = np.asarray(value, dtype)
    return v.Constant((), array.dtype, array.shape, array, origin=_origin())


def full(shape: Iterable[int], value: ArrayLike, dtype: DTypeLike) -> Value:
    return broadcast_to(constant(value, dtype), shape)


def iota(shape: Iterable[int], axis: int = 0) -> Value:
    """Each element's int64 index along `axis`."""
    shape = _shape(shape)
    vector = v.Iota((), INDEX, (shape[axis],), origin=_origin())
    return broadcast_to(reshape(vector, vector.shape + (1,) * (len(shape) - axis % len(shape) - 1)), shape)


@lru_cache(1024)
def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes))
    columns = zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True)
    stretched = [set(column) - {1} or {1} for column in columns]
    if any(len(extents) > 1 for extents in stretched):
        raise TypeMismatch(f"shapes {' and '.join(str(list(shape)) for shape in shapes)} do not broadcast")
    return _shape(extents.pop() for extents in stretched)


def elementwise(function: str, *operands: Any) -> Value:
    """Apply one of `FUNCTIONS`. Numbers and arrays among the operands take the dtype of the values."""
    rule, conditions = FUNCTIONS[function], int(function == "select")
    typed = [x for x in operands[conditions:] if isinstance(x, Value)]
    if len(operands) != rule.arity or not typed or (conditions and operands[0].dtype != BOOL):
        raise TypeMismatch(f"{function} cannot take {operands}")
    _require_one_dtype(function, typed)
    _require_kind(function, typed[0], rule.kinds)
    dtype = typed[0].dtype
    args = [x if isinstance(x, Value) else constant(x, dtype) for x in operands]
    shape = broadcast_shapes(*[x.shape for x in args])
    args = [x if x.shape == shape else broadcast_to(x, shape) for x in args]
    if rule.result == "bool":
        dtype = BOOL
    elif rule.result == "complex":
        dtype = np.result_type(dtype, np.complex64)
    elif rule.result == "real" and dtype.kind == "c":
        dtype = np.finfo(dtype).dtype
    return v.Elementwise(tuple(args), dtype, shape, function, origin=_origin())


def _function(name: str) -> Callable[..., Value]:
    return partial(elementwise, name)


maximum, minimum, remainder, power = map(_function, ["max", "min", "rem", "pow"])
floor, rint, sqrt, exp, expm1, log, log1p = map(_function, ["floor", "rint", "sqrt", "exp", "expm1", "log", "log1p"])
sin, cos, atan2, tanh, sigmoid, erf, erfc = map(_function, ["sin", "cos", "atan2", "tanh", "sigmoid", "erf", "erfc"])
equal, not_equal, select, shift_left, shift_right = map(_function, ["eq", "ne", "select", "shl", "shr"])
real, imag, make_complex, random_bits = map(_function, ["real", "imag", "complex", "random_bits"])


def cast(x: Value, dtype: DTypeLike) -> Value:
    dtype = np.dtype(dtype)
    return x if dtype == x.dtype else v.Elementwise((x,), dtype, x.shape, "cast", origin=_origin())


def bitcast(x: Value, dtype: DTypeLike) -> Value:
    dtype = np.dtype(dtype)
    if dtype.itemsize != x.dtype.itemsize or not {dtype.kind, x.dtype.kind} <= set("iuf"):
        raise TypeMismatch(f"the bits of {x.dtype} cannot be read as {dtype}")
    return x if dtype == x.dtype else v.Elementwise((x,), dtype, x.shape, "bitcast", origin=_origin())


def reshape(x: Value, shape: Iterable[int]) -> Value:
    shape = _shape(shape)
    if math.prod(shape) != x.size:
        raise TypeMismatch(f"shape {list(x.shape)} cannot be reshaped to {list(shape)}")
    return x if shape == x.shape else v.Reshape((x,), x.dtype, shape, origin=_origin())


def broadcast_to(x: Value, shape: Iterable[int]) -> Value:
    shape = _shape(shape)
    if shape == x.shape:
        return x
    aligned = _aligned(x.shape, shape)
    if aligned != x.shape:
        x = v.Reshape((x,), x.dtype, aligned, origin=_origin())
    return x if shape == aligned else v.Broadcast((x,), x.dtype, shape, origin=_origin())


@lru_cache(1024)
def _aligned(source: Shape, shape: Shape) -> Shape:
    """`source`, with the rank of the shape that it is broadcast to."""
    aligned = (1,) * (len(shape) - len(source)) + source
    if len(aligned) != len(shape) or any(old not in (1, new) for old, new in zip(aligned, shape, strict=True)):
        raise TypeMismatch(f"shape {list(source)} cannot be broadcast to {list(shape)}")
    return aligned


def transpose(x: Value, perm: Iterable[int]) -> Value:
    perm, unchanged = tuple(map(int, perm)), tuple(range(x.rank))
    if tuple(sorted(perm)) != unchanged:
        raise TypeMismatch(f"{list(perm)} is not a permutation of the axes of shape {list(x.shape)}")
    shape = tuple(x.shape[axis] for axis in perm)
    return x if perm == unchanged else v.Transpose((x,), x.dtype, shape, perm, origin=_origin())


def strided_slice(x: Value, starts: Iterable[int], shape: Iterable[int], steps: Iterable[int] | None = None) -> Value:
    """`shape[axis]` elements along each axis, from `starts[axis]`."""
    starts, shape = tuple(map(int, starts)), _shape(shape)
    steps = (1,) * x.rank if steps is None else tuple(map(int, steps))
    fits = len(starts) == len(shape) == len(steps) == x.rank and all(
        step != 0 and (count == 0 or (0 <= start < extent and 0 <= start + (count - 1) * step < extent))
        for start, count, step, extent in zip(starts, shape, steps, x.shape, strict=True)
    )
    if not fits:
        raise TypeMismatch(f"a slice of shape {list(shape)} from {list(starts)} is outside shape {list(x.shape)}")
    steps = tuple(step if count > 1 else 1 for step, count in zip(steps, shape, strict=True))
    if shape == x.shape and all(step == 1 for step in steps):
        return x
    return v.Slice((x,), x.dtype, shape, starts, steps, origin=_origin())


def slice_axis(x: Value, axis: int, indices: slice) -> Value:
    """Python's slicing, along one axis."""
    axis = _axis(x, axis)
    ranges = [range(extent)[indices] if a == axis else range(extent) for a, extent in enumerate(x.shape)]
    return strided_slice(x, [r.start for r in ranges], map(len, ranges), [r.step for r in ranges])


def pad(x: Value, before: Iterable[int], after: Iterable[int]) -> Value:
    before, after = _shape(before), _shape(after)
    if not len(before) == len(after) == x.rank:
        raise TypeMismatch(f"paddings {list(before)} and {list(after)} do not fit shape {list(x.shape)}")
    shape = tuple(map(sum, zip(before, x.shape, after, strict=True)))
    return x if shape == x.shape else v.Pad((x,), x.dtype, shape, before, origin=_origin())


def windows(x: Value, axis: int, size: int, stride: int = 1, dilation: int = 1) -> Value:
    """Replace `axis` by two: the windows that fit in it, and the `size` places in each."""
    axis, (size, stride, dilation) = _axis(x, axis), _shape([size, stride, dilation])
    if min(size, stride, dilation) < 1:
        raise TypeMismatch(f"a window's size, stride and dilation must be positive, not {size}, {stride}, {dilation}")
    count = max(0, (x.shape[axis] - (size - 1) * dilation - 1) // stride + 1)
    shape = (*x.shape[:axis], count, size, *x.shape[axis + 1 :])
    return v.Windows((x,), x.dtype, shape, axis, stride, dilation, origin=_origin())


def concat(pieces: Sequence[Value], axis: int) -> Value:
    first, axis = pieces[0], _axis(pieces[0], axis)
    _require_one_dtype("concat", pieces)
    if len({(x.rank, x.shape[:axis], x.shape[axis + 1 :]) for x in pieces}) > 1:
        raise TypeMismatch(f"shapes {', '.join(str(list(x.shape)) for x in pieces)} cannot be joined on axis {axis}")
    shape = (*first.shape[:axis], sum(x.shape[axis] for x in pieces), *first.shape[axis + 1 :])
    return first if len(pieces) == 1 else v.Concat(tuple(pieces), first.dtype, shape, axis, origin=_origin())


def reduce(combiner: Combiner, x: Value, axes: Iterable[int] | None = None, keepdims: bool = False) -> Value:
    _require_kind(f"reduction by {combiner}", x, FUNCTIONS[combiner].kinds)
    axes = tuple(range(x.rank) if axes is None else sorted({_axis(x, axis) for axis in axes}))
    if not axes:
        return x
    shape = tuple(extent for axis, extent in enumerate(x.shape) if axis not in axes)
    result = v.Reduce((x,), x.dtype, shape, combiner, axes, origin=_origin())
    return reshape(result, (1 if axis in axes else n for axis, n in enumerate(x.shape))) if keepdims else result


def scan(combiner: Combiner, x: Value, axis: int) -> Value:
    _require_kind(f"scan by {combiner}", x, FUNCTIONS[combiner].kinds)
    return v.Scan((x,), x.dtype, x.shape, combiner, _axis(x, axis), origin=_origin())


def contract(left: Value, right: Value, batch_rank: int = 0, depth_rank: int = 1) -> Value:
    """Sum over the last `depth_rank` axes of `left` and the first of `right` that follow the shared batch axes."""
    _require_one_dtype("a product", [left, right])
    _require_kind("a product", left, "iufc")
    rows_end, depth_end = left.rank - depth_rank, batch_rank + depth_rank
    if rows_end < batch_rank or left.shape[:batch_rank] + left.shape[rows_end:] != right.shape[:depth_end]:
        raise TypeMismatch(f"shapes {list(left.shape)} and {list(right.shape)} cannot be multiplied")
    shape = left.shape[:rows_end] + right.shape[depth_end:]
    return v.Contract((left, right), left.dtype, shape, batch_rank, depth_rank, origin=_origin())


def product_as_sum(product: v.Contract) -> Value:
    """The same as a reduction of elementwise products."""
    left, right = product.operands
    batch, rows_end = product.batch_rank, left.rank - product.depth_rank
    rows = reshape(left, left.shape + (1,) * (product.rank - rows_end))
    columns = reshape(right, right.shape[:batch] + (1,) * (rows_end - batch) + right.shape[batch:])
    return reduce("add", rows * columns, range(rows_end, left.rank))


def gather(table: Value, indices: Value) -> Value:
    _require_kind("gather's index", indices, "iu")
    _axis(table, 0)
    return v.Gather((table, cast(indices, INDEX)), table.dtype, indices.shape + table.shape[1:], origin=_origin())


def scatter(combiner: Combiner | None, base: Value, indices: Value, updates: Value) -> Value:
    _require_kind("scatter's index", indices, "iu")
    _require_one_dtype("scatter", [base, updates])
    _require_kind(f"scatter by {combiner}", base, FUNCTIONS[combiner or "select"].kinds)
    if indices.rank != 1 or base.rank == 0 or updates.shape != indices.shape + base.shape[1:]:
        shapes = (list(x.shape) for x in (updates, indices, base))
        raise TypeMismatch("updates {} at indices {} do not fit shape {}".format(*shapes))
    return v.Scatter((base, cast(indices, INDEX), updates), base.dtype, base.shape, combiner, origin=_origin())


def zeros_like(x: Value) -> Value:
    return full(x.shape, 0, x.dtype)


def polynomial(coefficients: Sequence[float], x: Value) -> Value:
    """With the lowest power first."""
    total: Value = constant(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total
