"""Softmax, its logarithm, and the cross entropy of given probabilities with it."""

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
    broadcast_dims,
    convert_to_tensor,
    errors,
    get_static_value,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import positive_axis, renamed
from graphdiff.ops.arrays.broadcasting import broadcast_like, sum_like
from graphdiff.ops.arrays.identity import identity, stop_gradient
from graphdiff.ops.arrays.shapes import expand_dims, reshape, shape_of
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.powers import exp, log
from graphdiff.ops.math.reductions import reduce_max, reduce_sum
from graphdiff.ops.nn.normalization import widened


def _shifted(logits: ir.Value, axis: int) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The logits less their maximum, the exponentials of those, and their sum."""
    shifted = logits - ir.reduce("max", logits, [axis], keepdims=True)
    weights = ir.exp(shifted)
    return shifted, weights, ir.reduce("add", weights, [axis], keepdims=True)


def _probabilities(logits: ir.Value, axis: int) -> ir.Value:
    _, weights, total = _shifted(logits, axis)
    return weights * (1 / total)


def log_probabilities(logits: ir.Value, axis: int) -> ir.Value:
    """For lowerings: the logarithm of the softmax."""
    shifted, _, total = _shifted(logits, axis)
    return shifted - ir.log(total)


@register_op("Softmax", formula=_probabilities)
@register_op("LogSoftmax", formula=log_probabilities)
class Softmax(Op):
    """Exponentials that are scaled to sum to 1 along `axis`, or their logarithms."""

    def infer(self, logits: TensorSpec) -> TensorSpec:
        self.require_floating(logits)
        if logits.shape is not None:
            positive_axis(self.axis, logits.rank)
        return logits

    def lower(self, logits: ir.Value) -> ir.Value:
        return self.formula(logits, self.axis)


@register_op("SoftmaxCrossEntropyWithLogits")
class SoftmaxCrossEntropy(Op):
    """-sum(labels * log_softmax(features)) along `axis`. Its gradient assumes that the labels sum to 1."""

    input_names = ("features", "labels")

    def infer(self, logits: TensorSpec, labels: TensorSpec) -> TensorSpec:
        self.require_floating(logits)
        self.require_same_dtype(logits, labels)
        shape = broadcast_dims(logits.shape, labels.shape)
        if shape is None:
            return TensorSpec(logits.dtype, None)
        axis = positive_axis(self.axis, len(shape))
        if logits.rank != len(shape) or logits.shape[axis] == 1 and shape[axis] not in (1, None):
            raise ValueError("the labels have more axes or more classes than the logits")
        return TensorSpec(logits.dtype, shape[:axis] + shape[axis + 1 :])

    def lower(self, logits: ir.Value, labels: ir.Value) -> ir.Value:
        return ir.reduce("add", labels * -log_probabilities(logits, self.axis), [self.axis])


def _normalised(op_type: str, logits: Any, axis: Any, name: str | None) -> Tensor:
    logits, known = convert_to_tensor(logits), -1 if axis is None else get_static_value(axis)
    if known is None:
        return _along_fed_axis(op_type, logits, axis, name)
    known, rank = operator.index(known), logits.spec.rank
    if rank and not -rank <= known < rank:
        reason = f"{op_type}: axis {known} is out of range for '{logits.name}', of shape {logits.shape}"
        raise errors.InvalidArgumentError(None, None, reason)
    return apply_op(op_type, [logits], name, axis=known)


def _along_fed_axis(op_type: str, logits: Tensor, axis: Tensor, name: str | None) -> Tensor:
    with name_scope(name, op_type, [logits]) as scope:
        wide = widened(logits)
        shifted = wide - stop_gradient(reduce_max(wide, axis, keepdims=True))
        total = reduce_sum(exp(shifted), axis, keepdims=True)
        result = exp(shifted) / total if op_type == "Softmax" else shifted - log(total)
        result.set_shape(logits.shape)
        return identity(cast(result, logits.dtype), scope)


def softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """exp(logits), scaled to sum to 1 along `axis`, which is the last by default."""
    return _normalised("Softmax", logits, renamed("axis", axis, "dim", dim), name)


def log_softmax(logits: Any, axis: Any = None, name: str | None = None, dim: Any = None) -> Tensor:
    """The logarithm of `softmax`, accurate where that underflows."""
    return _normalised("LogSoftmax", logits, renamed("axis", axis, "dim", dim), name)


def require_both(labels: Any, logits: Any) -> None:
    if labels is None or logits is None:
        raise ValueError("both labels and logits must be given")


def _regrouped(labels: Tensor, logits: Tensor) -> Tensor:
    """Labels whose rows may be grouped otherwise, such as `[batch, time, classes]`, in the shape of the logits."""
    if labels.spec.rank is not None and labels.spec.rank == logits.spec.rank:
        return labels
    rows = reshape(labels, [-1, shape_of(labels)[-1]])
    return reshape(broadcast_like(rows, reshape(logits, [-1, shape_of(logits)[-1]])), shape_of(logits))


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """The cross entropy of `softmax(logits)` with `labels`, which sum to 1 along `axis`. Both get gradients."""
    require_both(labels, logits)
    logits, axis = convert_to_tensor(logits), renamed("axis", axis, "dim", dim)
    axis, wide = -1 if axis is None else operator.index(axis), widened(logits)
    with logits.graph.as_default():
        labels = cast(convert_to_tensor(labels, preferred_dtype=wide.dtype), wide.dtype)
    inputs = [wide, _regrouped(labels, logits) if axis == -1 else labels]
    losses = apply_op("SoftmaxCrossEntropyWithLogits", inputs, name or "softmax_cross_entropy_with_logits", axis=axis)
    return cast(losses, logits.dtype)


def softmax_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, dim: int | None = None, name: str | None = None, axis: int | None = None
) -> Tensor:
    """Like `softmax_cross_entropy_with_logits_v2`, but no gradient reaches `labels`."""
    require_both(labels, logits)
    logits = convert_to_tensor(logits)
    with logits.graph.as_default():
        labels = stop_gradient(convert_to_tensor(labels, preferred_dtype=logits.dtype))
    return softmax_cross_entropy_with_logits_v2(labels, logits, axis, name, dim)


@RegisterGradient("Softmax")
def _SoftmaxGrad(op: Operation, grad: Tensor) -> Tensor:
    y = op.outputs[0]
    return (grad - reduce_sum(grad * y, op.attrs["axis"], keepdims=True)) * y


@RegisterGradient("LogSoftmax")
def _LogSoftmaxGrad(op: Operation, grad: Tensor) -> Tensor:
    axis = op.attrs["axis"]
    return grad - reduce_sum(grad, axis, keepdims=True) * softmax(op.inputs[0], axis)


@RegisterGradient("SoftmaxCrossEntropyWithLogits")
def _SoftmaxCrossEntropyGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    (logits, labels), axis = op.inputs, op.attrs["axis"]
    grad = expand_dims(grad, axis)
    return [
        sum_like(grad * (softmax(logits, axis) - labels), logits) if needs_gradient(logits) else None,
        sum_like(-grad * log_softmax(logits, axis), labels) if needs_gradient(labels) else None,
    ]
