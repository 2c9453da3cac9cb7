"""Moments, and normalisation by batch, by length and by neighbouring channels."""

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
from graphdiff.ops.arithmetic import maximum, square, squared_difference
from graphdiff.ops.casts import cast, imag, real
from graphdiff.ops.identity import identity
from graphdiff.ops.powers import rsqrt
from graphdiff.ops.reductions import reduce_mean, reduce_sum
from graphdiff.ops.shapes import ensure_shape, reshape, shape_of, size
from graphdiff.ops.windows import as_text, checked_format, sweep, unfold

_SMALLEST_FUSED_EPSILON = 1.001e-5
"""TensorFlow raises a smaller epsilon to this, which cuDNN needs, on every device."""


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
        # Unlike TensorFlow, let the gradient reach the centre: it adds zero at first order, but not at second.
        centre = reduce_mean(wide, axes, keepdims=True, name="mean")
        variance = reduce_mean(squared_difference(wide, centre), axes, keepdims, "variance")
        mean = centre if keepdims else reshape(centre, shape_of(variance))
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


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float = 1.0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Batch normalisation of each channel of images or volumes. Returns the result, a mean and a variance.

    In training, the batch's own moments normalise it. Those that are returned, with the variance made unbiased, have
    the weight `exponential_avg_factor`, and `mean` and `variance` have the rest.
    """
    blends = is_training and exponential_avg_factor != 1
    if (blends or not is_training) and (mean is None or variance is None):
        raise ValueError("mean and variance must be given unless is_training is true and exponential_avg_factor is 1")
    rank = len(as_text(data_format))
    channel_axis = checked_format(data_format, rank - 2).index("C")
    axes = [axis for axis in range(rank) if axis != channel_axis]
    with name_scope(name, "FusedBatchNorm", [x, scale, offset]):
        x = ensure_shape(x, [None] * rank)
        wide = widened(x)
        per_channel = [1 if axis in axes else shape_of(x)[axis] for axis in range(rank)]

        def vector(value: Any) -> Tensor:
            return ensure_shape(convert_to_tensor(value, wide.dtype), [x.spec.shape[channel_axis]])

        used = moments(wide, axes) if is_training else (vector(mean), vector(variance))
        operands = (reshape(item, per_channel) for item in (*used, vector(offset), vector(scale)))
        y = batch_normalization(x, *operands, max(epsilon, _SMALLEST_FUSED_EPSILON))
        if not is_training:
            return y, *used
        count = cast(size(x, out_type=dtypes.int64), wide.dtype) / cast(size(used[0]), wide.dtype)
        new_mean, new_variance = used[0], used[1] * (count / maximum(count - 1, 1))
        if blends:
            new_mean = exponential_avg_factor * new_mean + (1 - exponential_avg_factor) * vector(mean)
            new_variance = exponential_avg_factor * new_variance + (1 - exponential_avg_factor) * vector(variance)
        return y, new_mean, new_variance


def l2_normalize(x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    """`x / sqrt(max(sum(|x| ** 2), epsilon))`, with the sum along `axis`, or along every axis."""
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert_to_tensor(x)
        wide = widened(x)
        squares = square(real(x)) + square(imag(x)) if x.dtype.is_complex else square(wide)
        total = reduce_sum(squares, renamed("axis", axis, "dim", dim), keepdims=True)
        return identity(cast(wide * cast(rsqrt(maximum(total, epsilon)), wide.dtype), x.dtype), scope)


def l2_loss(t: Any, name: str | None = None) -> Tensor:
    """Half the sum of the squares."""
    with name_scope(name, "L2Loss", [t]) as scope:
        x = convert_to_tensor(t)
        if not x.dtype.is_floating:
            raise TypeError(f"l2_loss takes floating values, not {x.dtype.name}")
        return identity(cast(0.5 * reduce_sum(square(widened(x))), x.dtype), scope)


@register_op("NeighbourSum")
class NeighbourSum(Op):
    """The sum of the channels within `radius` of each, for a batch of images. It is its own transpose."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_floating(x)
        if self.radius < 0:
            raise ValueError(f"the radius must not be negative, but is {self.radius}")
        return TensorSpec(x.dtype, self.require_rank(x, 4))

    def lower(self, x: ir.Value) -> ir.Value:
        channels = x.shape[3]
        return ir.reduce("add", unfold(x, [sweep(channels, 2 * min(self.radius, channels) + 1, 1, 1, "SAME")], 3), [4])


@RegisterGradient("NeighbourSum")
def _NeighbourSumGrad(op: Operation, grad: Tensor) -> Tensor:
    return apply_op("NeighbourSum", [grad], **op.attrs)


def local_response_normalization(
    input: Any, depth_radius: int = 5, bias: float = 1, alpha: float = 1, beta: float = 0.5, name: str | None = None
) -> Tensor:
    """NHWC images over `(bias + alpha * s) ** beta`, where `s` sums the squares of channels within `depth_radius`."""
    with name_scope(name, "LRN", [input]) as scope:
        x = convert_to_tensor(input)
        wide = widened(x)
        energy = apply_op("NeighbourSum", [square(wide)], radius=operator.index(depth_radius))
        return identity(cast(wide * (bias + alpha * energy) ** -beta, x.dtype), scope)
