"""Does the work on part of a batch for all its rows, and masks the others. This is exact.

Some programs put boundary and interior points in one batch, and slice the network's output for each loss. The slice,
and the pad that is its gradient, would move rows, so the backward pass could not share a row region with the forward.
"""

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple, TypeGuard

from codegen import ir
from codegen.passes.simplify.matching import narrowed, stretched_axes, with_extent
from codegen.passes.simplify.views import place, slice_ranges, take

WIDEST = 16
"""The work that is added for each row stays small beside that of a product."""


class _Part(NamedTuple):
    """A value that is the rows of `whole` from `start` on."""

    whole: ir.Value
    start: int


def masked_parts(values: list[ir.Value]) -> dict[ir.Value, ir.Value]:
    """A replacement for each value that sums part of a batch or puts it back in place, if any does the latter."""
    if not any(isinstance(x, ir.Slice) and x.shape[0] != x.operand.shape[0] for x in values):
        return {}
    from_product: set[ir.Value] = set()
    parts: dict[ir.Value, _Part] = {}
    placed: dict[ir.Value, ir.Value] = {}
    summed: dict[ir.Value, ir.Value] = {}
    for value in values:
        if isinstance(value, ir.Contract) or any(
            x in from_product and x.shape[:1] == value.shape[:1] for x in value.operands
        ):
            from_product.add(value)
        has_part = any(x in parts for x in value.operands)
        if not has_part and not (isinstance(value, ir.Slice) and value.operand in from_product):
            continue
        with ir.originating_from(value.origin):
            if isinstance(value, ir.Slice) and not has_part:
                part = _sliced(value)
            elif isinstance(value, ir.Reduce) and 0 in value.axes:
                if value.combiner == "add":
                    summed[value] = ir.reduce("add", _masked(value.operand, parts[value.operand]), value.axes)
                continue
            elif _is_put_back(value, parts):
                placed[value] = place(_masked(value.operand, parts[value.operand]), [0, *value.before[1:]], value.shape)
                continue
            elif isinstance(value, ir.Concat) and value.axis == 0:
                part = _joined(value, parts)
            else:
                part = _followed(value, parts)
        if part and part.whole.shape == value.shape:
            placed[value] = part.whole
        elif part and part.whole.size <= WIDEST * part.whole.shape[0]:
            parts[value] = part
    return placed | summed if placed else {}


def _sliced(view: ir.Slice) -> _Part | None:
    rows, *others = slice_ranges(view)
    batch = range(view.operand.shape[0])
    return _Part(take(view.operand, [batch, *others]), rows.start) if rows.step == 1 and rows != batch else None


def _followed(value: ir.Value, parts: dict[ir.Value, _Part]) -> _Part | None:
    """The same primitive on whole batches, if it keeps each row in its place."""
    places = {(parts[x].whole.shape[0], parts[x].start) for x in value.operands if x in parts}
    if len(places) > 1 or any(x.shape[:1] != value.shape[:1] for x in value.operands):
        return None
    in_order = isinstance(value, ir.Slice) and value.starts[0] == 0
    if not (in_order or isinstance(value, ir.Elementwise | ir.Reshape | ir.Broadcast | ir.Pad | ir.Concat | ir.Reduce)):
        return None
    ((batch, start),) = places
    operands = tuple(parts[x].whole if x in parts else _padded(x, batch, start) for x in value.operands)
    return _Part(replace(value, operands=operands, shape=with_extent(value.shape, [0], batch)), start)


def _padded(x: ir.Value, batch: int, start: int) -> ir.Value:
    shape = with_extent(x.shape, [0], batch)
    if 0 in stretched_axes(x):
        return ir.broadcast_to(narrowed(x, [0]), shape)
    return place(x, [start] + [0] * (x.rank - 1), shape)


def _joined(join: ir.Concat, parts: dict[ir.Value, _Part]) -> _Part | None:
    """For pieces that lie in the concatenation as they do in their batch."""
    pieces = list(zip(join.operands, accumulate((x.shape[0] for x in join.operands), initial=0), strict=False))
    (batch, start), *others = {(parts[x].whole.shape[0], parts[x].start - at) for x, at in pieces if x in parts}
    if others or not 0 <= start <= batch - join.shape[0]:
        return None
    whole = ir.full(with_extent(join.shape, [0], batch), 0, join.dtype)
    for x, at in pieces:
        whole = _masked(x, parts.get(x) or _Part(_padded(x, batch, start + at), start + at), whole)
    return _Part(whole, start)


def _is_put_back(value: ir.Value, parts: dict[ir.Value, _Part]) -> TypeGuard[ir.Pad]:
    if not isinstance(value, ir.Pad):
        return False
    whole, start = parts[value.operand]
    return (whole.shape[0], start) == (value.shape[0], value.before[0])


def _masked(x: ir.Value, part: _Part, elsewhere: ir.Value | int = 0) -> ir.Value:
    row = ir.iota(part.whole.shape[:1] + (1,) * (x.rank - 1))
    return ir.select((row >= part.start) & (row < part.start + x.shape[0]), part.whole, elsewhere)
