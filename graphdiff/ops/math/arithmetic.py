"""Sums, products, quotients, signs and extremes of elements.

In the gradient formulas `g` is the incoming gradient, `x` and `y` are the inputs, and the last argument is the output.
"""

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any

from codegen import ir
from graphdiff.graph import (
    IndexedSlices,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_matching,
    convert_to_tensor,
    dtypes,
    is_tensor,
    merge_dims,
    register_op,
)
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.elementwise import binary_function, binary_op, define_elementwise, register_partials, unary_op
from graphdiff.ops.math.casts import cast, conj, conjugated, real_dtype
from graphdiff.ops.math.logic import where_v2

define_elementwise("AddV2", "iufcO", operator.add, "x + y, which joins strings.", input_names=("x", "y"))
add = binary_function("AddV2", "x + y.", "Add")
register_partials("AddV2", lambda g, *_: g, lambda g, *_: g)

subtract = binary_op("Sub", "iufc", operator.sub, "x - y.")
register_partials("Sub", lambda g, *_: g, lambda g, *_: -g)

multiply = binary_op("Mul", "iufc", operator.mul, "x * y.")
register_partials("Mul", lambda g, x, y, _: g * conj(y), lambda g, x, y, _: g * conj(x))

realdiv = binary_op("RealDiv", "fc", operator.truediv, "x / y, for floating or complex numbers.")
register_partials("RealDiv", lambda g, x, y, _: g / conj(y), lambda g, x, y, z: -(g / conj(y)) * conj(z))

negative = unary_op("Neg", "iufc", operator.neg, "-x.")
register_partials("Neg", lambda g, *_: -g)

square = unary_op("Square", "iufc", lambda x: x * x, "x * x.")
register_partials("Square", lambda g, x, _: g * (2 * conj(x)))


def _squared_difference(x: ir.Value, y: ir.Value) -> ir.Value:
    difference = x - y
    return conjugated(difference) * difference


