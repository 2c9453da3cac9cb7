"""The types of a tensor's elements."""

import builtins
import functools
from typing import Any

import numpy as np


class DType:
    """An element type. There is one object for each, and it equals whatever `as_dtype` turns into it."""

    depth = 0
    """How many levels of lists lie around the numbers. Only tapes and TensorArrays have any."""
    element: "DType"

    def __init__(self, name: str, numpy: Any) -> None:
        self.name = name
        self.numpy: np.dtype = np.dtype(numpy)
        self.as_numpy_dtype = object if name == "string" else self.numpy.type
        self.size = self.numpy.itemsize
        self.kind = self.numpy.kind
        self.is_bool, self.is_floating, self.is_complex = (self.kind == kind for kind in "bfc")
        self.is_integer, self.is_unsigned, self.is_numeric = (self.kind in kinds for kinds in ("iu", "u", "iufc"))

    @property
    def base_dtype(self) -> "DType":
        """This type: a variable has no reference type of its own."""
        return self

    @property
    def real_dtype(self) -> "DType":
        """The type of a complex number's parts, or else this type."""
        return as_dtype(np.finfo(self.numpy).dtype) if self.is_complex else self

    @property
    def min(self) -> Any:
        """The lowest finite value."""
        return self._limits().min

    @property
    def max(self) -> Any:
        """The highest finite value."""
        return self._limits().max

    def _limits(self) -> Any:
        if self.kind not in "iuf":
            raise TypeError(f"{self.name} has no lowest or highest value")
        return np.finfo(self.numpy) if self.is_floating else np.iinfo(self.numpy)

    def is_compatible_with(self, other: Any) -> builtins.bool:
        """Whether `other` names this type."""
        return self is as_dtype(other)

    def __eq__(self, other: object) -> builtins.bool:
        try:
            return self is other or self is as_dtype(other)
        except TypeError:
            return False

    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return as_dtype, (self.name,)

    def __repr__(self) -> str:
        return f"tf.{self.name}"

    def __str__(self) -> str:
        return f"<dtype: '{self.name}'>"


bool = DType("bool", np.bool_)
int8, int16, int32, int64 = (DType(f"int{bits}", f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (DType(f"uint{bits}", f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (DType(f"float{bits}", f"float{bits}") for bits in (16, 32, 64))
complex64, complex128 = (DType(f"complex{bits}", f"complex{bits}") for bits in (64, 128))
string = DType("string", object)
half, double = float16, float64

_ALL = [value for value in list(globals().values()) if isinstance(value, DType)]
_SPELLINGS: dict[Any, DType] = {
    **{spelling: dtype for dtype in _ALL for spelling in (dtype.name, dtype.numpy)},
    **{"half": float16, "float": float32, "double": float64, float: float32, int: int32},
}


@functools.cache
def list_of(element: DType) -> DType:
    """The type of a list of tensors, or of lists. No op on numbers takes its `kind`."""
    dtype = DType(f"list of {element.name}", element.numpy)
    dtype.element, dtype.depth, dtype.kind = element, element.depth + 1, "L"
    return dtype


def as_dtype(type_value: Any) -> DType:
    """The `DType` for a name, or for a NumPy or Python type."""
    if type(type_value) is DType:
        return type_value
    if isinstance(type_value, str | type | np.dtype):
        found = _SPELLINGS.get(type_value)
        if found is None and not isinstance(type_value, str):
            numpy = np.dtype(type_value)
            found = string if numpy.kind in "SUT" else _SPELLINGS.get(numpy.newbyteorder("="))
        if found is not None:
            return found
    raise TypeError(f"{type_value!r} is not a dtype that graphdiff has")
