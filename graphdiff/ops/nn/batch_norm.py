"""Batch normalisation as one op, with a gradient that does most of its arithmetic once for each channel."""

import math
from typing import Any

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    convert_to_tensor,
    create_op,
    dtypes,
    register_op,
)
from graphdiff.ops.arrays.shapes import ensure_shape, reshape, shape_of, size
from graphdiff.ops.math.arithmetic import maximum
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.powers import rsqrt
from graphdiff.ops.math.reductions import reduce_sum
from graphdiff.ops.nn.normalization import moments, widened
from graphdiff.ops.nn.window_arguments import as_text, checked_format


def _batch_axes(data_format: str) -> list[int]:
    return [axis for axis, letter in enumerate(data_format) if letter != "C"]


def _reads_statistics(is_training: bool, exponential_avg_factor: float) -> bool:
    return not is_training or exponential_avg_factor != 1


@register_op("FusedBatchNormV3")
class FusedBatchNorm(Op):
    """Each channel, less its mean and over its deviation, scaled and offset; then the new mean and variance."""

    input_names = ("x", "scale", "offset", "mean", "variance")

    def infer(self, x: TensorSpec, *vectors: TensorSpec) -> list[TensorSpec]:
        self.require_floating(x)
        dims, axis = list(self.require_rank(x, len(self.data_format))), self.data_format.index("C")
        statistics = TensorSpec(dtypes.float32 if x.dtype is dtypes.float16 else x.dtype, None)
        used = vectors if _reads_statistics(self.is_training, self.exponential_avg_factor) else vectors[:2]
        self.require_same_dtype(statistics, *used)
        for name, vector in zip(self.input_names[1:], used, strict=False):
            (length,) = self.require_rank(vector, 1)
            if None not in (length, dims[axis]) and length != dims[axis]:
                raise ValueError(f"there are {dims[axis]} channels, but the {name} has {length}")
            dims[axis] = dims[axis] if length is None else length
        return [TensorSpec(x.dtype, dims), *[TensorSpec(statistics.dtype, [dims[axis]])] * 2]

    def lower(self, x: ir.Value, scale: ir.Value, offset: ir.Value, *given: ir.Value) -> list[ir.Value]:
        axes = _batch_axes(self.data_format)
        count = math.prod(x.shape[axis] for axis in axes)

        def spread(vector: ir.Value) -> ir.Value:
            return ir.reshape(vector, [1 if axis in axes else n for axis, n in enumerate(x.shape)])

        mean = ir.reduce("add", x, axes) / count if self.is_training else given[0]
        centred = x - spread(mean)
        variance = ir.reduce("add", centred * centred, axes) / count if self.is_training else given[1]
        y = centred * spread(scale / ir.sqrt(variance + self.epsilon)) + spread(offset)
        if not self.is_training:
            return [y, mean, variance]
        statistics, share = [mean, variance * (count / max(count - 1, 1))], self.exponential_avg_factor
        if share != 1:
            statistics = [share * new + (1 - share) * old for new, old in zip(statistics, given, strict=True)]
        return [y, *statistics]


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
) -> tuple[Tensor, ...]:
    """Batch normalisation of each channel of images or volumes. Returns the result, a mean and a variance.

    In training, the batch's own moments normalise it. Those that are returned, with the variance made unbiased, have
    the weight `exponential_avg_factor`, and `mean` and `variance` have the rest.
    """
    if _reads_statistics(is_training, exponential_avg_factor) and (mean is None or variance is None):
        raise ValueError("mean and variance must be given unless is_training is true and exponential_avg_factor is 1")
    x = convert_to_tensor(x)
    dtype = dtypes.float32 if x.dtype is dtypes.float16 else x.dtype
    with x.graph.as_default():
        vectors = [
            convert_to_tensor([] if v is None else v, preferred_dtype=dtype) for v in (scale, offset, mean, variance)
        ]
    attrs = {
        "epsilon": float(epsilon),
        "exponential_avg_factor": float(exponential_avg_factor),
        "data_format": checked_format(data_format, 3 if "D" in as_text(data_format) else 2),
        "is_training": bool(is_training),
    }
    return tuple(create_op("FusedBatchNormV3", [x, *vectors], name, **attrs).outputs)


@RegisterGradient("FusedBatchNormV3")
def _FusedBatchNormGrad(op: Operation, grad: Tensor, grad_mean: Tensor, grad_variance: Tensor) -> list[Tensor | None]:
    image, scale, _, *given = op.inputs
    data_format, is_training, share = (op.attrs[k] for k in ("data_format", "is_training", "exponential_avg_factor"))
    x, grad = widened(ensure_shape(image, op.outputs[0].shape)), widened(grad)
    scale, axes = ensure_shape(scale, op.outputs[1].shape), _batch_axes(data_format)

    def spread(vector: Tensor) -> Tensor:
        return reshape(vector, [shape_of(scale)[0] if letter == "C" else 1 for letter in data_format])

    mean, variance = moments(x, axes) if is_training else given
    centred, precision = x - spread(mean), rsqrt(variance + op.attrs["epsilon"])
    for_offset, for_scale = reduce_sum(grad, axes), reduce_sum(grad * centred, axes) * precision
    gain = scale * precision
    for_x, for_mean, for_variance = grad * spread(gain), -gain * for_offset, -0.5 * gain * precision * for_scale
    if not is_training:
        return [cast(for_x, image.dtype), for_scale, for_offset, for_mean + grad_mean, for_variance + grad_variance]
    count = cast(size(x, out_type=dtypes.int64), x.dtype) / cast(size(scale), x.dtype)
    slope = 2 * (for_variance / count + share * grad_variance / maximum(count - 1, 1))
    for_x += centred * spread(slope) + spread((for_mean + share * grad_mean) / count)
    for_given = [None if share == 1 else (1 - share) * g for g in (grad_mean, grad_variance)]
    return [cast(for_x, image.dtype), for_scale, for_offset, *for_given]
