"""Rules for reductions and products.

These may regroup the terms of one sum, which changes its rounding and the sign of a zero total, and can avoid or cause
an overflow on the way.
"""

import math

import numpy as np

from codegen import ir
from codegen.ir.build import product_as_sum
from codegen.passes.simplify.engine import rewrite
from codegen.passes.simplify.matching import axis_groups, narrowed, stretched_axes

MOST_SUMMED_PRODUCTS = 27
"""Of two matrices' elements: enough for 3 by 3."""


@rewrite(ir.Reduce)
def reduce_one_element(total: ir.Reduce) -> ir.Value | None:
    return ir.reshape(total.operand, total.shape) if total.size == total.operand.size else None


@rewrite(ir.Scan)
def scan_one_element(scan: ir.Scan) -> ir.Value | None:
    return scan.operand if scan.shape[scan.axis] == 1 else None


@rewrite(ir.Reduce)
def reduce_before_broadcast(total: ir.Reduce) -> ir.Value | None:
    """Repeats multiply a sum, and leave a maximum or a minimum alone."""
    terms = total.operand
    axes = [axis for axis in stretched_axes(terms) if total.combiner != "mul" or axis not in total.axes]
    if not axes or total.dtype == np.float16:  # The count of repeats may not fit in a half.
        return None
    smaller = ir.reduce(total.combiner, narrowed(terms, axes), total.axes)
    if total.combiner == "add":
        repeats = math.prod(terms.shape[axis] for axis in axes if axis in total.axes)
        smaller = smaller * np.array(repeats).astype(total.dtype)
    return ir.broadcast_to(smaller, total.shape)


@rewrite(ir.Reduce)
def reduce_before_reshape(total: ir.Reduce) -> ir.Value | None:
    """Possible where the reshape mixes no reduced axis with a kept one. The terms then fuse into the reduction."""
    view = total.operand
    if not isinstance(view, ir.Reshape):
        return None
    axes = []
    for before, after in axis_groups(view.operand.shape, view.shape):
        if all(axis in total.axes for axis in after):
            axes += before
        elif any(axis in total.axes for axis in after):
            return None
    return ir.reshape(ir.reduce(total.combiner, view.operand, axes), total.shape)


@rewrite(ir.Reduce)
def reduce_before_transpose(total: ir.Reduce) -> ir.Value | None:
    view = total.operand
    if not isinstance(view, ir.Transpose):
        return None
    kept = [source for axis, source in enumerate(view.perm) if axis not in total.axes]
    result = ir.reduce(total.combiner, view.operand, [view.perm[axis] for axis in total.axes])
    return ir.transpose(result, map(sorted(kept).index, kept))


@rewrite(ir.Reduce)
def negate_after_sum(total: ir.Reduce) -> ir.Value | None:
    if total.combiner != "add" or not ir.is_call(total.operand, "neg"):
        return None
    return -ir.reduce("add", total.operand.operand, total.axes)


@rewrite(ir.Contract)
def negate_after_product(product: ir.Contract) -> ir.Value | None:
    for side, operand in enumerate(product.operands):
        if ir.is_call(operand, "neg"):
            operands = list(product.operands)
            operands[side] = operand.operand
            return -product.with_operands(operands)
    return None


@rewrite(ir.Contract)
def shallow_product_as_multiply(product: ir.Contract) -> ir.Value | None:
    """A product of depth 1 sums nothing."""
    left, right = product.operands
    batch, rows_end = product.batch_rank, left.rank - product.depth_rank
    if math.prod(left.shape[rows_end:]) != 1:
        return None
    rows = ir.reshape(left, product.shape[:rows_end] + (1,) * (product.rank - rows_end))
    columns = ir.reshape(right, product.shape[:batch] + (1,) * (rows_end - batch) + product.shape[rows_end:])
    return rows * columns


@rewrite(ir.Contract)
def small_products_as_sums(product: ir.Contract) -> ir.Value | None:
    """A batch of dot products, or of tiny matrices, is better as a reduction, which fuses and can run on a tile."""
    left = product.operand
    count, columns = math.prod(left.shape[: product.batch_rank]), product.shape[left.rank - product.depth_rank :]
    is_small = product.size == count or left.size * math.prod(columns) <= MOST_SUMMED_PRODUCTS * count
    if count == 1 or not is_small or product.dtype.kind != "f" or product.dtype == np.float16:
        return None
    return product_as_sum(product)


@rewrite(ir.Contract)
def broadcast_after_product(product: ir.Contract) -> ir.Value | None:
    """Repeated rows, columns or whole matrices are multiplied once."""
    left, right = product.operands
    batch, depth = product.batch_rank, product.depth_rank
    left_axes, right_axes = stretched_axes(left), stretched_axes(right)
    shared = [axis for axis in left_axes if axis < batch and axis in right_axes]
    rows = [axis for axis in left_axes if batch <= axis < left.rank - depth]
    columns = [axis for axis in right_axes if axis >= batch + depth]
    if not (shared or rows or columns):
        return None
    smaller = ir.contract(narrowed(left, shared + rows), narrowed(right, shared + columns), batch, depth)
    return ir.broadcast_to(smaller, product.shape)


@rewrite(ir.Contract)
def sum_before_product(product: ir.Contract) -> ir.Value | None:
    """A factor that is the same along the depth multiplies the other's sum.

    If that factor is infinite, terms of both signs no longer give NaN.
    """
    left, right = product.operands
    batch, depth = product.batch_rank, product.depth_rank
    shift = left.rank - depth - batch
    if product.dtype == np.float16:  # The sum alone may not fit in a half.
        return None
    if axes := [axis for axis in stretched_axes(left) if axis >= left.rank - depth]:
        summed = ir.reduce("add", right, [axis - shift for axis in axes], keepdims=True)
        return ir.contract(narrowed(left, axes), summed, batch, depth)
    if axes := [axis for axis in stretched_axes(right) if batch <= axis < batch + depth]:
        summed = ir.reduce("add", left, [axis + shift for axis in axes], keepdims=True)
        return ir.contract(summed, narrowed(right, axes), batch, depth)
    return None


@rewrite(ir.Contract)
def batch_as_rows(product: ir.Contract) -> ir.Value | None:
    """Matrices that all meet the same right factor are the rows of one product."""
    left, right = product.operands
    batch = product.batch_rank
    if batch == 0 or (right.shape[batch - 1] > 1 and batch - 1 not in stretched_axes(right)):
        return None
    shared = ir.reshape(narrowed(right, [batch - 1]), right.shape[: batch - 1] + right.shape[batch:])
    return ir.contract(left, shared, batch - 1, product.depth_rank)
