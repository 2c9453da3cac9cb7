"""The cross entropy of logits with class numbers, and with the probabilities of independent outcomes."""

from typing import Any

from codegen import ir
from graphdiff.graph import (
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    are_compatible,
    convert_matching,
    format_dims,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.shapes import expand_dims
from graphdiff.ops.math.arithmetic import add
from graphdiff.ops.math.logic import where_v2
from graphdiff.ops.math.powers import exp, log1p
from graphdiff.ops.nn.activations import softplus
from graphdiff.ops.nn.softmax import log_probabilities, require_both, softmax


class Labelled(Op):
    """An op on logits and, for each row along their last axis, the number of a class."""

    input_names = ("features", "labels")

    def rows(self, logits: TensorSpec, labels: TensorSpec) -> Any:
        self.require_floating(logits)
        self.require_kind(labels, "iu")
        if logits.shape == ():
            raise ValueError("the logits must have an axis of classes")
        rows = logits.shape and logits.shape[:-1]
        if not are_compatible(rows, labels.shape):
            raise ValueError(f"the labels must have shape {format_dims(rows)}: that of the logits less their last axis")
        return merge_dims(rows, labels.shape)

    def is_labelled(self, logits: ir.Value, labels: ir.Value) -> ir.Value:
        classes, labels = logits.shape[-1], ir.cast(labels, "int64")
        self.check((labels >= 0) & (labels < classes), f"a label is outside the range [0, {classes})")
        numbers = ir.cast(ir.iota([classes]), "int32" if classes < 2**31 else "int64")
        return ir.equal(numbers, ir.reshape(ir.cast(labels, numbers.dtype), (*labels.shape, 1)))


@register_op("SparseSoftmaxCrossEntropyWithLogits")
class SparseSoftmaxCrossEntropy(Labelled):
    """Minus the logarithm of the softmax at each row's class."""

    def infer(self, logits: TensorSpec, labels: TensorSpec) -> TensorSpec:
        return TensorSpec(logits.dtype, self.rows(logits, labels))

    def lower(self, logits: ir.Value, labels: ir.Value) -> ir.Value:
        return ir.reduce("add", ir.select(self.is_labelled(logits, labels), -log_probabilities(logits, -1), 0), [-1])


@register_op("LabelProbabilities")
class LabelProbabilities(Labelled):
    """In the shape of the logits, 1 at each row's class and 0 elsewhere."""

    shape_inputs = (0,)

    def infer(self, logits: TensorSpec, labels: TensorSpec) -> TensorSpec:
        self.rows(logits, labels)
        return TensorSpec(logits.dtype, logits.shape)

    def lower(self, logits: ir.Value, labels: ir.Value) -> ir.Value:
        return self.is_labelled(logits, labels)


NotDifferentiable("LabelProbabilities")


@RegisterGradient("SparseSoftmaxCrossEntropyWithLogits")
def _SparseSoftmaxCrossEntropyGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    logits, labels = op.inputs
    return [expand_dims(grad, -1) * (softmax(logits) - apply_op("LabelProbabilities", [logits, labels])), None]


def sparse_softmax_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    """The cross entropy of `softmax(logits)` with class numbers. One out of range raises `InvalidArgumentError`."""
    require_both(labels, logits)
    return apply_op("SparseSoftmaxCrossEntropyWithLogits", [logits, labels], name)


def _alike(labels: Any, logits: Any) -> list[Tensor]:
    require_both(labels, logits)
    logits, labels = convert_matching(logits, labels)
    if not are_compatible(labels.spec.shape, logits.spec.shape):
        raise ValueError(f"labels and logits must have the same shape, not {labels.shape} and {logits.shape}")
    return [labels, logits]


def sigmoid_cross_entropy_with_logits(labels: Any = None, logits: Any = None, name: str | None = None) -> Tensor:
    """The cross entropy of `sigmoid(logits)` with the probabilities `labels`, for each element."""
    z, x = _alike(labels, logits)
    with name_scope(name, "logistic_loss", [x]) as scope:
        # Both sides are the whole smooth function, so every derivative holds at 0, which it would not with abs.
        positive = x >= 0
        return add(where_v2(positive, x, 0) - x * z, log1p(exp(where_v2(positive, -x, x))), scope)


def weighted_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, pos_weight: Any = None, name: str | None = None, targets: Any = None
) -> Tensor:
    """`sigmoid_cross_entropy_with_logits`, with the term of the positive outcome multiplied by `pos_weight`."""
    z, x = _alike(renamed("labels", labels, "targets", targets), logits)
    with name_scope(name, "logistic_loss", [x]) as scope:
        return add((1 - z) * softplus(x), z * pos_weight * softplus(-x), scope)
