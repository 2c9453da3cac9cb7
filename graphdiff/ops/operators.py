"""Python's operators on tensors and variables."""

from collections.abc import Callable
from typing import Any

from graphdiff.graph import Tensor, TensorLike, convert_matching
from graphdiff.ops.arrays.slicing import getitem
from graphdiff.ops.linalg.matmul import matmul
from graphdiff.ops.math import arithmetic, logic, powers, rounding


def _logical_or_bitwise(logical: Callable[..., Tensor], bitwise: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def function(*operands: Any, name: str | None = None) -> Tensor:
        tensors = convert_matching(*operands)
        return (bitwise if tensors[0].dtype.is_integer else logical)(*tensors, name=name)

    return function


_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.truediv,
    "div": rounding.div,
    "floordiv": rounding.floordiv,
    "mod": rounding.floormod,
    "pow": powers.power,
    "matmul": matmul,
    "and": _logical_or_bitwise(logic.logical_and, logic.bitwise_and),
    "or": _logical_or_bitwise(logic.logical_or, logic.bitwise_or),
    "xor": _logical_or_bitwise(logic.logical_xor, logic.bitwise_xor),
}
_OTHERS: dict[str, Callable[..., Tensor]] = {
    "lt": logic.less,
    "le": logic.less_equal,
    "gt": logic.greater,
    "ge": logic.greater_equal,
    "neg": arithmetic.negative,
    "abs": arithmetic.absolute,
    "invert": _logical_or_bitwise(logic.logical_not, logic.invert),
    "round": rounding.round_half_even,
    "getitem": getitem,
}


def _install_with_reflection(name: str, function: Callable[..., Tensor]) -> None:
    def direct(self: TensorLike, other: Any) -> Tensor:
        return function(self, other, name=name)

    def reflected(self: TensorLike, other: Any) -> Tensor:
        return function(other, self, name=name)

    setattr(TensorLike, f"__{name}__", direct)
    setattr(TensorLike, f"__r{name}__", reflected)


def install_operators() -> None:
    """Give `TensorLike` its operators. `==` stays identity, so that tensors can be keys."""
    for name, function in _ARITHMETIC.items():
        _install_with_reflection(name, function)
    for name, function in _OTHERS.items():
        setattr(TensorLike, f"__{name}__", function)
