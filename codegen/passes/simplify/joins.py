"""Rules for concatenations, and for the sums of pads that the gradients of slices make."""

from itertools import accumulate, pairwise

from codegen import ir
from codegen.passes.simplify.engine import rewrite
from codegen.passes.simplify.matching import with_extent
from codegen.passes.simplify.views import is_padding, overlap, place, slice_ranges, take

MOST_PIECES = 128
"""No rule walks or builds a longer list of pieces, so that a growing chain of joins takes linear time."""


@rewrite(ir.Concat)
def merge_concats(join: ir.Concat) -> ir.Value | None:
    nested = [x.operands if isinstance(x, ir.Concat) and x.axis == join.axis else (x,) for x in join.operands]
    if not len(nested) < sum(map(len, nested)) <= MOST_PIECES:
        return None
    return ir.concat([piece for pieces in nested for piece in pieces], join.axis)


@rewrite(ir.Concat)
def concat_as_pad(join: ir.Concat) -> ir.Value | None:
    """Zeros at either end, as the gradient of a split has for its unused pieces, are padding."""
    kept = [index for index, piece in enumerate(join.operands) if not is_padding(piece)]
    if not kept:
        return ir.zeros_like(join)
    if kept[0] == 0 and kept[-1] == len(join.operands) - 1:
        return None
    before = with_extent((0,) * join.rank, [join.axis], _pieces(join)[kept[0]][0])
    return place(ir.concat(join.operands[kept[0] : kept[-1] + 1], join.axis), list(before), join.shape)


@rewrite(ir.Concat)
def rejoin_slices(join: ir.Concat) -> ir.Value | None:
    """Neighbouring slices of one value are one slice."""
    pieces = [join.operand]
    for piece in join.operands[1:]:
        if (both := _rejoined(pieces[-1], piece, join.axis)) is None:
            pieces.append(piece)
        else:
            pieces[-1] = both
    return ir.concat(pieces, join.axis) if len(pieces) < len(join.operands) else None


def _rejoined(first: ir.Value, second: ir.Value, axis: int) -> ir.Value | None:
    if not (isinstance(first, ir.Slice) and isinstance(second, ir.Slice) and first.operand is second.operand):
        return None
    expected = with_extent(first.starts, [axis], first.starts[axis] + first.shape[axis] * first.steps[axis])
    if second.starts != expected or second.steps != first.steps:
        return None
    shape = with_extent(first.shape, [axis], first.shape[axis] + second.shape[axis])
    return ir.strided_slice(first.operand, first.starts, shape, first.steps)


@rewrite(ir.Slice)
def slice_before_concat(view: ir.Slice) -> ir.Value | None:
    """Keep only the pieces that the slice reaches. One that reaches all is left to share the join with other users."""
    join = view.operand
    if not isinstance(join, ir.Concat) or len(join.operands) > MOST_PIECES:
        return None
    ranges, axis = slice_ranges(view), join.axis
    parts = [(piece, overlap(ranges[axis], start, piece.shape[axis])[1]) for start, piece in _pieces(join)]
    if all(inside for _, inside in parts):
        return None
    kept = [take(piece, [*ranges[:axis], inside, *ranges[axis + 1 :]]) for piece, inside in parts if inside]
    return ir.concat(kept if ranges[axis].step > 0 else kept[::-1], axis)


@rewrite("add")
def add_pads_by_piece(total: ir.Elementwise) -> ir.Value | None:
    """Pads along one axis, whose contents are apart or in the very same place, sum to a concatenation.

    A -0 that would have been added to padding keeps its sign. Nothing else changes.
    """
    left, right = total.operands
    axis = _joined_axis(left)
    if axis is None or axis != _joined_axis(right):
        return None
    if isinstance(left, ir.Concat) and isinstance(right, ir.Concat):
        return None
    parts = _nonzero_pieces(left, axis) + _nonzero_pieces(right, axis)
    sums: dict[tuple[int, int], ir.Value] = {}
    for start, piece in parts:
        span = start, start + piece.shape[axis]
        sums[span] = sums[span] + piece if span in sums else piece
    spans = sorted(sums)
    if any(end > start for (_, end), (start, _) in pairwise(spans)):
        return None
    pieces = [sums[spans[0]]]
    for (_, end), span in pairwise(spans):
        if span[0] > end:
            pieces.append(ir.full(with_extent(total.shape, [axis], span[0] - end), 0, total.dtype))
        pieces.append(sums[span])
    before = with_extent((0,) * total.rank, [axis], spans[0][0])
    return place(ir.concat(pieces, axis), list(before), total.shape)


def _joined_axis(value: ir.Value) -> int | None:
    if isinstance(value, ir.Pad):
        axes = [axis for axis, extent in enumerate(value.operand.shape) if extent != value.shape[axis]]
        return axes[0] if len(axes) == 1 else None
    return value.axis if isinstance(value, ir.Concat) else None


def _pieces(join: ir.Concat, start: int = 0) -> list[tuple[int, ir.Value]]:
    starts = accumulate((x.shape[join.axis] for x in join.operands), initial=start)
    return list(zip(starts, join.operands, strict=False))


def _nonzero_pieces(value: ir.Value, axis: int) -> list[tuple[int, ir.Value]]:
    start, content = (value.before[axis], value.operand) if isinstance(value, ir.Pad) else (0, value)
    if not isinstance(content, ir.Concat) or content.axis != axis or len(content.operands) >= MOST_PIECES:
        return [(start, content)]
    return [(at, piece) for at, piece in _pieces(content, start) if not is_padding(piece)] or [(start, content)]
