"""A complex value is computed as two real ones, and stored with a last axis that holds both."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codegen import ir
from codegen.passes.legalise import complex_math as math
from codegen.passes.legalise.complex_math import Pair
from codegen.passes.legalise.translation import retyped, translate
from codegen.passes.simplify.matching import uniform_number

Form = ir.Value | Pair
MULTIPLIED_POWERS = range(-16, 17)

_FUNCTIONS: dict[str, Callable[..., Form]] = {
    "neg": math.negate,
    "abs": math.absolute,
    "add": math.add,
    "sub": math.subtract,
    "mul": math.multiply,
    "div": math.divide,
    "sqrt": math.sqrt,
    "exp": math.exp,
    "log": math.log,
    "pow": math.power,
    "sin": math.sin,
    "cos": math.cos,
    "tanh": math.tanh,
    "sigmoid": math.sigmoid,
    "eq": math.equal,
    "ne": lambda z, w: ~math.equal(z, w),
    "select": math.choose,
    "real": lambda z: z.real,
    "imag": lambda z: z.imag,
    "complex": Pair,
}


def remove_complex(program: ir.Program) -> ir.Program:
    return translate(program, _enter, _convert, _leave)


def _enter(value: ir.Input) -> tuple[ir.Input, Form]:
    if value.dtype.kind != "c":
        return value, value
    stored = ir.placeholder(np.finfo(value.dtype).dtype, (*value.shape, 2))
    return stored, Pair(*(ir.reshape(ir.slice_axis(stored, -1, slice(at, at + 1)), value.shape) for at in (0, 1)))


def _leave(root: ir.Value, form: Form) -> ir.Value:
    return ir.concat([ir.reshape(part, (*root.shape, 1)) for part in form], -1) if isinstance(form, Pair) else form


def _convert(value: ir.Value, operands: list[Any]) -> Form:
    if value.dtype.kind != "c" and not any(isinstance(x, Pair) for x in operands):
        return value.with_operands(operands)
    match value:
        case ir.Constant(array=array):
            return Pair(ir.constant(array.real.copy()), ir.constant(array.imag.copy()))
        case ir.Elementwise(function="cast"):
            return _cast(operands[0], value.dtype)
        case ir.Elementwise(function="pow") if (exponent := uniform_number(value.operands[1])) in MULTIPLIED_POWERS:
            return math.whole_power(operands[0], int(exponent.real))
        case ir.Elementwise(function=function):
            return _FUNCTIONS[function](*operands)
        case ir.Contract():
            (a, b), (c, d) = operands
            ac, bd, ad, bc = (retyped(value, factors, a.dtype) for factors in ((a, c), (b, d), (a, d), (b, c)))
            return Pair(ac - bd, ad + bc)
        case ir.Reduce(combiner="mul"):
            return _product(value, operands[0])
        case ir.Scan(combiner="mul", axis=axis):
            return _running_product(operands[0], axis)
        case ir.Scatter(combiner="mul"):
            return _scatter_product(*operands)
    # What is left is linear, and treats the two parts alike.
    parts = ([x[part] if isinstance(x, Pair) else x for x in operands] for part in (0, 1))
    return Pair(*(retyped(value, part, np.finfo(value.dtype).dtype) for part in parts))


def _cast(x: Form, dtype: np.dtype) -> Form:
    if not isinstance(x, Pair):
        real = ir.cast(x, np.finfo(dtype).dtype)
        return Pair(real, ir.zeros_like(real))
    if dtype.kind == "c":
        return Pair(*(ir.cast(part, np.finfo(dtype).dtype) for part in x))
    return ~math.is_zero(x) if dtype.kind == "b" else ir.cast(x.real, dtype)


def _sliced(z: Pair, axis: int, start: int, stop: int) -> Pair:
    return Pair(*(ir.slice_axis(part, axis, slice(start, stop)) for part in z))


def _joined(z: Pair, w: Pair, axis: int) -> Pair:
    return Pair(ir.concat([z.real, w.real], axis), ir.concat([z.imag, w.imag], axis))


def _product(total: ir.Reduce, z: Pair) -> Pair:
    """Multiplies one half of each axis by the other, until one element is left."""
    if z.real.size == 0:
        return Pair(ir.full(total.shape, 1, z.real.dtype), ir.full(total.shape, 0, z.real.dtype))
    for axis in total.axes:
        while (extent := z.real.shape[axis]) > 1:
            half = extent // 2
            paired = math.multiply(_sliced(z, axis, 0, half), _sliced(z, axis, half, 2 * half))
            z = _joined(paired, _sliced(z, axis, 2 * half, extent), axis)
    return Pair(*(ir.reshape(part, total.shape) for part in z))


def _running_product(z: Pair, axis: int) -> Pair:
    """Each round doubles the number of factors that an element holds."""
    extent, reach = z.real.shape[axis], 1
    while reach < extent:
        later = math.multiply(_sliced(z, axis, 0, extent - reach), _sliced(z, axis, reach, extent))
        z, reach = _joined(_sliced(z, axis, 0, reach), later, axis), 2 * reach
    return z


def _scatter_product(base: Pair, indices: ir.Value, updates: Pair) -> Pair:
    """In polar form, where magnitudes multiply and angles add."""
    ones, zeros = math.filled(base, 1)
    magnitude = ir.scatter("mul", ones, indices, math.absolute(updates))
    angle = ir.scatter("add", zeros, indices, ir.atan2(updates.imag, updates.real))
    factor = Pair(magnitude * ir.cos(angle), magnitude * ir.sin(angle))
    return math.choose(math.equal(factor, Pair(ones, zeros)), base, math.multiply(base, factor))
