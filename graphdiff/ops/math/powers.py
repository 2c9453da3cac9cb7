"""Powers, roots, exponentials and logarithms."""

from codegen import ir
from graphdiff.graph import Tensor, apply_op, register_op
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.elementwise import (
    Elementwise,
    UnaryFunction,
    binary_function,
    binary_op,
    define_elementwise,
    gradient_op,
    register_partials,
    unary_op,
)
from graphdiff.ops.math.casts import conj, conjugated
from graphdiff.ops.math.logic import equal, not_equal, where_v2


def _expm1(x: ir.Value) -> ir.Value:
    if x.dtype.kind == "f":
        return ir.expm1(x)
    a, b = ir.real(x), ir.imag(x)
    half_sine = ir.sin(0.5 * b)
    return ir.make_complex(ir.expm1(a) * ir.cos(b) - 2 * half_sine * half_sine, ir.exp(a) * ir.sin(b))


def log_of_one_plus(x: ir.Value) -> ir.Value:
    """For lowerings: log(1 + x), accurate near 0, for real or complex x."""
    if x.dtype.kind == "f":
        return ir.log1p(x)
    a, b = ir.real(x), ir.imag(x)
    magnitude = ir.select(abs(x) < 0.5, 0.5 * ir.log1p(a * (2 + a) + b * b), ir.log(abs(1 + x)))
    return ir.make_complex(magnitude, ir.atan2(b, 1 + a))


exp = unary_op("Exp", "fc", ir.exp, "e to the power x.")
register_partials("Exp", lambda g, x, y: g * conj(y))

expm1 = unary_op("Expm1", "fc", _expm1, "exp(x) - 1, accurate near 0.")
register_partials("Expm1", lambda g, x, _: g * conj(exp(x)))

log = unary_op("Log", "fc", ir.log, "The natural logarithm of x.")
register_partials("Log", lambda g, x, _: g * reciprocal(conj(x)))

log1p = unary_op("Log1p", "fc", log_of_one_plus, "log(1 + x), accurate near 0.")
register_partials("Log1p", lambda g, x, _: g * reciprocal(1 + conj(x)))

# The ops that these three gradients build take the output `y`, and conjugate it themselves.
reciprocal: UnaryFunction = unary_op("Reciprocal", "fc", lambda x: 1 / x, "1 / x.")
reciprocal_grad = gradient_op("Reciprocal", "fc", lambda y, dy: dy * conjugated(-(y * y)))
register_partials("Reciprocal", lambda g, x, y: reciprocal_grad(y, g))
register_partials(
    "ReciprocalGrad", lambda g, y, dy, _: conj(g) * dy * (-2 * conj(y)), lambda g, y, *_: reciprocal_grad(conj(y), g)
)

sqrt = unary_op("Sqrt", "fc", ir.sqrt, "The square root of x.")
sqrt_grad = gradient_op("Sqrt", "fc", lambda y, dy: 0.5 * dy / conjugated(y))
register_partials("Sqrt", lambda g, x, y: sqrt_grad(y, g))
register_partials("SqrtGrad", lambda g, y, dy, z: -conj(g / y) * z, lambda g, y, *_: sqrt_grad(conj(y), g))

rsqrt = unary_op("Rsqrt", "fc", lambda x: 1 / ir.sqrt(x), "1 / sqrt(x).")
rsqrt_grad = gradient_op("Rsqrt", "fc", lambda y, dy: dy * conjugated(-0.5 * y * (y * y)))
register_partials("Rsqrt", lambda g, x, y: rsqrt_grad(y, g))
register_partials(
    "RsqrtGrad", lambda g, y, dy, _: conj(g) * dy * (-1.5 * conj(y * y)), lambda g, y, *_: rsqrt_grad(conj(y), g)
)


@register_op("Pow")
class Pow(Elementwise):
    """x to the power y. A negative integer exponent of an integer fails the run."""

    input_names = ("x", "y")
    kinds = "iufc"

    def lower(self, x: ir.Value, y: ir.Value) -> ir.Value:
        if x.dtype.kind in "fc":
            return ir.power(x, y)
        self.check(y >= 0, "an integer cannot be raised to a negative power")
        result: ir.Value = ir.constant(1, x.dtype)
        for bit in range(8 * x.dtype.itemsize - (x.dtype.kind == "i")):
            result = ir.select(ir.equal(ir.shift_right(y, bit) & 1, 1), result * x, result)
            x = x * x
        return result


power = binary_function("Pow", "x to the power y.")


def _base_partial(g: Tensor, x: Tensor, y: Tensor, _: Tensor) -> Tensor:
    fixed = None if needs_gradient(y) else y.spec.value
    return g * conj(y * power(x, y - 1) if fixed is None or fixed.all() else apply_op("ScaledPow", [y, x, y - 1]))


def _exponent_partial(g: Tensor, x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    has_logarithm = not_equal(x, 0) if x.dtype.is_complex else x > 0
    return g * conj(z * log(where_v2(has_logarithm, x, 1)))


register_partials("Pow", _base_partial, _exponent_partial)

# Without it, the high derivatives of a polynomial would be 0 * inf at x = 0.
define_elementwise(
    "ScaledPow",
    "fc",
    lambda scale, x, y: scale * ir.power(x, ir.select(ir.equal(scale, 0), 0, y)),
    "`scale * x ** y`, but 0 where `scale` is 0.",
    input_names=("scale", "x", "y"),
)
register_partials(
    "ScaledPow",
    lambda g, scale, x, y, _: g * conj(power(x, y)),
    lambda g, scale, x, y, _: g * conj(apply_op("ScaledPow", [scale * y, x, y - 1])),
    lambda g, scale, x, y, z: _exponent_partial(g, x, y, z),
)


def _unless_zero(x: ir.Value, result: ir.Value) -> ir.Value:
    return ir.select(ir.equal(x, 0), 0, result)


xdivy = binary_op("Xdivy", "fc", lambda x, y: _unless_zero(x, x / y), "x / y, but 0 where x is 0.")
register_partials(
    "Xdivy",
    lambda g, x, y, _: g * conj(xdivy(where_v2(equal(x, 0) & equal(y, 0), x, 1), y)),
    lambda g, x, y, z: -g * conj(xdivy(z, y)),
)

xlogy = binary_op("Xlogy", "fc", lambda x, y: _unless_zero(x, x * ir.log(y)), "x * log(y), but 0 where x is 0.")
register_partials("Xlogy", lambda g, x, y, _: g * conj(log(y)), lambda g, x, y, _: g * conj(xdivy(x, y)))

xlog1py = binary_op(
    "Xlog1py", "fc", lambda x, y: _unless_zero(x, x * log_of_one_plus(y)), "x * log(1 + y), but 0 where x is 0."
)
register_partials("Xlog1py", lambda g, x, y, _: g * conj(log1p(y)), lambda g, x, y, _: g * conj(xdivy(x, 1 + y)))
