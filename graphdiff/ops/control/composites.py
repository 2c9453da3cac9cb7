"""What passes through a conditional or a loop, as plain tensors, and the way back."""

from collections.abc import Iterator
from typing import Any

from graphdiff.graph import IndexedSlices, Tensor, convert_to_tensor, dtypes
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.control.tensor_array import TensorArray, array_like, array_parts, either_array
from graphdiff.ops.math.casts import cast


def converted(leaf: Any, preferred_dtype: Any = None) -> Any:
    if leaf is None or isinstance(leaf, TensorArray | IndexedSlices):
        return leaf
    return convert_to_tensor(leaf, preferred_dtype=preferred_dtype)


def parts(leaf: Any) -> list[Tensor]:
    """The plain tensors that make up a leaf."""
    if isinstance(leaf, TensorArray):
        return array_parts(leaf)
    if isinstance(leaf, IndexedSlices):
        indexing = [x for x in (leaf.indices, leaf.dense_shape) if x is not None]
        return [leaf.values, *(cast(x, dtypes.int64) for x in indexing)]
    return [] if leaf is None else [leaf]


def rebuilt(model: Any, tensors: Iterator[Tensor]) -> Any:
    """Something like `model`, from the next of `tensors`."""
    if isinstance(model, TensorArray):
        return array_like(model, tensors)
    if isinstance(model, IndexedSlices):
        values, indices = next(tensors), cast(next(tensors), model.indices.dtype)
        shape = None if model.dense_shape is None else cast(next(tensors), model.dense_shape.dtype)
        return IndexedSlices(values, indices, shape)
    return None if model is None else next(tensors)


def either(first: Any, second: Any) -> Any:
    """A model for `rebuilt`, of a leaf that is one of the two."""
    return either_array(first, second) if isinstance(first, TensorArray) else first


def kind_of(leaf: Any) -> str:
    """Two leaves can take each other's place if this is the same."""
    if isinstance(leaf, TensorArray | IndexedSlices):
        return f"{type(leaf).__name__} of {leaf.dtype.name}"
    return "None" if leaf is None else leaf.dtype.name


def as_predicate(value: Any, role: str) -> Tensor:
    predicate = convert_to_tensor(value)
    spec = predicate.spec
    if spec.dtype is not dtypes.bool:
        raise TypeError(f"{role} must be a bool, but '{predicate.name}' is {spec}")
    if any(extent not in (1, None) for extent in spec.shape or ()):
        raise ValueError(f"{role} must be a scalar, but '{predicate.name}' is {spec}")
    return reshape(predicate, []) if spec.shape else predicate


def require_callable(**functions: Any) -> None:
    for name, function in functions.items():
        if not callable(function):
            raise TypeError(f"{name} must be a function, not {function!r}")
