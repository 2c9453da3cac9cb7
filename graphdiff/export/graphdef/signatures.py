"""The inputs, outputs and attrs of TensorFlow's ops, as `tools/record_signatures.py` found them."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from graphdiff.formats.tensors import dtype_number, read_dtype, read_shape, read_tensor, write_shape, write_tensor
from graphdiff.graph import DType, TensorShape, as_dims, as_dtype

_FLAT, _FLAT_3D = {"dilations": (1,) * 4, "explicit_paddings": ()}, {"dilations": (1,) * 5, "explicit_paddings": ()}
OWN_ATTRS: dict[str, dict[str, Any]] = {
    **dict.fromkeys(["Softmax", "LogSoftmax", "SoftmaxCrossEntropyWithLogits"], {"axis": -1}),
    **dict.fromkeys(["AvgPool", "AvgPoolGrad", "MaxPool", "MaxPoolGrad", "MaxPoolGradGrad"], _FLAT),
    **dict.fromkeys(["AvgPool3D", "AvgPool3DGrad", "MaxPool3D", "MaxPool3DGrad", "MaxPool3DGradGrad"], _FLAT_3D),
    **dict.fromkeys(["Conv3D", "Conv3DBackpropInputV2", "Conv3DBackpropFilterV2"], _FLAT_3D),
    **dict.fromkeys(
        ["Dilation2D", "Dilation2DBackpropInput", "Dilation2DBackpropFilter"],
        {"explicit_paddings": (), "data_format": "NHWC"},
    ),
    "Rank": {"out_type": as_dtype("int32")},
    "GatherNd": {"batch_dims": 0},
    "ResizeArea": {"half_pixel_centers": False},
}
"""Attrs that TensorFlow's op may lack, at the values with which ours behaves as it does."""

_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape", "tensor": "tensor"}


class Signature(NamedTuple):
    inputs: list[str]
    """Each is a dtype, an attr that holds one, `N*T` for several of one dtype, or an attr that lists dtypes."""
    outputs: list[str]
    attrs: dict[str, list[Any]]
    """Each one's kind, and then its default if it has one."""
    allowed: dict[str, list[int]]
    """The numbers of the dtypes that an attr may hold, if it may not hold all."""

    @property
    def defaults(self) -> dict[str, Any]:
        """Of the attrs that the inputs do not decide."""
        decided = {name for argument in self.inputs for name in argument.split("*")}
        return {
            name: as_dtype(default[0])
            if kind == "type"
            else tuple(default[0])
            if kind.startswith("list")
            else default[0]
            for name, (kind, *default) in self.attrs.items()
            if default and name not in decided
        }

    def bind(self, arguments: list[str], dtypes: Sequence[DType]) -> dict[str, Any]:
        """The attrs that the dtypes of the inputs decide. Raises `ValueError` if they do not fit."""
        lists = sum(map(self._is_list, arguments))
        length, extra = divmod(len(dtypes) - len(arguments) + lists, max(lists, 1))
        if extra or length < 0 or (length and not lists):
            raise ValueError(f"it takes {len(arguments)} inputs, not {len(dtypes)}")
        attrs: dict[str, Any] = {}
        rest = list(dtypes)
        for argument in arguments:
            count, _, name = argument.rpartition("*")
            own = tuple(rest.pop(0) for _ in range(length if self._is_list(argument) else 1))
            attrs |= {count: length} if count else {}
            for dtype in [own] if self._is_list(name) else own:
                wanted = attrs.setdefault(name, dtype) if name in self.attrs else name
                if wanted != dtype:
                    raise ValueError(f"TensorFlow's op takes {getattr(wanted, 'name', wanted)} in place of {dtype!r}")
        return attrs

    def output_dtypes(self, attrs: dict[str, Any]) -> list[DType]:
        found: list[DType] = []
        for argument in self.outputs:
            count, _, name = argument.rpartition("*")
            value: Any = attrs[name] if name in self.attrs else as_dtype(name)
            found += value if self._is_list(name) else [value] * attrs.get(count, 1)
        return found

    def _is_list(self, argument: str) -> bool:
        return "*" in argument or self.attrs.get(argument, [""])[0] == "list(type)"


@cache
def signatures() -> dict[str, Signature]:
    table = json.loads(Path(__file__).with_name("signatures.json").read_text())
    return {op_type: Signature(*parts) for op_type, parts in table.items()}


def write_attr(message: Any, kind: str, value: Any) -> None:
    is_list, field = kind.startswith("list"), _FIELDS[kind.removeprefix("list(").removesuffix(")")]
    if is_list:
        message.list.SetInParent()
    for item in value if is_list else [value]:
        if field == "shape":
            write_shape(message.list.shape.add() if is_list else message.shape, as_dims(item))
        elif field == "tensor":
            write_tensor(message.tensor, item)
        else:
            plain = {"i": int, "f": float, "b": bool, "s": _as_bytes, "type": dtype_number}[field](item)  # type: ignore[operator]
            getattr(message.list, field).append(plain) if is_list else setattr(message, field, plain)


def _as_bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def read_attr(message: Any, kind: str) -> Any:
    is_list, field = kind.startswith("list"), _FIELDS[kind.removeprefix("list(").removesuffix(")")]
    if message.WhichOneof("value") not in (("list", None) if is_list else (field,)):
        raise ValueError(f"expected an attr of kind {kind}")
    readers: dict[str, Any] = {
        "s": lambda text: text.decode(errors="replace"),
        "type": read_dtype,
        "shape": lambda shape: TensorShape(read_shape(shape)),
        "tensor": read_tensor,
    }
    read = readers.get(field, lambda number: number)
    return tuple(map(read, getattr(message.list, field))) if is_list else read(getattr(message, field))
