"""Rounding, and the quotients and remainders that round."""

from collections.abc import Callable
from typing import Any

from codegen import ir
from graphdiff.graph import NotDifferentiable, Tensor, convert_matching, convert_to_tensor, register_op
from graphdiff.ops.elementwise import BinaryFunction, Elementwise, binary_function, register_partials, unary_op
from graphdiff.ops.math.arithmetic import realdiv

floor = unary_op("Floor", "f", ir.floor, "The largest integer that is not above x.")
ceil = unary_op("Ceil", "f", lambda x: -ir.floor(-x), "The smallest integer that is not below x.")
rint = unary_op("Rint", "f", ir.rint, "The nearest integer to x. A half goes to the even one.")
_round = unary_op("Round", "f", ir.rint, "The nearest integer to x. A half goes to the even one.")


def round_half_even(x: Any, name: str | None = None) -> Tensor:
    """The nearest integer to x. A half goes to the even one."""
    x = convert_to_tensor(x)
    return x if x.dtype.is_integer else _round(x, name)


class Division(Elementwise):
    """A quotient or a remainder. An integer divisor of zero fails the run."""

    input_names = ("x", "y")
    kinds = "iuf"

    def lower(self, x: ir.Value, y: ir.Value) -> ir.Value:
        if y.dtype.kind != "f" and x.size:
            self.check(ir.not_equal(y, 0), "integer division by zero")
        return self.formula(x, y)


def _division(op_type: str, formula: Callable[[ir.Value, ir.Value], ir.Value], doc: str) -> BinaryFunction:
    register_op(op_type, formula=formula, __doc__=doc)(Division)
    return binary_function(op_type, doc)


def _rounded_up(remainder: ir.Value, y: ir.Value) -> ir.Value:
    """Whether the truncated quotient is above the exact one."""
    return ir.not_equal(remainder, 0) & ((remainder < 0) ^ (y < 0))


def _floor_quotient(x: ir.Value, y: ir.Value) -> ir.Value:
    if x.dtype.kind == "f":
        return ir.floor(x / y)
    return x / y - ir.cast(_rounded_up(ir.remainder(x, y), y), x.dtype)


def _floor_remainder(x: ir.Value, y: ir.Value) -> ir.Value:
    remainder = ir.remainder(x, y)
    return ir.select(_rounded_up(remainder, y), remainder + y, remainder)


def _truncated_quotient(x: ir.Value, y: ir.Value) -> ir.Value:
    quotient = x / y
    return ir.select(quotient < 0, -ir.floor(-quotient), ir.floor(quotient)) if x.dtype.kind == "f" else quotient


floordiv = _division("FloorDiv", _floor_quotient, "x / y, rounded down.")
floormod = _division("FloorMod", _floor_remainder, "The remainder of x / y that has the sign of y.")
truncatediv = _division("TruncateDiv", _truncated_quotient, "x / y, rounded toward zero.")
truncatemod = _division("TruncateMod", ir.remainder, "The remainder of x / y that has the sign of x.")


def div(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x / y as in Python 2: rounded down for integers."""
    x, y = convert_matching(x, y)
    return (floordiv if x.dtype.is_integer else realdiv)(x, y, name or "div")


register_partials("FloorMod", lambda g, *_: g, lambda g, x, y, _: -g * floordiv(x, y))
register_partials("TruncateMod", lambda g, *_: g, lambda g, x, y, _: -g * truncatediv(x, y))
for _step_function in ("Floor", "Ceil", "Rint", "Round", "FloorDiv", "TruncateDiv"):
    NotDifferentiable(_step_function)
