"""Activations. Each one's gradient is an op of its own, whose gradient is written with that op again."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Operation,
    RegisterGradient,
    Tensor,
    apply_op,
    control_dependencies,
    convert_to_tensor,
    dtypes,
    is_tensor,
    register_op,
)
from graphdiff.ops.arrays.fills import zeros_like
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.elementwise import (
    Elementwise,
    GradientOp,
    define_elementwise,
    gradient_op,
    register_partials,
    unary_op,
)
from graphdiff.ops.math.arithmetic import absolute, negative, sign
from graphdiff.ops.math.casts import cast, conj
from graphdiff.ops.math.logic import where_v2

# The constants for which SELU keeps a zero mean and a unit variance (Klambauer et al., 2017).
_SELU_SCALE = 1.0507009873554804934193349852946
_SELU_DEPTH = 1.6732632423543772848170429916717 * _SELU_SCALE

tanh = unary_op("Tanh", "fc", ir.tanh, "The hyperbolic tangent of x.")
tanh_grad = gradient_op("Tanh", "fc", lambda y, dy: dy * (1 - y * y))


@RegisterGradient("Tanh")
def _TanhGrad(op: Operation, grad: Tensor) -> Tensor:
    with control_dependencies([grad]):
        return tanh_grad(conj(op.outputs[0]), grad)


register_partials("TanhGrad", lambda g, y, dy, _: g * conj(dy) * (-2 * conj(y)), lambda g, y, *_: tanh_grad(conj(y), g))

sigmoid = unary_op("Sigmoid", "fc", ir.sigmoid, "1 / (1 + exp(-x)).")
sigmoid_grad = gradient_op("Sigmoid", "fc", lambda y, dy: dy * (y * (1 - y)))


@RegisterGradient("Sigmoid")
def _SigmoidGrad(op: Operation, grad: Tensor) -> Tensor:
    with control_dependencies([grad]):
        return sigmoid_grad(conj(op.outputs[0]), grad)


register_partials(
    "SigmoidGrad", lambda g, y, dy, _: g * conj(dy) * (1 - 2 * conj(y)), lambda g, y, *_: sigmoid_grad(conj(y), g)
)


def _activation(
    op_type: str,
    kinds: str,
    lower: Callable[[ir.Value], ir.Value],
    lower_gradient: Callable[[ir.Value, ir.Value], ir.Value],
    curvature: Callable[[Tensor, Tensor], Tensor] | None = None,
    *,
    doc: str,
    reads: str = "features",
) -> Callable[..., Tensor]:
    """Register an activation and its gradient op, which takes the incoming gradient and the tensor named by `reads`.

    `curvature(h, at)` is `h` times the derivative of the slope in that tensor. Without it, the slope only steps.
    """
    define_elementwise(op_type, kinds, lower, doc)
    gradient = gradient_op(op_type, "f", lower_gradient, ("gradients", reads))
    register_partials(op_type, lambda g, x, y: gradient(g, x if reads == "features" else y))
    register_partials(
        f"{op_type}Grad",
        lambda g, dy, at, _: gradient(g, at),
        lambda g, dy, at, z: curvature(g * dy, at) if curvature else zeros_like(z),
    )

    def function(features: Any, name: str | None = None) -> Tensor:
        return apply_op(op_type, [features], name)

    function.__doc__ = doc
    return function


def _masked(dy: ir.Value, passes: ir.Value) -> ir.Value:
    """A product, as in TensorFlow: a gradient that is not finite gives NaN even where it does not pass."""
    return dy * ir.cast(passes, dy.dtype)


def _softsign_gradient(dy: ir.Value, x: ir.Value) -> ir.Value:
    spread = 1 + abs(x)
    return dy / (spread * spread)


relu = _activation("Relu", "iuf", lambda x: ir.maximum(x, 0), lambda dy, x: _masked(dy, x > 0), doc="max(features, 0).")
relu6 = _activation(
    "Relu6",
    "iuf",
    lambda x: ir.minimum(ir.maximum(x, 0), 6),
    lambda dy, x: _masked(dy, (x > 0) & (x < 6)),
    doc="min(max(features, 0), 6).",
)
elu = _activation(
    "Elu",
    "f",
    lambda x: ir.select(x < 0, ir.expm1(x), x),
    lambda dy, y: ir.select(y > 0, dy, dy * (y + 1)),
    lambda h, y: where_v2(y <= 0, h, 0),
    doc="exp(features) - 1 below zero, and features above.",
    reads="outputs",
)
selu = _activation(
    "Selu",
    "f",
    lambda x: ir.select(x < 0, _SELU_DEPTH * ir.expm1(x), _SELU_SCALE * x),
    lambda dy, y: dy * ir.select(y >= 0, _SELU_SCALE, y + _SELU_DEPTH),
    lambda h, y: where_v2(y < 0, h, 0),
    doc="The scaled exponential linear unit, which keeps a zero mean and a unit variance.",
    reads="outputs",
)
softplus = _activation(
    "Softplus",
    "f",
    lambda x: ir.maximum(x, 0) + ir.log1p(ir.exp(-abs(x))),
    lambda dy, x: dy * ir.sigmoid(x),
    lambda h, x: sigmoid_grad(sigmoid(x), h),
    doc="log(1 + exp(features)), finite for every finite input.",
)
softsign = _activation(
    "Softsign",
    "f",
    lambda x: x / (1 + abs(x)),
    _softsign_gradient,
    lambda h, x: h * (-2 * sign(x) / (1 + absolute(x)) ** 3),
    doc="features / (1 + |features|).",
)


@register_op("LeakyRelu")
class LeakyRelu(Elementwise):
    """x above zero, and `alpha * x` elsewhere."""

    kinds = "f"

    def lower(self, x: ir.Value) -> ir.Value:
        return ir.select(x > 0, x, x * self.alpha)


@register_op("LeakyReluGrad")
class LeakyReluGrad(GradientOp):
    """The gradient of LeakyRelu."""

    input_names = ("gradients", "features")
    kinds = "f"

    def lower(self, dy: ir.Value, x: ir.Value) -> ir.Value:
        return ir.select(x > 0, dy, dy * self.alpha)


def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    """`features` above zero, and `alpha * features` elsewhere. Integers become float32."""
    x = convert_to_tensor(features)
    x = cast(x, dtypes.float32) if x.dtype.is_integer else x
    if is_tensor(alpha):
        return where_v2(x > 0, x, x * cast(alpha, x.dtype), name)
    return apply_op("LeakyRelu", [x], name, alpha=float(np.float32(alpha)))


@RegisterGradient("LeakyRelu")
def _LeakyReluGrad(op: Operation, grad: Tensor) -> Tensor:
    return apply_op("LeakyReluGrad", [grad, op.inputs[0]], alpha=op.get_attr("alpha"))


@RegisterGradient("LeakyReluGrad")
def _LeakyReluGradGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    dy, x = op.inputs
    return [
        apply_op("LeakyReluGrad", [grad, x], alpha=op.get_attr("alpha")) if needs_gradient(dy) else None,
        zeros_like(x) if needs_gradient(x) else None,
    ]


def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """log(sigmoid(x)), finite for every finite x."""
    return negative(softplus(negative(x)), name or "LogSigmoid")


def silu(features: Any, beta: Any = 1.0) -> Tensor:
    """features * sigmoid(beta * features), also called swish."""
    x = convert_to_tensor(features)
    return x * sigmoid(x * (cast(beta, x.dtype) if is_tensor(beta) else beta))
