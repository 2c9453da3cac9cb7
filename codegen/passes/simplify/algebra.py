"""Elementwise identities. Each is exact, also for infinity, NaN and signed zero, unless it says otherwise.

So `x * 0` and `x - x` stay for floats. An operation that is dropped no longer flushes a denormal operand to zero.
"""

import math

import numpy as np

from codegen import ir
from codegen.passes.simplify.engine import rewrite
from codegen.passes.simplify.matching import uniform_number

MULTIPLIED_POWERS = range(-4, 9)
"""Exponents for which repeated multiplication stays within 4 ulp."""


def _both_orders(call: ir.Elementwise) -> tuple[tuple[ir.Value, ir.Value], ...]:
    left, right = call.operands
    return (left, right), (right, left)


@rewrite("mul")
def multiply_by_unit(product: ir.Elementwise) -> ir.Value | None:
    """Complex numbers are left alone: a factor's zero part turns an infinity into NaN."""
    if product.dtype.kind == "c":
        return None
    for x, factor in _both_orders(product):
        number = uniform_number(factor)
        if number in (1, -1):
            return x if number == 1 else -x
        if number == 0 and product.dtype.kind != "f":
            return factor
    return None


@rewrite("div")
def divide_by_power_of_two(quotient: ir.Elementwise) -> ir.Value | None:
    """Its reciprocal is exact."""
    x, divisor = quotient.operands
    number = uniform_number(divisor)
    if number is None or quotient.dtype.kind == "c":
        return None
    if quotient.dtype.kind != "f":
        return x if number == 1 else None
    mantissa, exponent = math.frexp(number)
    return x * (1 / number) if abs(mantissa) == 0.5 and abs(exponent) < -np.finfo(x.dtype).minexp else None


@rewrite("add", "sub")
def drop_zero_term(call: ir.Elementwise) -> ir.Value | None:
    """Adding +0 turns -0 into +0, so that is dropped only where the other term has no -0 to lose."""
    if call.dtype.kind == "c":
        return None
    for x, term in _both_orders(call) if call.function == "add" else _both_orders(call)[:1]:
        if (number := uniform_number(term)) == 0:
            adds_minus_zero = (math.copysign(1, number) < 0) == (call.function == "add")
            if call.dtype.kind != "f" or adds_minus_zero or _has_no_minus_zero(x):
                return x
    return None


def _has_no_minus_zero(x: ir.Value) -> bool:
    """The sign of a zero sum is not defined, so sums count too."""
    while isinstance(x, (ir.Broadcast, ir.Reshape, ir.Transpose)):
        x = x.operand
    if ir.is_call(x, "mul"):
        return x.operands[0] is x.operands[1]
    is_sum = isinstance(x, ir.Contract) or (isinstance(x, ir.Reduce) and x.combiner == "add")
    return is_sum or ir.is_call(x, "abs", "exp", "sigmoid")


@rewrite("neg", "not")
def cancel_inversions(call: ir.Elementwise) -> ir.Value | None:
    return call.operand.operand if ir.is_call(call.operand, call.function) else None


@rewrite("add", "sub")
def absorb_negated_term(call: ir.Elementwise) -> ir.Value | None:
    left, right = call.operands
    if ir.is_call(right, "neg"):
        return left - right.operand if call.function == "add" else left + right.operand
    return right - left.operand if call.function == "add" and ir.is_call(left, "neg") else None


@rewrite("mul", "div")
def negate_last(call: ir.Elementwise) -> ir.Value | None:
    """A negation goes into a constant factor, or else outward, where a sum or another negation may absorb it."""
    if call.dtype.kind != "f":
        return None
    left, right = call.operands
    if ir.is_call(left, "neg"):
        left = left.operand
    elif ir.is_call(right, "neg"):
        right = right.operand
    else:
        return None
    if uniform_number(left) is not None:
        return call.with_operands([-left, right])
    if uniform_number(right) is not None:
        return call.with_operands([left, -right])
    return -call.with_operands([left, right])


@rewrite("abs", "cos")
def drop_sign_of_even_function(call: ir.Elementwise) -> ir.Value | None:
    x = call.operand
    return call.with_operands(x.operands) if x.dtype.kind == "f" and ir.is_call(x, "neg", "abs") else None


@rewrite("pow")
def power_by_multiplying(power: ir.Elementwise) -> ir.Value | None:
    """Each multiplication rounds, so beyond the square the result may move by a few ulp."""
    x, exponent = power.operands
    number = uniform_number(exponent)
    if power.dtype.kind != "f" or power.dtype == np.float16 or number is None:
        return None
    if number == 0.5:
        return ir.select(ir.equal(x, -np.inf), np.inf, abs(ir.sqrt(x)))
    if number not in MULTIPLIED_POWERS:
        return None
    if number == 0:
        return ir.full(x.shape, 1, x.dtype)
    result = base = x if number > 0 else 1 / x
    for bit in f"{abs(int(number)):b}"[1:]:
        result = result * result * base if bit == "1" else result * result
    return result


@rewrite("select")
def decide_select(call: ir.Elementwise) -> ir.Value | None:
    condition, if_true, if_false = call.operands
    if (holds := uniform_number(condition)) is not None:
        return if_true if holds else if_false
    if if_true is if_false:
        return if_true
    return ir.select(condition.operand, if_false, if_true) if ir.is_call(condition, "not") else None


@rewrite("and", "or", "max", "min")
def combine_with_itself(call: ir.Elementwise) -> ir.Value | None:
    return call.operand if call.operand is call.operands[1] else None


@rewrite("and", "or")
def decide_logic(call: ir.Elementwise) -> ir.Value | None:
    """All bits set, or none, either settle the result or change nothing."""
    for x, mask in _both_orders(call):
        number = uniform_number(mask)
        if number is not None and number in (0, ~call.dtype.type(0)):
            return x if bool(number) == (call.function == "and") else mask
    return None


@rewrite("cast")
def merge_casts(outer: ir.Elementwise) -> ir.Value | None:
    """A cast to a wider type of the same kind loses nothing."""
    inner = outer.operand
    if not ir.is_call(inner, "cast"):
        return None
    source = inner.operand.dtype
    widens = source.kind == "b" or (source.kind == inner.dtype.kind and source.itemsize < inner.dtype.itemsize)
    return ir.cast(inner.operand, outer.dtype) if widens else None


@rewrite("bitcast")
def merge_bitcasts(outer: ir.Elementwise) -> ir.Value | None:
    return ir.bitcast(outer.operand.operand, outer.dtype) if ir.is_call(outer.operand, "bitcast") else None
