"""`TensorArray`, and how one passes through a conditional or a loop."""

import copy
from collections.abc import Iterator
from typing import Any, Self

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Dims,
    DType,
    NotDifferentiable,
    Op,
    Tensor,
    TensorShape,
    TensorSpec,
    apply_op,
    as_dims,
    as_dtype,
    constant,
    control_dependencies,
    convert_to_tensor,
    dtypes,
    format_dims,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.graph.shapes import common_dims
from graphdiff.ops.arguments import index_list
from graphdiff.ops.arrays.fills import arange
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.shapes import shape
from graphdiff.ops.control import lists
from graphdiff.ops.effects.assertions import assert_equal
from graphdiff.ops.math.arithmetic import maximum
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.reductions import reduce_max
from graphdiff.ops.state.placeholders import no_op


@register_op("TensorArrayIndex")
class TensorArrayIndex(Op):
    """An index of the given `rank`, once it is known to lie within a size."""

    input_names = ("index", "size")

    def infer(self, index: TensorSpec, size: TensorSpec) -> TensorSpec:
        self.require_kind(index, "iu")
        self.require_rank(size, 0)
        return TensorSpec(index.dtype, self.require_rank(index, self.rank))

    def lower(self, index: ir.Value, size: ir.Value) -> ir.Value:
        wide = ir.cast(index, np.int64)
        self.check((wide >= 0) & (wide < ir.cast(size, np.int64)), "an index is outside the TensorArray")
        return index


NotDifferentiable("TensorArrayIndex")


class TensorArray:
    """A list of tensors that can pass through a loop, which costs only the elements that it reads and writes.

    A method that writes gives a new array. With `dynamic_size`, a write past the end makes it longer. With
    `infer_shape`, all elements have one shape. Elements can be read and written any number of times, so
    `clear_after_read` changes nothing. Nor does `colocate_with_first_write_call`.
    """

    def __init__(
        self,
        dtype: Any,
        size: Any = None,
        dynamic_size: bool | None = None,
        clear_after_read: bool | None = None,
        tensor_array_name: str | None = None,
        handle: None = None,
        flow: None = None,
        infer_shape: bool = True,
        element_shape: Any = None,
        colocate_with_first_write_call: bool = True,
        name: str | None = None,
    ) -> None:
        if handle is not None or flow is not None:
            raise ValueError("handle and flow are not supported: pass the TensorArray itself")
        if size is None:
            raise ValueError("a TensorArray needs a size")
        self._dtype, self._infer_shape = as_dtype(dtype), infer_shape
        self._grows = self._size_varies = bool(dynamic_size)
        """A size that varies passes through conditionals and loops. Another stays outside, where lowering knows it."""
        self._shared_dims = [as_dims(element_shape)]
        """Every array that comes from this one adds to what is known here."""
        with name_scope(name or tensor_array_name, "TensorArray", [size]):
            self._size = convert_to_tensor(size, preferred_dtype=dtypes.int32, name="size")
            if not self._size.dtype.is_integer:
                raise TypeError(f"size must be an integer, but is {self._size.spec}")
            if self._size.spec.shape not in ((), None) or (self._size.spec.value or 0) < 0:
                raise ValueError(f"size must be a scalar that is not negative, not {size!r}")
            self._size = cast(self._size, dtypes.int32)
            self._items = lists.empty_list(dtypes.list_of(self._dtype))

    @property
    def _dims(self) -> Dims:
        return self._shared_dims[0]

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self._dtype

    @property
    def element_shape(self) -> TensorShape:
        """What is known of every element's shape."""
        return TensorShape(self._dims)

    @property
    def dynamic_size(self) -> bool:
        """Whether a write past the end makes it longer."""
        return self._grows

    @property
    def flow(self) -> Tensor:
        """A scalar that waits for the writes so far."""
        graph = self._items.graph
        with graph.as_default(), graph.control_dependencies([self._items]):
            return constant(0.0, name="flow")

    def _with(self, items: Tensor, size: Tensor | None = None) -> Self:
        changed = copy.copy(self)
        changed._items, changed._size = items, self._size if size is None else size
        return changed

    def _scope(self, name: str | None, action: str) -> name_scope:
        return name_scope(name, f"TensorArray{action}", [self._items])

    def _index(self, index: Any, rank: int, size: Any) -> Tensor:
        index = convert_to_tensor(index_list(index), preferred_dtype=dtypes.int32)
        return apply_op("TensorArrayIndex", [index, size], rank=rank)

    def _value(self, value: Any) -> Tensor:
        tensor = convert_to_tensor(value, preferred_dtype=self._dtype, name="value")
        if tensor.dtype is not self._dtype:
            raise InvalidArgumentError.at(
                tensor.op, f"it gives {tensor.dtype.name} to a TensorArray of {self._dtype.name}"
            )
        return tensor

    def _holding(self, items: Tensor, size: Tensor, dims: Dims) -> Self:
        try:
            merged = merge_dims(self._dims, dims)
        except ValueError:
            shapes = f"{format_dims(self._dims)}, not {format_dims(dims)}"
            raise ValueError(f"the elements of the TensorArray have shape {shapes}; see infer_shape") from None
        if self._infer_shape:
            self._shared_dims[0] = merged
        return self._with(items, size)

    def _write(self, index: Any, rank: int, value: Tensor, end: Any = None) -> Self:
        if rank and value.spec.shape == ():
            raise ValueError(f"'{value.name}' is a scalar, so it has no rows")
        index, size = self._index(index, rank, dtypes.int32.max if self._grows else self._size), self._size
        if self._grows:
            size = maximum(size, cast(reduce_max(index), dtypes.int32) + 1 if end is None else end)
        items = apply_op("ListWrite", [self._items, index, value, size])
        return self._holding(items, size, value.spec.shape and value.spec.shape[rank:])

    def _stacked_dims(self, count: Any) -> Dims:
        return None if self._dims is None else (None if count is None else int(count), *self._dims)

    def identity(self) -> Self:
        """The same array, through an op that takes on the current control dependencies."""
        return self._with(identity(self._items))

    def size(self, name: str | None = None) -> Tensor:
        """The number of elements, in int32."""
        with self._scope(name, "Size"):
            return identity(self._size)

    def read(self, index: Any, name: str | None = None) -> Tensor:
        """One element. If it was never written, it is zeros."""
        with self._scope(name, "Read") as scope:
            return lists.read(self._items, self._index(index, 0, self._size), self._dims, name=scope)

    def write(self, index: Any, value: Any, name: str | None = None) -> Self:
        """The array with `value` as one element."""
        with self._scope(name, "Write"):
            return self._write(index, 0, self._value(value))

    def stack(self, name: str | None = None) -> Tensor:
        """All of the elements, along a new first axis."""
        with self._scope(name, "Stack") as scope:
            count = None if self._grows else self._size.spec.value
            return lists.read(self._items, arange(self._size), self._stacked_dims(count), name=scope)

    def unstack(self, value: Any, name: str | None = None) -> Self:
        """The array with the rows of `value` as its first elements."""
        with self._scope(name, "Unstack"):
            rows = self._value(value)
            count = shape(rows)[0] if rows.spec.shape != () else 0
            return self._write(arange(count), 1, rows, count)

    def gather(self, indices: Any, name: str | None = None) -> Tensor:
        """Some of the elements, along a new first axis."""
        with self._scope(name, "Gather") as scope:
            index = self._index(indices, 1, self._size)
            return lists.read(self._items, index, self._stacked_dims(index.spec.shape[0]), name=scope)

    def scatter(self, indices: Any, value: Any, name: str | None = None) -> Self:
        """The array with the rows of `value` as the elements at `indices`."""
        with self._scope(name, "Scatter"):
            return self._write(indices, 1, self._value(value))

    def concat(self, name: str | None = None) -> Tensor:
        """All of the elements, joined along their first axis."""
        with self._scope(name, "Concat") as scope:
            return lists.concatenated(self._items, self._size, self._dims, scope)

    def split(self, value: Any, lengths: Any, name: str | None = None) -> Self:
        """An array of the pieces of `value` along its first axis, which have these `lengths`."""
        with self._scope(name, "Split"):
            whole, lengths = self._value(value), convert_to_tensor(index_list(lengths))
            items, known = apply_op("ListSplit", [whole, lengths]), lengths.spec.value
            first = int(known[0]) if known is not None and len(set(known.tolist())) == 1 else None
            size = maximum(self._size, shape(lengths)[0]) if self._grows else self._size
            with control_dependencies([self._index(arange(shape(lengths)[0]), 1, size)]):
                items = identity(items)
            return self._holding(items, size, whole.spec.shape and (first, *whole.spec.shape[1:]))

    def close(self, name: str | None = None) -> Any:
        """An op that does nothing: memory is freed when a run no longer needs it."""
        with self._scope(name, "Close") as scope:
            return no_op(scope)


