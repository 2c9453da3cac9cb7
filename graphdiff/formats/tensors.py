"""Dtypes, shapes and arrays as protocol buffers, and back."""

import math
from typing import Any

import numpy as np

from graphdiff.formats.messages import DATA_TYPES, REFERENCE_OFFSET
from graphdiff.formats.sizes import MOST_BYTES
from graphdiff.graph import Dims, DType, as_dtype, dtypes, format_dims, is_known

_SPELLINGS = {"float16": "HALF", "float32": "FLOAT", "float64": "DOUBLE"}
_ELEMENT_FIELDS = {
    **dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16"], "int_val"),
    **{name: f"{name}_val" for name in ["bool", "int64", "uint32", "uint64", "string"]},
    **{name: f"{spelling.lower()}_val" for name, spelling in _SPELLINGS.items()},
    "complex64": "scomplex_val",
    "complex128": "dcomplex_val",
}


def dtype_number(dtype: DType) -> int:
    return DATA_TYPES.index(_SPELLINGS.get(dtype.name, dtype.name.upper()))


def read_dtype(number: int) -> DType:
    """Raises `TypeError` for a type that graphdiff lacks."""
    index = number % REFERENCE_OFFSET
    return as_dtype(DATA_TYPES[index].lower() if index < len(DATA_TYPES) else f"number {number}")


def write_shape(message: Any, dims: Dims) -> None:
    message.SetInParent()
    message.unknown_rank = dims is None
    for extent in dims or ():
        message.dim.add(size=-1 if extent is None else extent)


def read_shape(message: Any) -> Any:
    return None if message.unknown_rank else tuple(None if dim.size < 0 else dim.size for dim in message.dim)


def write_tensor(message: Any, array: np.ndarray) -> None:
    dtype = as_dtype(array.dtype)
    message.dtype = dtype_number(dtype)
    write_shape(message.tensor_shape, array.shape)
    if array.size and not any(array.strides):
        array = array[(slice(1),) * array.ndim] if array.ndim else array  # A reader repeats the last element.
    if array.size == 1 or dtype is dtypes.string:
        getattr(message, _ELEMENT_FIELDS[dtype.name]).extend(array.ravel().view(_stored_as(dtype)).tolist())
    else:
        message.tensor_content = array.tobytes()


def read_tensor(message: Any) -> np.ndarray:
    """A read-only array. Raises `ValueError` if the elements do not fit the shape."""
    dtype, shape = read_dtype(message.dtype), read_shape(message.tensor_shape)
    if not is_known(shape):
        raise ValueError(f"a constant's shape must be fully known, not {format_dims(shape)}")
    size = math.prod(shape)
    if content := message.tensor_content:
        if dtype is dtypes.string or len(content) != size * dtype.size:
            raise ValueError(f"{len(content)} bytes are not a constant of type {dtype.name} {format_dims(shape)}")
        elements = np.frombuffer(content, np.uint8) != 0 if dtype.is_bool else np.frombuffer(content, dtype.numpy)
        return np.broadcast_to(elements.reshape(shape), shape)
    elements = _listed_elements(message, dtype)
    if elements.size <= 1:
        filler = np.array(b"" if dtype is dtypes.string else 0, dtype.numpy)
        return np.broadcast_to(elements.reshape(()) if elements.size else filler, shape)
    if not elements.size <= size <= MOST_BYTES // dtype.size:
        raise ValueError(f"{elements.size} elements do not fit shape {format_dims(shape)}")
    return np.broadcast_to(np.pad(elements, (0, size - elements.size), "edge").reshape(shape), shape)


def _listed_elements(message: Any, dtype: DType) -> np.ndarray:
    field = _ELEMENT_FIELDS[dtype.name]
    if others := [x.name for x, _ in message.ListFields() if x.name.endswith("_val") and x.name != field]:
        raise ValueError(f"a constant of type {dtype.name} lists its elements in {field}, not in {others[0]}")
    try:
        return np.array(list(getattr(message, field)), _stored_as(dtype)).view(dtype.numpy)
    except OverflowError as error:
        raise ValueError(f"an element in {field} does not fit {dtype.name}") from error


def _stored_as(dtype: DType) -> np.dtype:
    """A float16 is listed as its bits, and a complex number as its two parts."""
    return np.dtype(np.uint16) if dtype is dtypes.float16 else dtype.real_dtype.numpy
