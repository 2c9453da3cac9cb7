"""Our ops that TensorFlow lacks, or defines more narrowly, in terms of its own. None needs a static shape.

`t.Sum(...)` adds one of TensorFlow's ops to the GraphDef, and `t.op` is the op of ours that is being written.
"""

from collections.abc import Callable, Sequence
from typing import Any

from graphdiff.export.graphdef.nodes import Nodes, Output
from graphdiff.export.graphdef.signatures import signatures
from graphdiff.graph import dtypes

EXPANSIONS: dict[str, Callable[..., Any]] = {}
"""`(nodes, *inputs, **attrs)` gives the op's outputs, or `None` if TensorFlow's op of the same name will do."""


def _expands(*op_types: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(rule: Callable[..., Any]) -> Callable[..., Any]:
        EXPANSIONS.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def _count_to(t: Nodes, limit: Any) -> Output:
    return t.Range(0, limit, 1)


def _flat(t: Nodes, x: Output) -> Output:
    return t.Reshape(x, [-1])


def _element(t: Nodes, vector: Output, index: Any) -> Output:
    return t.GatherV2(vector, t.FloorMod(index, t.Size(vector)), 0)


def _marked(t: Nodes, rank: Output, axes: Output) -> Output:
    """For each axis, whether it is among `axes`."""
    axes = t.FloorMod(_flat(t, t.cast(axes, "int32")), t.Maximum(rank, 1))
    return t.Any(t.Equal(t.ExpandDims(_count_to(t, rank), 1), axes), 1)


def _moving_last(t: Nodes, rank: Output, axes: Output) -> tuple[Output, Output]:
    """The permutation that puts `axes` last, and how many axes stay in front."""
    marked = t.cast(_marked(t, rank, axes), "int32")
    kept = t.Sub(1, marked)
    count = t.Sum(kept, 0)
    ahead, behind = t.Cumsum(kept, 0, exclusive=True), t.AddV2(count, t.Cumsum(marked, 0, exclusive=True))
    return t.InvertPermutation(t.AddV2(t.Mul(kept, ahead), t.Mul(marked, behind))), count


def _first(t: Nodes, vector: Output, count: Output) -> Output:
    return t.Slice(vector, [0], t.ExpandDims(count, 0))


def _along_last(t: Nodes, function: Callable[..., Output], axis: Output, *operands: Output) -> Output:
    order, _ = _moving_last(t, t.Rank(operands[0]), axis)
    return t.Transpose(function(*(t.Transpose(x, order) for x in operands)), t.InvertPermutation(order))


def _adjoint(t: Nodes, select: Callable[[Output], Output], dy: Output, shape: Output) -> Output:
    """Of a function that picks elements, or zeros: it is applied to their numbers, which then route `dy` back."""
    size = t.Prod(shape := t.cast(shape, "int32"), 0)
    places = t.Sub(select(t.Reshape(t.Range(1, t.AddV2(size, 1), 1), shape)), 1)
    return t.Reshape(t.UnsortedSegmentSum(dy, places, size), shape)


@_expands("ReadVariableOp")
def _read(t: Nodes, variable: Output, **_: Any) -> Output:
    """An Identity would share the variable's memory, and so see the updates of the same run."""
    return t.Snapshot(variable)


@_expands("CustomGradient")
def _custom_gradient(t: Nodes, *inputs: Output, N: int, **_: Any) -> Sequence[Output]:
    return inputs[:N]


@_expands("BroadcastLike")
def _broadcast_like(t: Nodes, x: Output, model: Output) -> Output:
    return t.BroadcastTo(x, t.Shape(model))


@_expands("SumLike")
def _sum_like(t: Nodes, x: Output, model: Output) -> Output:
    shape = t.Shape(model)
    return t.Reshape(t.Sum(x, t.BroadcastGradientArgs(shape, t.Shape(x))[0]), shape)


@_expands("SumGrad", "MeanGrad")
def _spread(t: Nodes, x: Output, model: Output, axes: Output, keep_dims: bool) -> Output:
    shape, rank, known = t.Shape(model), t.op.inputs[1].spec.rank, t.op.inputs[2].spec.value
    if rank and known is not None:
        marked = t.constant([axis in known.ravel() % rank for axis in range(rank)], bool)
    else:
        marked = _marked(t, t.Rank(model), axes)
    if t.op.type == "MeanGrad":
        x = t.RealDiv(x, t.cast(t.Prod(t.SelectV2(marked, shape, 1), 0), x.dtype))
    return t.BroadcastTo(x if keep_dims else t.Reshape(x, t.SelectV2(marked, 1, shape)), shape)


@_expands("OtherAxes")
def _other_axes(t: Nodes, rank: Output, axes: Output) -> Output:
    return _first(t, *_moving_last(t, t.cast(rank, "int32"), axes))


@_expands("GroupAxes")
def _group_axes(t: Nodes, x: Output, axes: Output) -> Output:
    order, count = _moving_last(t, t.Rank(x), axes)
    shape = t.GatherV2(t.Shape(x), order, 0)
    merged = t.Prod(t.Slice(shape, t.ExpandDims(count, 0), [-1]), 0, keep_dims=True)
    return t.Reshape(t.Transpose(x, order), t.ConcatV2(_first(t, shape, count), merged, 0))


@_expands("UngroupAxes")
def _ungroup_axes(t: Nodes, x: Output, model: Output, axes: Output) -> Output:
    order, _ = _moving_last(t, t.Rank(model), axes)
    return t.Transpose(t.Reshape(x, t.GatherV2(t.Shape(model), order, 0)), t.InvertPermutation(order))


@_expands("Recurrence")
def _recurrence(t: Nodes, a: Output, b: Output, axis: Output, reverse: bool) -> Output:
    """Each `b[j]` times the `a` between `j` and `i`. With no loop and no division, it takes quadratic space."""

    def solve(a: Output, b: Output) -> Output:
        places = _count_to(t, _element(t, t.Shape(a), -1))
        later = t.add("Less" if reverse else "Greater", places, t.ExpandDims(places, 1))
        factors = t.SelectV2(later, t.ExpandDims(a, -2), t.constant(1, a.dtype))
        terms = t.Mul(t.ExpandDims(b, -1), t.Cumprod(factors, -1, exclusive=True, reverse=reverse))
        return t.Sum(t.SelectV2(later, terms, t.constant(0, a.dtype)), -2)

    return _along_last(t, solve, axis, a, b)


@_expands("Softmax", "LogSoftmax")
def _softmax(t: Nodes, logits: Output, axis: int) -> Output:
    function = getattr(t, t.op.type)
    return function(logits) if axis == -1 else _along_last(t, function, t.constant(axis, "int32"), logits)


@_expands("SoftmaxCrossEntropyWithLogits")
def _cross_entropy(t: Nodes, logits: Output, labels: Output, axis: int) -> Output:
    if axis in (-1, 1) and all(x.spec.rank == 2 for x in t.op.inputs):
        return t.SoftmaxCrossEntropyWithLogits(logits, labels)[0]
    return t.Neg(t.Sum(t.Mul(labels, _along_last(t, t.LogSoftmax, t.constant(axis, "int32"), logits)), axis))


@_expands("SparseSoftmaxCrossEntropyWithLogits")
def _sparse_cross_entropy(t: Nodes, logits: Output, labels: Output) -> Output | None:
    if t.op.inputs[0].spec.rank == 2:
        return None
    rows = t.Reshape(logits, t.Pack(-1, _element(t, t.Shape(logits), -1)))
    return t.Reshape(t.SparseSoftmaxCrossEntropyWithLogits(rows, _flat(t, labels))[0], t.Shape(labels))


@_expands("LabelProbabilities")
def _label_probabilities(t: Nodes, logits: Output, labels: Output) -> Output:
    return t.OneHot(labels, _element(t, t.Shape(logits), -1), t.constant(1, logits.dtype), t.constant(0, logits.dtype))


@_expands("ScaledPow")
def _scaled_power(t: Nodes, scale: Output, x: Output, y: Output) -> Output:
    return t.Mul(scale, t.Pow(x, t.SelectV2(t.Equal(scale, t.constant(0, x.dtype)), scale, y)))


@_expands("Prelu")
def _prelu(t: Nodes, x: Output, alpha: Output) -> Output:
    return t.SelectV2(t.Greater(x, t.constant(0, x.dtype)), x, t.Mul(alpha, x))


@_expands("Angle")
def _angle(t: Nodes, x: Output, **_: Any) -> Output | None:
    return None if x.dtype.is_complex else t.Atan2(t.ZerosLike(x), x)


@_expands("LogicalXor")
def _logical_xor(t: Nodes, x: Output, y: Output) -> Output:
    return t.NotEqual(x, y)


@_expands("NeighbourSum")
def _neighbour_sum(t: Nodes, x: Output, depth_radius: int) -> Output:
    channels = _count_to(t, _element(t, t.Shape(x), -1))
    near = t.LessEqual(t.Abs(t.Sub(channels, t.ExpandDims(channels, 1))), depth_radius)
    return t.BatchMatMulV2(x, t.cast(near, x.dtype))


@_expands("GatherGrad")
def _gather_grad(t: Nodes, dy: Output, indices: Output, axis: Output, shape: Output, batch_dims: int) -> Output:
    return _adjoint(t, lambda table: t.GatherV2(table, indices, axis, batch_dims=batch_dims), dy, shape)


def _with_batch_coordinates(t: Nodes, indices: Output, batch_dims: int) -> Output:
    if not batch_dims:
        return indices
    outer = _first(t, t.Shape(indices), t.Sub(t.Rank(indices), 1))
    places = t.Slice(t.Where(t.Fill(outer, t.constant(True, bool))), [0, 0], [-1, batch_dims])
    return t.ConcatV2(t.Reshape(t.cast(places, indices.dtype), t.ConcatV2(outer, [batch_dims], 0)), indices, -1)


@_expands("GatherNd")
def _gather_nd(t: Nodes, table: Output, indices: Output, batch_dims: int = 0, **_: Any) -> Output:
    return t.GatherNd(table, _with_batch_coordinates(t, indices, batch_dims))


@_expands("ScatterNd")
def _scatter_nd(t: Nodes, indices: Output, updates: Output, shape: Output, batch_dims: int = 0, **_: Any) -> Output:
    return t.ScatterNd(_with_batch_coordinates(t, indices, batch_dims), updates, shape)


@_expands("Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput")
def _transposed_convolution(t: Nodes, sizes: Output, kernel: Output, dy: Output, **attrs: Any) -> Output | None:
    if -1 not in (t.op.inputs[0].spec.partial or ()):
        return None
    sizes, signature = t.cast(sizes, "int32"), signatures()[t.op.type]
    shared = {name: value for name, value in attrs.items() if name in signature.kinds or value}
    return t.add(t.op.type, t.SelectV2(t.Less(sizes, 0), t.Shape(dy), sizes), kernel, dy, **shared)


@_expands("RFFT", "RFFT2D", "RFFT3D", "IRFFT", "IRFFT2D", "IRFFT3D")
def _real_transform(t: Nodes, x: Output, lengths: Output, **_: Any) -> Output:
    """TensorFlow's cuts a signal that is too long, but does not pad one that is too short."""
    is_inverse, needed = x.dtype.is_complex, t.cast(lengths, "int32")
    if is_inverse:
        last = t.Sub(t.Size(needed), 1)
        needed = t.SelectV2(t.Equal(_count_to(t, t.Size(needed)), last), t.AddV2(t.FloorDiv(needed, 2), 1), needed)
    outer = t.Fill(_flat(t, t.Sub(t.Rank(x), t.Size(needed))), 0)
    lacking = t.Maximum(t.Sub(t.ConcatV2(outer, needed, 0), t.Shape(x)), 0)
    padded = t.Pad(x, t.Pack(t.ZerosLike(lacking), lacking, axis=1))
    return t.add(t.op.type, padded, lengths, **{"Treal" if is_inverse else "Tcomplex": t.op.outputs[0].dtype})


@_expands("Cofactors")
def _cofactors(t: Nodes, x: Output) -> Output:
    """As in TensorFlow's own gradient, a singular matrix fails."""
    determinant = t.ExpandDims(t.ExpandDims(t.MatrixDeterminant(x), -1), -1)
    return t.Mul(t.Conj(determinant) if x.dtype.is_complex else determinant, t.MatrixInverse(x, adjoint=True))


@_expands("Pad")
def _pad(t: Nodes, x: Output, paddings: Output) -> Output:
    """TensorFlow 1.15's optimizer aborts on margins of int64, which the gradient of a slice has."""
    return t.Pad(x, t.cast(paddings, "int32"))


@_expands("SliceAt")
def _slice_at(t: Nodes, x: Output, offset: Output, axis: int, length: int, wraps: bool) -> Output:
    start = t.cast(offset, "int32")
    if wraps:
        start = t.SelectV2(t.Less(start, 0), t.AddV2(start, _element(t, t.Shape(x), axis)), start)
    return t.GatherV2(x, t.AddV2(start, _count_to(t, length)), axis)


@_expands("SliceAtGrad")
def _slice_at_grad(t: Nodes, dy: Output, offset: Output, shape: Output, **attrs: Any) -> Output:
    return _adjoint(t, lambda x: _slice_at(t, x, offset, **attrs), dy, shape)


@_expands("ExtractImagePatchesGrad")
def _patches_grad(t: Nodes, dy: Output, shape: Output, **attrs: Any) -> Output:
    return _adjoint(t, lambda images: t.ExtractImagePatches(images, **attrs), dy, shape)


@_expands("ResizeNearestNeighborAdjoint")
def _nearest_adjoint(t: Nodes, dy: Output, size: Output, **attrs: Any) -> Output:
    return t.ResizeNearestNeighborGrad(dy, size, **attrs)


@_expands("ResizeBilinearAdjoint", "ResizeBicubicAdjoint")
def _resize_adjoint(t: Nodes, dy: Output, size: Output, **attrs: Any) -> Output:
    shape = t.TensorScatterUpdate(t.Shape(dy), [[1], [2]], size)
    return t.add(t.op.type.replace("Adjoint", "Grad"), dy, t.Fill(shape, t.constant(0, dy.dtype)), **attrs)


@_expands("SegmentRows")
def _segment_rows(t: Nodes, segments: Output, ids: Output, count: Output) -> Output:
    table = t.ConcatV2(t.ZerosLike(t.Sum(segments, 0, keep_dims=True)), segments, 0)
    return t.GatherV2(table, t.Maximum(t.AddV2(t.cast(ids, "int32"), 1), 0), 0)


@_expands("BinCount", "SortedSegmentCount")
def _id_count(t: Nodes, ids: Output) -> Output:
    return t.cast(t.AddV2(t.Maximum(t.Max(_flat(t, t.cast(ids, "int32")), 0), -1), 1), "int64")


@_expands("SortedSegmentMax", "SortedSegmentMin")
def _segment_extreme(t: Nodes, data: Output, ids: Output, count: Output) -> Output:
    return t.add(t.op.type.removeprefix("Sorted"), data, ids)


@_expands("RepeatIndices")
def _repeat_indices(t: Nodes, repeats: Output, extent: Output) -> Output:
    repeats = t.BroadcastTo(t.cast(repeats, "int32"), _flat(t, extent))
    ends, places = t.Cumsum(repeats, 0), _count_to(t, t.Sum(repeats, 0))
    return _flat(t, t.UpperBound(t.ExpandDims(ends, 0), t.ExpandDims(places, 0), out_type=dtypes.int64))


def _einsum(t: Nodes, operands: Sequence[Output], terms: Sequence[str], result: str) -> Output:
    """TensorFlow's takes at most two operands."""
    if len(operands) <= 2:
        return t.Einsum(*operands, equation=f"{','.join(terms)}->{result}")
    needed = "".join([*terms[2:], result])
    both = terms[0] + terms[1]
    kept = _dots(both) + "".join(letter for letter in _letters(both) if letter in needed)
    return _einsum(t, [_einsum(t, operands[:2], terms[:2], kept), *operands[2:]], [kept, *terms[2:]], result)


def _dots(term: str) -> str:
    return "..." * ("..." in term)


def _letters(term: str) -> str:
    return "".join(dict.fromkeys(filter(str.isalpha, term)))


@_expands("Einsum")
def _many_operands(t: Nodes, *operands: Output, equation: str, **_: Any) -> Output:
    terms, result = equation.split("->")
    return _einsum(t, operands, terms.split(","), result)


@_expands("EinsumGrad")
def _einsum_grad(t: Nodes, model: Output, *operands: Output, equation: str) -> Output:
    """It works with the ellipsis first and each letter once, where sums and broadcasts are the usual ones."""
    terms, result = equation.split("->")
    plain, present = _dots(result) + _letters(result), "".join(x for x in _letters(result) if x in terms)
    frame = t.Einsum(t.OnesLike(model), equation=f"{result}->{plain}")
    total = _einsum(t, operands, terms.split(","), _dots(terms) + present)
    total = _einsum(t, [total, frame], [_dots(terms) + present, plain], _dots(equation) + _letters(result))
    return t.Einsum(_sum_like(t, total, frame), equation=f"{plain}->{result}")


@_expands("AdamUpdate")
def _adam(t: Nodes, *inputs: Output, **_: Any) -> list[Output]:
    var, m, v, step_size, beta1, beta2, epsilon, grad = inputs
    one = t.constant(1, grad.dtype)
    m = t.AssignAdd(m, t.Mul(t.Sub(grad, m), t.Sub(one, beta1)))
    v = t.AssignAdd(v, t.Mul(t.Sub(t.Square(grad), v), t.Sub(one, beta2)))
    return [t.AssignSub(var, t.RealDiv(t.Mul(m, step_size), t.AddV2(t.Sqrt(v), epsilon))), m, v]


@_expands(*(f"SparseApply{name}" for name in ["Adadelta", "Adagrad", "CenteredRMSProp", "Momentum", "RMSProp"]))
def _row_update(t: Nodes, *inputs: Output, **attrs: Any) -> Output:
    """TensorFlow's applies the rule once for each repeat of a row."""
    named = dict(zip(t.op.definition.input_names, inputs, strict=True))
    named["indices"], places = t.Unique(named["indices"])
    named["grad"] = t.UnsortedSegmentSum(named["grad"], places, t.Size(named["indices"]))
    return t.add(t.op.type, *named.values(), **attrs)


@_expands("AssignElements")
def _assign_elements(t: Nodes, variable: Output, places: Output, value: Output) -> Output:
    changed = t.TensorScatterUpdate(_flat(t, variable), t.Reshape(places, [-1, 1]), _flat(t, value))
    return t.Assign(variable, t.Reshape(changed, t.Shape(variable)))


@_expands("Assert")
def _assert(t: Nodes, condition: Output, *data: Output, texts: Sequence[str | None], summarize: int) -> list[Output]:
    shown = iter(data)
    parts = [next(shown) if text is None else t.constant(text.encode(), "string") for text in texts or [""]]
    return t.Assert(t.Reshape(condition, []), *parts, summarize=summarize)


@_expands("Print")
def _print(t: Nodes, *inputs: Output, runs: Any, **attrs: Any) -> Output:
    return t.Print(*inputs, **attrs)


@_expands("UninitializedNames")
def _uninitialized_names(t: Nodes, names: Output, *flags: Output) -> Output:
    return t.GatherV2(names, _flat(t, t.Where(t.LogicalNot(t.Pack(*flags)))), 0) if flags else names
