"""The inputs, outputs and attrs of TensorFlow's ops, as `tools/record_signatures.py` found them."""

import json
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from graphdiff.graph import DType, as_dtype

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


class Signature(NamedTuple):
    """What one of TensorFlow's ops takes and gives."""

    inputs: list[str]
    """Each is a dtype, an attr that holds one, `N*T` for several of one dtype, or an attr that lists dtypes."""
    outputs: list[str]
    kinds: dict[str, str]
    """Of each attr, such as `int` or `list(type)`."""
    defaults: dict[str, Any]
    allowed: dict[str, list[int]]
    """The numbers of the dtypes that an attr may hold, if it may not hold all."""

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
                wanted = attrs.setdefault(name, dtype) if name in self.kinds else name
                if wanted != dtype:
                    raise ValueError(f"TensorFlow's op takes {getattr(wanted, 'name', wanted)} in place of {dtype!r}")
        return attrs

    def output_dtypes(self, attrs: dict[str, Any]) -> list[DType]:
        found: list[DType] = []
        for argument in self.outputs:
            count, _, name = argument.rpartition("*")
            value: Any = attrs[name] if name in self.kinds else as_dtype(name)
            found += value if self._is_list(name) else [value] * attrs.get(count, 1)
        return found

    def _is_list(self, argument: str) -> bool:
        return "*" in argument or self.kinds.get(argument) == "list(type)"


@cache
def signatures() -> dict[str, Signature]:
    """By op type."""
    table = json.loads(Path(__file__).with_name("signatures.json").read_text("utf-8"))
    return {op_type: _signature(*parts) for op_type, parts in table.items()}


def _signature(inputs: list[str], outputs: list[str], attrs: dict[str, Any], allowed: dict[str, Any]) -> Signature:
    """In the file, each attr has its kind, and then its default if it has one."""
    kinds = {name: kind for name, (kind, *_) in attrs.items()}
    defaults = {name: _default(*entry) for name, entry in attrs.items() if len(entry) == 2}
    return Signature(inputs, outputs, kinds, defaults, allowed)


def _default(kind: str, value: Any) -> Any:
    if kind == "type":
        return as_dtype(value)
    return tuple(value) if kind.startswith("list") else value