def array_parts(array: TensorArray) -> list[Tensor]:
    """The tensors that a conditional or a loop carries for it."""
    return [array._items, array._size] if array._size_varies else [array._items]


def array_like(model: TensorArray, tensors: Iterator[Tensor]) -> TensorArray:
    """The reverse of `array_parts`, from the next of `tensors`."""
    return model._with(next(tensors), next(tensors) if model._size_varies else None)


def either_array(first: TensorArray, second: TensorArray) -> TensorArray:
    """A model for an array that is one of the two."""
    model = copy.copy(first)
    if second._shared_dims is not first._shared_dims:
        known = [array._dims for array in (first, second) if array._items.op.type != "ListEmpty"] or [None]
        model._shared_dims = [common_dims(known[0], known[-1])]
    return model


def array_for_branch(array: TensorArray, other: TensorArray) -> TensorArray:
    """`array`, with as many parts as the one that the other branch gives."""
    aligned = copy.copy(array)
    aligned._size_varies = array._size_varies or other._size_varies or array._size is not other._size
    return aligned


def array_for_next_trip(array: TensorArray, initial: TensorArray) -> TensorArray:
    """`array`, with as many parts as the one with which the loop starts."""
    if array._size is not initial._size and not initial._size_varies:
        message = "a TensorArray changes its size in a loop; give it dynamic_size=True"
        with control_dependencies([assert_equal(array._size, initial._size, message=message)]):
            array = array.identity()
    aligned = copy.copy(array)
    aligned._size_varies = initial._size_varies
    return aligned
