"""Moments, and normalisation by given statistics and by neighbouring channels."""

import operator
from typing import Any

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_to_tensor,
    dtypes,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.shapes import ensure_shape, reshape, shape_of
from graphdiff.ops.math.arithmetic import square, squared_difference
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.powers import rsqrt
from graphdiff.ops.math.reductions import reduce_mean
from graphdiff.ops.nn.windows import sweep, unfold


def widened(x: Tensor) -> Tensor:
    """float16 as float32, for a formula whose steps would otherwise each be rounded."""
    return cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x


def moments(
    x: Any,
    axes: Any,
    shift: Any = None,
    name: str | None = None,
    keep_dims: bool | None = None,
    keepdims: bool | None = None,
) -> tuple[Tensor, Tensor]:
    """The mean and the variance over `axes`. The variance is taken about the mean, so `shift` changes nothing."""
    keepdims = renamed("keepdims", keepdims, "keep_dims", keep_dims)
    with name_scope(name, "moments", [x]):
        x = convert_to_tensor(x)
        wide = widened(x)
        # The gradient reaches the centre: it adds zero at first order, but not at second.
        centre = reduce_mean(wide, axes, keepdims=True, name="mean")
        variance = reduce_mean(squared_difference(wide, centre), axes, keepdims, "variance")
        mean = centre
        if not keepdims:
            # TensorFlow's names, since those of moving averages in a checkpoint come from them.
            mean, variance = reshape(centre, shape_of(variance), "Squeeze"), identity(variance, "Squeeze")
        return cast(mean, x.dtype), cast(variance, x.dtype)


def batch_normalization(
    x: Any, mean: Any, variance: Any, offset: Any, scale: Any, variance_epsilon: Any, name: str | None = None
) -> Tensor:
    """`(x - mean) / sqrt(variance + variance_epsilon) * scale + offset`. `offset` and `scale` may be `None`."""
    with name_scope(name, "batchnorm", [x, mean, variance]) as scope:
        x = convert_to_tensor(x)
        wide = widened(x)

        def matched(value: Any) -> Tensor:
            return cast(convert_to_tensor(value, preferred_dtype=wide.dtype), wide.dtype)

        factor = rsqrt(matched(variance) + matched(variance_epsilon))
        result = (wide - matched(mean)) * (factor if scale is None else factor * matched(scale))
        return identity(cast(result if offset is None else result + matched(offset), x.dtype), scope)


@register_op("L2Loss")
class L2Loss(Op):
    """Half the sum of the squares."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_floating(x)
        return TensorSpec(x.dtype, ())

    def lower(self, x: ir.Value) -> ir.Value:
        return 0.5 * ir.reduce("add", x * x)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    return apply_op("L2Loss", [t], name)


@RegisterGradient("L2Loss")
def _L2LossGrad(op: Operation, grad: Tensor) -> Tensor:
    return op.inputs[0] * grad


@register_op("NeighbourSum")
class NeighbourSum(Op):
    """The sum of the channels within `depth_radius` of each, for a batch of images. It is its own transpose."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_floating(x)
        if self.depth_radius < 0:
            raise ValueError(f"depth_radius must not be negative, but is {self.depth_radius}")
        return TensorSpec(x.dtype, self.require_rank(x, 4))

    def lower(self, x: ir.Value) -> ir.Value:
        along = sweep(x.shape[3], 2 * min(self.depth_radius, x.shape[3]) + 1, 1, 1, "SAME")
        return ir.reduce("add", unfold(x, [along], 3), [4])


@register_op("LRN")
class LocalResponseNormalization(NeighbourSum):
    """The input over `(bias + alpha * s) ** beta`, where `s` sums the squares of neighbouring channels."""

    def lower(self, x: ir.Value) -> ir.Value:
        return x * ir.power(self.bias + self.alpha * super().lower(x * x), -self.beta)


def local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5, name: str | None = None
) -> Tensor:
    """NHWC images over `(bias + alpha * s) ** beta`, where `s` sums the squares of channels within `depth_radius`."""
    numbers = {"bias": float(bias), "alpha": float(alpha), "beta": float(beta)}
    return apply_op("LRN", [input], name, depth_radius=operator.index(depth_radius), **numbers)


@RegisterGradient("NeighbourSum")
def _neighbour_sum(op: Operation, x: Tensor) -> Tensor:
    return apply_op("NeighbourSum", [x], depth_radius=op.attrs["depth_radius"])


@RegisterGradient("LRN")
def _LRNGrad(op: Operation, grad: Tensor) -> Tensor:
    x = widened(ensure_shape(op.inputs[0], op.outputs[0].shape))
    bias, alpha, beta = (op.attrs[key] for key in ("bias", "alpha", "beta"))
    base = bias + alpha * _neighbour_sum(op, square(x))
    direct = widened(grad) * base**-beta
    return cast(direct - 2 * alpha * beta * x * _neighbour_sum(op, direct * x / base), grad.dtype)
