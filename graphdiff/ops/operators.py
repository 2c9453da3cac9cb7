"""Python's operators on tensors and variables."""

from collections.abc import Callable
from typing import Any

from graphdiff.graph import Tensor, TensorLike
from graphdiff.ops import arithmetic, logic, powers, rounding
from graphdiff.ops.matmul import matmul
from graphdiff.ops.slicing import getitem

_ARITHMETIC: dict[str, Callable[..., Tensor]] = {
    "add": arithmetic.add,
    "sub": arithmetic.subtract,
    "mul": arithmetic.multiply,
    "truediv": arithmetic.truediv,
    "floordiv": rounding.floordiv,
    "mod": rounding.floormod,
    "pow": powers.power,
    "matmul": matmul,
    "and": logic.logical_and,
    "or": logic.logical_or,
    "xor": logic.logical_xor,
}
_OTHERS: dict[str, Callable[..., Tensor]] = {
    "lt": logic.less,
    "le": logic.less_equal,
    "gt": logic.greater,
    "ge": logic.greater_equal,
    "neg": arithmetic.negative,
    "abs": arithmetic.absolute,
    "invert": logic.logical_not,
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
