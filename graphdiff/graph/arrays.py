"""Python and NumPy values as arrays, by TensorFlow's rules for dtypes."""

from typing import Any

import numpy as np

from graphdiff.graph import dtypes
from graphdiff.graph.dtypes import DType, as_dtype
from graphdiff.graph.shapes import Dimension, TensorShape

_ACCEPTED_KINDS = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}
"""The kinds of Python value that each kind of dtype takes."""


def as_array(value: Any, dtype: DType | None = None) -> np.ndarray:
    """A new array. Python floats default to float32, and Python integers to int32 if they fit."""
    from_numpy = hasattr(value, "__array__") and not isinstance(value, Dimension)
    array = np.asarray(value if from_numpy else _plain(value))
    if array.dtype.kind == "O" and array.size and not isinstance(array.flat[0], str | bytes):
        array, from_numpy = np.asarray(_plain(array.tolist())), False
        if array.dtype.kind == "O" and not (dtype and all(isinstance(x, int | float) for x in array.flat)):
            raise TypeError(f"{_brief(value)} cannot be converted to a tensor")
        array = array.astype(np.float64) if array.dtype.kind == "O" else array
    dtype = dtype or (as_dtype(array.dtype) if from_numpy else _default_dtype(array))
    if dtype is dtypes.string:
        return as_strings(value)
    kinds = "biufc" if from_numpy else _ACCEPTED_KINDS[dtype.kind]
    if array.size and (array.dtype.kind not in kinds or (array.dtype.kind == "c" and not dtype.is_complex)):
        raise TypeError(f"expected {dtype.name} values, not {_brief(value)}")
    if dtype.is_integer and not from_numpy and not _fits(array, dtype):
        raise TypeError(f"{_brief(value)} is out of range for {dtype.name}")
    with np.errstate(over="ignore", invalid="ignore"):
        return array.astype(dtype.numpy, order="C")


def as_strings(value: Any) -> np.ndarray:
    """A new array of `bytes` objects."""
    array = np.array(value, object)
    if not all(isinstance(x, str | bytes) for x in array.flat):
        raise TypeError(f"expected strings, not {_brief(value)}")
    return np.array([x.encode() if isinstance(x, str) else bytes(x) for x in array.flat], object).reshape(array.shape)


def _plain(value: Any) -> Any:
    """`value` with its shapes and dimensions as lists and integers."""
    if isinstance(value, Dimension | TensorShape):
        if not TensorShape(value).is_fully_defined():
            raise ValueError(f"{value!r} is not fully known, so it cannot become a tensor; use tf.shape")
        return value.value if isinstance(value, Dimension) else np.array(value.as_list(), np.int32)
    if value is None:
        raise ValueError("None cannot be converted to a tensor")
    if not isinstance(value, list | tuple):
        return value
    try:
        return [_plain(x) for x in value]
    except ValueError as error:
        raise TypeError(f"{error}. In a shape, -1 or an extent from tf.shape can take its place") from None


def _default_dtype(array: np.ndarray) -> DType:
    if array.dtype == np.int64 and _fits(array, dtypes.int32):
        return dtypes.int32
    return dtypes.float32 if array.dtype == np.float64 else as_dtype(array.dtype)


def _fits(array: np.ndarray, dtype: DType) -> bool:
    return array.size == 0 or (dtype.min <= int(array.min()) and int(array.max()) <= dtype.max)


def _brief(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
