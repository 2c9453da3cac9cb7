"""Rules that broadcast last, so that work which is the same for every row is done once. All are exact."""

from codegen import ir
from codegen.passes.simplify.engine import rewrite
from codegen.passes.simplify.matching import narrowed, reapply, stretched_axes, with_extent
from codegen.passes.simplify.views import place, reshaped_source, slice_ranges, take


@rewrite(ir.Broadcast)
def merge_broadcasts(outer: ir.Broadcast) -> ir.Value | None:
    inner = outer.operand
    return ir.broadcast_to(inner.operand, outer.shape) if isinstance(inner, ir.Broadcast) else None


@rewrite(ir.Elementwise)
def broadcast_after_elementwise(call: ir.Elementwise) -> ir.Value | None:
    axes = _shared_stretched_axes(call)
    return ir.broadcast_to(reapply(call, (narrowed(x, axes) for x in call.operands)), call.shape) if axes else None


@rewrite(ir.Concat)
def broadcast_after_concat(join: ir.Concat) -> ir.Value | None:
    axes = _shared_stretched_axes(join) - {join.axis}
    if not axes:
        return None
    return ir.broadcast_to(ir.concat([narrowed(x, axes) for x in join.operands], join.axis), join.shape)


@rewrite(ir.Reshape)
def broadcast_after_reshape(view: ir.Reshape) -> ir.Value | None:
    inner = view.operand
    if not isinstance(inner, ir.Broadcast) or (shape := reshaped_source(inner, view.shape)) is None:
        return None
    return ir.broadcast_to(ir.reshape(inner.operand, shape), view.shape)


@rewrite(ir.Transpose)
def broadcast_after_transpose(view: ir.Transpose) -> ir.Value | None:
    inner = view.operand
    if not isinstance(inner, ir.Broadcast):
        return None
    return ir.broadcast_to(ir.transpose(inner.operand, view.perm), view.shape)


@rewrite(ir.Slice)
def broadcast_after_slice(view: ir.Slice) -> ir.Value | None:
    if not (axes := stretched_axes(view.operand)):
        return None
    ranges = [range(1) if axis in axes else indices for axis, indices in enumerate(slice_ranges(view))]
    return ir.broadcast_to(take(view.operand.operand, ranges), view.shape)


@rewrite(ir.Pad)
def broadcast_after_pad(view: ir.Pad) -> ir.Value | None:
    inner = view.operand
    if not (axes := [axis for axis in stretched_axes(inner) if inner.shape[axis] == view.shape[axis]]):
        return None
    return ir.broadcast_to(
        place(narrowed(inner, axes), list(view.before), with_extent(view.shape, axes, 1)), view.shape
    )


@rewrite(ir.Windows)
def broadcast_after_windows(view: ir.Windows) -> ir.Value | None:
    if not (axes := stretched_axes(view.operand)):
        return None
    size = 1 if view.axis in axes else view.shape[view.axis + 1]
    return ir.broadcast_to(ir.windows(view.operand.operand, view.axis, size, view.stride, view.dilation), view.shape)


@rewrite(ir.Scan)
def broadcast_after_scan(scan: ir.Scan) -> ir.Value | None:
    if not (axes := set(stretched_axes(scan.operand)) - {scan.axis}):
        return None
    return ir.broadcast_to(ir.scan(scan.combiner, narrowed(scan.operand, axes), scan.axis), scan.shape)


@rewrite(ir.Gather)
def broadcast_after_gather(gather: ir.Gather) -> ir.Value | None:
    table, indices = gather.operands
    table_axes, index_axes = stretched_axes(table), stretched_axes(indices)
    if 0 in table_axes:
        return ir.broadcast_to(ir.reshape(table.operand, table.operand.shape[1:]), gather.shape)
    if not table_axes and not index_axes:
        return None
    return ir.broadcast_to(ir.gather(narrowed(table, table_axes), narrowed(indices, index_axes)), gather.shape)


def _shared_stretched_axes(value: ir.Value) -> set[int]:
    for operand in value.operands:
        if not isinstance(operand, ir.Broadcast):
            return set()
    return set(stretched_axes(value.operand)).intersection(*map(stretched_axes, value.operands[1:]))
