"""The attrs of a GraphDef's nodes as `AttrValue` messages, and back. A kind is `int`, `list(shape)` and so on."""

from collections.abc import Callable
from typing import Any

from graphdiff.formats.tensors import dtype_number, read_dtype, read_shape, read_tensor, write_shape, write_tensor
from graphdiff.graph import TensorShape, as_dims

_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape", "tensor": "tensor"}
_ENCODERS: dict[str, Callable[[Any], Any]] = {
    "i": int,
    "f": float,
    "b": bool,
    "s": lambda text: text.encode() if isinstance(text, str) else text,
    "type": dtype_number,
}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    "i": int,
    "f": float,
    "b": bool,
    "s": lambda text: text.decode(errors="replace"),
    "type": read_dtype,
    "shape": lambda shape: TensorShape(read_shape(shape)),
    "tensor": read_tensor,
}


def write_attr(message: Any, kind: str, value: Any) -> None:
    field = _field(kind)
    if kind == "tensor":
        write_tensor(message.tensor, value)
    elif kind == "shape":
        write_shape(message.shape, as_dims(value))
    elif not kind.startswith("list"):
        setattr(message, field, _ENCODERS[field](value))
    else:
        message.list.SetInParent()
        for item in value:
            if field == "shape":
                write_shape(message.list.shape.add(), as_dims(item))
            else:
                getattr(message.list, field).append(_ENCODERS[field](item))


def read_attr(message: Any, kind: str) -> Any:
    """A list becomes a tuple. Raises `ValueError` for a message of another kind."""
    field, held = _field(kind), message.WhichOneof("value")
    if kind.startswith("list") and held in ("list", None):
        return tuple(map(_DECODERS[field], getattr(message.list, field)))
    if kind.startswith("list") or held != field:
        raise ValueError(f"expected an attr of kind {kind}")
    return _DECODERS[field](getattr(message, field))


def _field(kind: str) -> str:
    return _FIELDS[kind.removeprefix("list(").removesuffix(")")]
