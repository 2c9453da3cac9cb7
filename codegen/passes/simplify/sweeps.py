"""Merges sweeps through a network that are multiples of each other, so that their matrix products are done once.

Differentiating a derivative again repeats its sweeps, with each row scaled by what the loss makes of that row. Here the
scale is applied last: `((s * x) @ a * y) @ b` becomes `s * ((x @ a * y) @ b)`. A chain of products and the factors
between them is treated as one product, so its rounding changes, and a row with an infinite scale may have NaN and
infinity in other places. Nothing is regrouped unless that saves a matrix product.
"""

from collections import Counter
from functools import reduce
from operator import mul

import numpy as np

from codegen import ir
from codegen.passes.simplify.multiples import Base, Multiple, Multiples


def merged_sweeps(values: list[ir.Value], roots: list[ir.Value]) -> dict[ir.Value, ir.Value]:
    """A replacement for each value that becomes a multiple of another."""
    matrices = [x for x in values if x.rank == 2 and x.dtype.kind == "f"]
    terms = [x for x in matrices if _is_sum_over_rows(x)]
    matrices = [x for x in matrices if x.shape[1] > 1 and not _is_sum_over_rows(x)]
    products = [x for x in matrices if isinstance(x, ir.Contract) and x.shape[0] > 1]
    if len({(x.operands[1], x.shape) for x in products}) == len(products):
        return {}
    multiples = Multiples()
    for value in matrices:
        with ir.originating_from(value.origin):
            multiples.add(value)
    counts = Counter(multiples[x].base for x in products)
    shared = _with_parts([base for base, count in counts.items() if base and count > 1])

    moved = _to_move(matrices, multiples, shared)
    if not moved:
        return {}
    wanted = {*roots, *(x for value in values if value not in moved for x in value.operands)}
    replacements = {}
    for value in filter(wanted.__contains__, moved):
        with ir.originating_from(value.origin):
            replacements[value] = _written(multiples[value], value.shape, value.dtype)
    for term in terms:
        left, right = term.operand.operand, term.operands[1]
        if left in moved:
            with ir.originating_from(term.origin):
                replacements[term] = _sum_over_rows(term, multiples[left], multiples[right] if right in moved else None)
    return replacements


def _to_move(matrices: list[ir.Value], multiples: Multiples, shared: set[Base]) -> dict[ir.Value, None]:
    """The values whose bases are computed anyway, and the elementwise work on them, which is then scaled just once."""
    moved: dict[ir.Value, None] = {}
    needs_new_product: set[ir.Value] = set()
    for value in matrices:
        base = multiples[value].base
        if base is None or base.value is value:
            continue
        if base in shared and base.parts and base.value.shape == value.shape:
            moved[value] = None
        elif isinstance(value, ir.Contract):
            left = multiples[value.operand]
            is_same = left == Multiple(left.base) and (value.operand in moved or base.value.operand is value.operand)
            if not is_same and base not in shared:
                needs_new_product.add(value)
        elif any(x in needs_new_product for x in value.operands):
            needs_new_product.add(value)
        elif not isinstance(value, ir.Broadcast) and any(x in moved for x in value.operands):
            moved[value] = None
    return moved


def _with_parts(bases: list[Base]) -> set[Base]:
    found = set(bases)
    for base in bases:
        new = set(base.parts) - found
        found |= new
        bases += new
    return found


def _is_sum_over_rows(value: ir.Value) -> bool:
    """Whether it is `transpose(x) @ y`, as a term of a weight's gradient is."""
    is_product = isinstance(value, ir.Contract) and (value.batch_rank, value.depth_rank) == (0, 1)
    return is_product and isinstance(value.operand, ir.Transpose) and value.operand.rank == 2


def _sum_over_rows(term: ir.Value, left: Multiple, right: Multiple | None) -> ir.Value:
    """With all scales on the right, terms that share a base on the left can be merged."""
    shape, dtype = term.operands[1].shape, term.dtype
    if right:
        scaled = _written(Multiple(right.base, left.factor * right.factor, left.scalars + right.scalars), shape, dtype)
    else:
        scaled = term.operands[1] * _written(left._replace(base=None), shape, dtype)
    return ir.contract(ir.transpose(_written(Multiple(left.base), term.operand.shape[::-1], dtype), [1, 0]), scaled)


def _written(multiple: Multiple, shape: ir.Shape, dtype: np.dtype) -> ir.Value:
    base, factor, scalars = multiple
    if base and factor == 1 and not scalars:
        return ir.broadcast_to(base.value, shape)
    scale = reduce(mul, scalars, ir.constant(float(factor), dtype))
    return ir.broadcast_to(scale if base is None else base.value * scale, shape)
