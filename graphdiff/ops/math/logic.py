"""Comparisons, logic, tests for special values, and choosing between two tensors."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    HostOp,
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    broadcast_dims,
    convert_matching,
    convert_to_tensor,
    dtypes,
    graph_of,
    merge_dims,
    register_op,
)
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.elementwise import BinaryFunction, UnaryFunction, binary_op, register_partials, unary_op


def _relation(op_type: str, kinds: str, lower: Callable[..., ir.Value], doc: str) -> BinaryFunction:
    NotDifferentiable(op_type)
    return binary_op(op_type, kinds, lower, doc, result_dtype=lambda _: dtypes.bool)


def _predicate(op_type: str, kinds: str, lower: Callable[..., ir.Value], doc: str) -> UnaryFunction:
    NotDifferentiable(op_type)
    return unary_op(op_type, kinds, lower, doc, result_dtype=lambda _: dtypes.bool)


def _on_bits(op_type: str, lower: Callable[..., ir.Value], doc: str) -> BinaryFunction:
    NotDifferentiable(op_type)
    return binary_op(op_type, "iu", lower, doc)


less = _relation("Less", "iuf", operator.lt, "Whether x < y, for each element.")
less_equal = _relation("LessEqual", "iuf", operator.le, "Whether x <= y, for each element.")
greater = _relation("Greater", "iuf", operator.gt, "Whether x > y, for each element.")
greater_equal = _relation("GreaterEqual", "iuf", operator.ge, "Whether x >= y, for each element.")
equal = _relation("Equal", "biufcO", ir.equal, "Whether x equals y, for each element.")
not_equal = _relation("NotEqual", "biufcO", ir.not_equal, "Whether x differs from y, for each element.")
logical_and = _relation("LogicalAnd", "b", operator.and_, "Whether both x and y hold.")
logical_or = _relation("LogicalOr", "b", operator.or_, "Whether x or y holds.")
logical_xor = _relation("LogicalXor", "b", operator.xor, "Whether exactly one of x and y holds.")
logical_not = _predicate("LogicalNot", "b", operator.invert, "Whether x does not hold.")
bitwise_and = _on_bits("BitwiseAnd", operator.and_, "The bits that are set in both x and y.")
bitwise_or = _on_bits("BitwiseOr", operator.or_, "The bits that are set in x or y.")
bitwise_xor = _on_bits("BitwiseXor", operator.xor, "The bits that are set in exactly one of x and y.")
invert = unary_op("Invert", "iu", operator.invert, "The bits that are not set in x.")
NotDifferentiable("Invert")
is_nan = _predicate("IsNan", "f", lambda x: ir.not_equal(x, x), "Whether x is NaN.")
is_inf = _predicate("IsInf", "f", lambda x: ir.equal(abs(x), np.inf), "Whether x is infinite.")
is_finite = _predicate("IsFinite", "f", lambda x: abs(x) < np.inf, "Whether x is neither infinite nor NaN.")


@register_op("SelectV2")
class SelectV2(Op):
    """`x` where the condition holds and `y` elsewhere. All three broadcast."""

    input_names = ("condition", "x", "y")

    def infer(self, condition: TensorSpec, x: TensorSpec, y: TensorSpec) -> TensorSpec:
        self.require_kind(condition, "b")
        self.require_same_dtype(x, y)
        return TensorSpec(x.dtype, broadcast_dims(condition.shape, broadcast_dims(x.shape, y.shape)))

    def lower(self, condition: ir.Value, x: ir.Value, y: ir.Value) -> ir.Value:
        return ir.select(condition, x, y)


@register_op("Select")
class Select(SelectV2):
    """`x` or `y`, which have one shape. The condition has it too, or is a scalar, or is a vector that picks rows."""

    def infer(self, condition: TensorSpec, x: TensorSpec, y: TensorSpec) -> TensorSpec:
        self.require_kind(condition, "b")
        self.require_same_dtype(x, y)
        try:
            shape: Any = merge_dims(x.shape, y.shape)
            if condition.rank == 1 and shape != ():
                shape = None if shape is None else merge_dims(shape[:1], condition.shape) + shape[1:]
            elif condition.rank:
                shape = merge_dims(shape, condition.shape)
        except ValueError as error:
            raise ValueError(f"{error}\ntf.where does not broadcast; tf.where_v2 does.") from None
        return TensorSpec(x.dtype, shape)

    def lower(self, condition: ir.Value, x: ir.Value, y: ir.Value) -> ir.Value:
        return ir.select(ir.reshape(condition, condition.shape + (1,) * (x.rank - condition.rank)), x, y)


@register_op("Where")
class Where(HostOp):
    """The coordinates of the elements that are not zero, one row each."""

    def infer(self, condition: TensorSpec) -> TensorSpec:
        self.require_kind(condition, "biufc")
        return TensorSpec(dtypes.int64, (None, condition.rank))

    def compute(self, condition: np.ndarray) -> np.ndarray:
        return np.argwhere(condition)


def _choose(op_type: str, condition: Any, x: Any, y: Any, name: str | None) -> Tensor:
    if x is None and y is None:
        return apply_op("Where", [condition], name)
    if x is None or y is None:
        raise ValueError("where takes both x and y, or neither")
    with graph_of([condition, x, y]).as_default():
        return apply_op(op_type, [convert_to_tensor(condition), *convert_matching(x, y)], name)


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """`x` where `condition` holds and `y` elsewhere, or without them the coordinates at which it holds.

    Nothing broadcasts, but a scalar condition picks a whole tensor and a vector picks rows.
    """
    return _choose("Select", condition, x, y, name)


def where_v2(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Like `where`, but the three arguments broadcast."""
    return _choose("SelectV2", condition, x, y, name)


@RegisterGradient("Select")
def _SelectGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    condition, x, y = op.inputs
    nothing = zeros_like(grad)
    return [
        None,
        where(condition, grad, nothing) if needs_gradient(x) else None,
        where(condition, nothing, grad) if needs_gradient(y) else None,
    ]


register_partials("SelectV2", None, lambda g, c, *_: where_v2(c, g, 0), lambda g, c, *_: where_v2(c, 0, g))
NotDifferentiable("Where")