def _squared_difference_partial(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    return (g + conj(g)) * (x - y)


squared_difference = binary_op("SquaredDifference", "iufc", _squared_difference, "conj(x - y) * (x - y).")
register_partials(
    "SquaredDifference",
    lambda g, x, y, _: _squared_difference_partial(g, x, y),
    lambda g, x, y, _: -_squared_difference_partial(g, x, y),
)

maximum = binary_op("Maximum", "iuf", ir.maximum, "The larger of x and y, or NaN. On a tie, x gets the gradient.")
register_partials("Maximum", lambda g, x, y, _: where_v2(x >= y, g, 0), lambda g, x, y, _: where_v2(x >= y, 0, g))

minimum = binary_op("Minimum", "iuf", ir.minimum, "The smaller of x and y, or NaN. On a tie, x gets the gradient.")
register_partials("Minimum", lambda g, x, y, _: where_v2(x <= y, g, 0), lambda g, x, y, _: where_v2(x <= y, 0, g))

multiply_no_nan = binary_op(
    "MulNoNan", "fc", lambda x, y: ir.select(ir.equal(y, 0), 0, x * y), "x * y, but 0 where y is 0, whatever x is."
)
register_partials(
    "MulNoNan", lambda g, x, y, _: multiply_no_nan(g, conj(y)), lambda g, x, y, _: multiply_no_nan(conj(x), g)
)

_div_no_nan = binary_op(
    "DivNoNan", "fc", lambda x, y: ir.select(ir.equal(y, 0), 0, x / y), "x / y, but 0 where y is 0."
)
register_partials(
    "DivNoNan", lambda g, x, y, _: div_no_nan(g, conj(y)), lambda g, x, y, z: -div_no_nan(g, conj(y)) * conj(z)
)


def _sign(x: ir.Value) -> ir.Value:
    if x.dtype.kind == "u":
        return ir.minimum(x, 1)
    return ir.select(x > 0, 1, ir.select(x < 0, -1, abs(x)))


define_elementwise("Sign", "iuf", _sign, "-1, 0 or 1, or NaN.")
register_partials("Sign", lambda g, x, _: zeros_like(x))

define_elementwise("Abs", "iuf", abs, "|x|.")
register_partials("Abs", lambda g, x, _: g * sign(x))

define_elementwise("ComplexAbs", "c", abs, "|x|.", result_dtype=real_dtype)
register_partials("ComplexAbs", lambda g, x, y: cast(div_no_nan(g, y), x.dtype) * x)


def absolute(x: Any, name: str | None = None) -> Tensor:
    """|x|, which is real for a complex x."""
    x = convert_to_tensor(x)
    return apply_op("ComplexAbs" if x.dtype.is_complex else "Abs", [x], name or "Abs")


def sign(x: Any, name: str | None = None) -> Tensor:
    """x / |x|, and 0 at 0."""
    x = convert_to_tensor(x)
    return div_no_nan(x, cast(absolute(x), x.dtype), name) if x.dtype.is_complex else apply_op("Sign", [x], name)


def _inexact_operands(x: Any, y: Any) -> tuple[Tensor, Tensor]:
    x, y = convert_matching(x, y)
    if x.dtype.is_integer and x.dtype is y.dtype:
        dtype = dtypes.float32 if x.dtype.size <= 2 else dtypes.float64
        return cast(x, dtype), cast(y, dtype)
    return x, y


def truediv(x: Any, y: Any, name: str | None = None) -> Tensor:
    """x / y. Integers of up to 16 bits give float32, and wider ones float64."""
    return realdiv(*_inexact_operands(x, y), name or "truediv")


def div_no_nan(x: Any, y: Any, name: str | None = None) -> Tensor:
    """Like `truediv`, but 0 where y is 0."""
    return _div_no_nan(*_inexact_operands(x, y), name or "div_no_nan")


def reciprocal_no_nan(x: Any, name: str | None = None) -> Tensor:
    """1 / x, but 0 where x is 0."""
    return div_no_nan(1, convert_to_tensor(x), name or "reciprocal_no_nan")


def scalar_mul(scalar: Any, x: Any, name: str | None = None) -> Any:
    """A scalar times a tensor or an `IndexedSlices`, which stays one."""
    if isinstance(x, IndexedSlices):
        return IndexedSlices(scalar_mul(scalar, x.values, name), x.indices, x.dense_shape)
    x, scalar = convert_matching(x, scalar)
    if scalar.spec.rank != 0:
        raise ValueError(f"scalar_mul needs a scalar, not shape {scalar.shape}")
    return multiply(scalar, x, name)


def polyval(coeffs: Sequence[Any], x: Any, name: str | None = None) -> Tensor:
    """The polynomial with these coefficients, highest power first, at x."""
    if not isinstance(coeffs, list | tuple):
        raise ValueError(f"coeffs must be a list, not {type(coeffs).__name__}")
    x, *terms = convert_matching(x, *coeffs)
    if len(terms) < 2:
        terms = [zeros_like(x), *terms]
    return identity(functools.reduce(lambda total, term: total * x + term, terms), name or "polyval")


@register_op("AddN")
class AddN(Op):
    """The sum of tensors of one shape, from left to right."""

    def infer(self, *terms: TensorSpec) -> TensorSpec:
        self.require_same_dtype(*terms)
        self.require_kind(terms[0], "iufc")
        return TensorSpec(terms[0].dtype, functools.reduce(merge_dims, (term.shape for term in terms)))

    def lower(self, *terms: ir.Value) -> ir.Value:
        return functools.reduce(operator.add, terms)


def add_n(inputs: Iterable[Any], name: str | None = None) -> Tensor:
    """The sum of a list of tensors that have one shape."""
    listed = list(inputs) if isinstance(inputs, Iterable) and not is_tensor(inputs) else []
    if not listed:
        raise ValueError(f"add_n needs a list of at least one tensor, not {inputs!r}")
    terms = convert_matching(*listed)
    if len(terms) == 1:
        return identity(terms[0], name) if name else terms[0]
    return apply_op("AddN", terms, name, N=len(terms))


@RegisterGradient("AddN")
def _AddNGrad(op: Operation, grad: Tensor | IndexedSlices) -> list[Tensor | IndexedSlices]:
    return [grad] * len(op.inputs)
