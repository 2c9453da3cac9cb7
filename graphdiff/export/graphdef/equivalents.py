"""TensorFlow's ops that have another name here, or that are made of several of ours."""

from collections.abc import Callable
from typing import Any

from graphdiff.graph import Operation, Tensor, apply_op
from graphdiff.ops.arrays import fills, gathering, joining, shapes, transposing
from graphdiff.ops.effects import assertions, callbacks
from graphdiff.ops.math import casts, clipping, rounding, segments
from graphdiff.ops.nn import softmax

RENAMED = {
    "Add": "AddV2",
    "BatchMatMul": "BatchMatMulV2",
    "FusedBatchNorm": "FusedBatchNormV3",
    "FusedBatchNormV2": "FusedBatchNormV3",
    "Inv": "Reciprocal",
    "InvGrad": "ReciprocalGrad",
    "Mod": "TruncateMod",
    # TensorFlow puts this where it cannot differentiate again. Here that is nowhere.
    "PreventGradient": "Identity",
    "Snapshot": "Identity",
    "ResizeNearestNeighborGrad": "ResizeNearestNeighborAdjoint",
    "VarHandleOp": "VariableV2",
    "VarIsInitializedOp": "IsVariableInitialized",
    "AssignVariableOp": "Assign",
    "AssignAddVariableOp": "AssignAdd",
    "AssignSubVariableOp": "AssignSub",
}


def _concat_offsets(axis: Tensor, *extents: Tensor, **_: Any) -> list[Tensor]:
    rank = shapes.size(extents[0])
    on_axis = casts.cast(apply_op("Equal", [fills.arange(rank), axis % rank]), extents[0].dtype)
    starts = apply_op("Cumsum", [joining.stack(extents), 0], exclusive=True, reverse=False) * on_axis
    return joining.unstack(starts, len(extents))


def _einsum_onto_a_diagonal(*operands: Tensor, equation: str, N: int) -> Tensor | None:
    """TensorFlow's gradient of a trace repeats a letter in its result."""
    terms, _, result = equation.partition("->")
    repeated = result.replace("...", "")
    letters = "".join(dict.fromkeys(repeated))
    if letters == repeated:
        return None
    plain = "..." * ("..." in result) + letters
    diagonal = apply_op("Einsum", operands, equation=f"{terms}->{plain}", N=N)
    outer, inner = joining.split(shapes.shape(diagonal), [-1, len(letters)])
    extents, split = gathering.gather(inner, list(map(letters.index, repeated))), max(result.find("..."), 0)
    model = fills.zeros(joining.concat([extents[:split], outer, extents[split:]], 0), diagonal.dtype)
    return apply_op("EinsumGrad", [model, diagonal], equation=f"{plain}->{result}")


def _list_difference(x: Tensor, y: Tensor, out_idx: Any) -> list[Tensor]:
    is_absent = apply_op("All", [apply_op("NotEqual", [x[:, None], y]), 1], keep_dims=False)
    places = apply_op("Where", [is_absent])[:, 0]
    return [gathering.gather(x, places), casts.cast(places, out_idx)]


def _resize(op_type: str) -> Callable[..., Tensor]:
    """TensorFlow's gives float32, whatever it is given."""
    defaults: dict[str, Any] = {"half_pixel_centers": False}
    return lambda images, size, **attrs: apply_op(op_type, [casts.cast(images, "float32"), size], **defaults | attrs)


def _resize_grad(op_type: str) -> Callable[..., Tensor]:
    def adjoint(dy: Tensor, images: Tensor, **attrs: Any) -> Tensor:
        return casts.cast(apply_op(f"{op_type}Adjoint", [dy, shapes.shape(images)[1:3]], **attrs), images.dtype)

    return adjoint


COMPOSED: dict[str, Callable[..., Any]] = {
    "BatchMatMulV3": lambda x, y, Tout, **attrs: apply_op(
        "BatchMatMulV2", [casts.cast(x, Tout), casts.cast(y, Tout)], **attrs
    ),
    "Assert": lambda condition, *data, summarize: assertions.Assert(condition, data, summarize),
    "ClipByValue": clipping.clip_by_value,
    "Concat": lambda axis, *pieces, N: joining.concat(list(pieces), axis),
    "ConcatOffset": _concat_offsets,
    "ConjugateTranspose": lambda x, perm: transposing.transpose(x, perm, conjugate=True),
    "Div": rounding.div,
    "Einsum": _einsum_onto_a_diagonal,
    "Gather": lambda table, indices, validate_indices: gathering.gather(table, indices),
    "ListDiff": _list_difference,
    "Print": lambda x, *data, **attrs: callbacks.Print(x, data, **attrs),
    "ResourceGather": lambda table, indices, batch_dims, **_: gathering.gather(table, indices, batch_dims=batch_dims),
    "SegmentMax": segments.segment_max,
    "SegmentMean": segments.segment_mean,
    "SegmentMin": segments.segment_min,
    "SegmentSum": segments.segment_sum,
    "ShapeN": lambda *tensors, N, out_type: shapes.shape_n(tensors, out_type),
    **{op_type: _resize(op_type) for op_type in ["ResizeArea", "ResizeBicubic", "ResizeBilinear"]},
    **{f"{op_type}Grad": _resize_grad(op_type) for op_type in ["ResizeBicubic", "ResizeBilinear"]},
}
"""`(*inputs, **attrs)` gives the outputs, or `None` if our op of the same name will do."""

SECOND_OUTPUTS: dict[str, Callable[[Operation], Tensor]] = {
    "SoftmaxCrossEntropyWithLogits": lambda op: softmax.softmax(op.inputs[0]) - op.inputs[1],
    "SparseSoftmaxCrossEntropyWithLogits": lambda op: (
        softmax.softmax(op.inputs[0]) - apply_op("LabelProbabilities", op.inputs)
    ),
}
"""What TensorFlow's op gives besides, for its own gradient. It is built only if some node reads it."""
