"""Computes only the part of a value that its one user, a slice, keeps. This is exact.

A derivative along one input is a column of the gradient, and the other columns are often never read.
"""

from collections import Counter
from dataclasses import replace

from codegen import ir
from codegen.passes.simplify.views import slice_ranges, take


def narrowed_slices(values: list[ir.Value], users: Counter[ir.Value]) -> dict[ir.Value, ir.Value]:
    """A replacement for each slice of work that nothing else needs."""
    slices = (x for x in values if isinstance(x, ir.Slice) and x.size < x.operand.size)
    return {view: _narrow(view, users) for view in slices if _is_private(view.operand, users)}


def _is_private(value: ir.Value, users: Counter[ir.Value]) -> bool:
    if isinstance(value, ir.Contract) and value.operands[0] is value.operands[1]:
        return False
    return isinstance(value, (ir.Elementwise, ir.Contract)) and users[value] == 1


def _narrow(view: ir.Slice, users: Counter[ir.Value]) -> ir.Value:
    """Private values form a tree, so each is wanted in just one way."""
    wanted = [(view.operand, slice_ranges(view))]
    for value, ranges in wanted:
        for operand, part in dict(_operand_ranges(value, ranges)).items():
            if _is_private(operand, users) and part != list(map(range, operand.shape)):
                wanted.append((operand, part))
    narrow: dict[ir.Value, ir.Value] = {}
    for value, ranges in reversed(wanted):
        with ir.originating_from(value.origin):
            operands = [narrow[x] if x in narrow else take(x, part) for x, part in _operand_ranges(value, ranges)]
        narrow[value] = replace(value, operands=tuple(operands), shape=tuple(map(len, ranges)))
    return narrow[view.operand]


def _operand_ranges(value: ir.Value, ranges: list[range]) -> list[tuple[ir.Value, list[range]]]:
    if not isinstance(value, ir.Contract):
        return [(operand, ranges) for operand in value.operands]
    left, right = value.operands
    rows_end = left.rank - value.depth_rank
    depth = list(map(range, left.shape[rows_end:]))
    return [(left, ranges[:rows_end] + depth), (right, ranges[: value.batch_rank] + depth + ranges[rows_end:])]
