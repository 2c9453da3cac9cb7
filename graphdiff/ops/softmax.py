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
    register_op,
)
from graphdiff.ops.arguments import positive_axis, renamed
from graphdiff.ops.broadcasting import sum_like
from graphdiff.ops.casts import cast
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.identity import stop_gradient
from graphdiff.ops.reductions import reduce_sum
from graphdiff.ops.shapes import expand_dims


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


def _class_axis(axis: Any, dim: Any) -> int:
    axis = renamed("axis", axis, "dim", dim)
    return -1 if axis is None else operator.index(axis)


def softmax(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
    """exp(logits), scaled to sum to 1 along `axis`, which is the last by default."""
    return apply_op("Softmax", [logits], name, axis=_class_axis(axis, dim))


def log_softmax(logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None) -> Tensor:
    """The logarithm of `softmax`, accurate where that underflows."""
    return apply_op("LogSoftmax", [logits], name, axis=_class_axis(axis, dim))


def softmax_cross_entropy_with_logits_v2(
    labels: Any, logits: Any, axis: int | None = None, name: str | None = None, dim: int | None = None
) -> Tensor:
    """The cross entropy of `softmax(logits)` with `labels`, which sum to 1 along `axis`. Both get gradients."""
    logits = convert_to_tensor(logits)
    with logits.graph.as_default():
        inputs = [logits, cast(convert_to_tensor(labels, preferred_dtype=logits.dtype), logits.dtype)]
    name = name or "softmax_cross_entropy_with_logits"
    return apply_op("SoftmaxCrossEntropyWithLogits", inputs, name, axis=_class_axis(axis, dim))


def softmax_cross_entropy_with_logits(
    *, labels: Any, logits: Any, dim: int | None = None, name: str | None = None, axis: int | None = None
) -> Tensor:
    """Like `softmax_cross_entropy_with_logits_v2`, but no gradient reaches `labels`."""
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
