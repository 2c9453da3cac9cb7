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

    moved: dict[ir.Value, None] = {}
    for value in matrices:
        base = multiples[value].base
        if base and base.value is not value:
            follows = isinstance(value, ir.Elementwise) and any(x in moved for x in value.operands)
            if follows or (base in shared and base.parts and base.value.shape == value.shape):
                moved[value] = None
    if not moved:
        return {}
    wanted = {*roots, *(x for value in values if value not in moved for x in value.operands)}
    replacements = {}
    for value in filter(wanted.__contains__, moved):
        with ir.originating_from(value.origin):
            replacements[value] = _written(multiples[value], value.shape, value.dtype)
    for term in terms:
        if (left := term.operand.operand) in moved:
            with ir.originating_from(term.origin):
                replacements[term] = _sum_over_rows(term, multiples[left], multiples[term.operands[1]])
    return replacements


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


def _sum_over_rows(term: ir.Value, left: Multiple, right: Multiple) -> ir.Value:
    """With all scales on the right, terms that share a base on the left can be merged."""
    scaled = Multiple(right.base, left.factor * right.factor, left.scalars + right.scalars)
    bare = _written(Multiple(left.base), term.operand.shape[::-1], term.dtype)
    return ir.contract(ir.transpose(bare, [1, 0]), _written(scaled, term.operands[1].shape, term.dtype))


def _written(multiple: Multiple, shape: ir.Shape, dtype: np.dtype) -> ir.Value:
    base, factor, scalars = multiple
    if base and factor == 1 and not scalars:
        return ir.broadcast_to(base.value, shape)
    scale = reduce(mul, scalars, ir.constant(float(factor), dtype))
    return ir.broadcast_to(scale if base is None else base.value * scale, shape)
