"""Simple things to do with a batch of matrices: transposes, bands, traces and identities."""

import math
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_to_tensor,
    dtypes,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arguments import extent_list
from graphdiff.ops.arrays.broadcasting import broadcast_to
from graphdiff.ops.arrays.fills import arange
from graphdiff.ops.arrays.indicators import one_hot
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import shape
from graphdiff.ops.arrays.transposing import swap_axes
from graphdiff.ops.linalg.diagonals import diagonal_numbers, matrix_diag_part, matrix_dims
from graphdiff.ops.math.reductions import reduce_sum


@register_op("MatrixBandPart")
class MatrixBandPart(Op):
    """The matrices, zero outside a number of diagonals below and above the main one. A negative number keeps all."""

    input_names = ("input", "num_lower", "num_upper")

    def infer(self, x: TensorSpec, *counts: TensorSpec) -> TensorSpec:
        self.require_kind(x, "biufc")
        matrix_dims(x)
        for count in counts:
            self.require_kind(count, "iu")
            self.require_rank(count, 0)
        return x

    def lower(self, x: ir.Value, lower: ir.Value, upper: ir.Value) -> ir.Value:
        k, lower, upper = diagonal_numbers(*x.shape[-2:]), ir.cast(lower, np.int64), ir.cast(upper, np.int64)
        return ir.select(((lower < 0) | (-k <= lower)) & ((upper < 0) | (k <= upper)), x, 0)


@register_op("Diag")
class Diag(Op):
    """A tensor with the input's shape twice over, which holds `x[i]` at `(i, i)` and is zero elsewhere."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_kind(x, "iufc")
        if x.rank == 0:
            raise ValueError("the diagonal must have an axis")
        return TensorSpec(x.dtype, x.shape and x.shape * 2)

    def lower(self, x: ir.Value) -> ir.Value:
        matrix = ir.select(ir.equal(diagonal_numbers(x.size, x.size), 0), ir.reshape(x, [x.size]), 0)
        return ir.reshape(matrix, self.result_shape)


@register_op("DiagPart")
class DiagPart(Op):
    """The elements at `(i, i)` of a tensor that has one shape twice over."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        if x.shape is not None and (x.rank == 0 or x.rank % 2):
            raise ValueError("the rank must be even and not 0")
        return TensorSpec(x.dtype, x.shape and merge_dims(x.shape[: x.rank // 2], x.shape[x.rank // 2 :]))

    def lower(self, x: ir.Value) -> ir.Value:
        every = slice(None, None, math.prod(self.result_shape) + 1)
        return ir.reshape(ir.slice_axis(ir.reshape(x, [x.size]), 0, every), self.result_shape)


def matrix_band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """The matrices with only `num_lower` diagonals below the main one and `num_upper` above. -1 keeps them all."""
    return apply_op("MatrixBandPart", [input, num_lower, num_upper], name)


def diag(diagonal: Any, name: str | None = None) -> Tensor:
    """A tensor of twice the rank that holds `diagonal[i]` at `(i, i)`. For batches of matrices, see `matrix_diag`."""
    return apply_op("Diag", [diagonal], name)


def diag_part(input: Any, name: str | None = None) -> Tensor:
    """The elements that `diag` places."""
    return apply_op("DiagPart", [input], name)


def matrix_transpose(a: Any, name: str | None = "matrix_transpose", conjugate: bool = False) -> Tensor:
    """`a` with its last two axes exchanged."""
    with name_scope(name, "matrix_transpose", [a]):
        return swap_axes(convert_to_tensor(a), -2, -1, conjugate=conjugate)


def adjoint(matrix: Any, name: str | None = None) -> Tensor:
    """The conjugate transpose of each matrix."""
    return matrix_transpose(matrix, name or "adjoint", conjugate=True)


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of the main diagonal of each matrix."""
    with name_scope(name, "Trace", [x]) as scope:
        return reduce_sum(matrix_diag_part(x), -1, name=scope)


def eye(
    num_rows: Any,
    num_columns: Any = None,
    batch_shape: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """A matrix with ones on the main diagonal and zeros elsewhere, or a batch of them."""
    with name_scope(name, "eye", [num_rows, num_columns, batch_shape]):
        rows = convert_to_tensor(num_rows)
        matrix = one_hot(arange(rows), rows if num_columns is None else num_columns, dtype=dtype)
        if batch_shape is None:
            return matrix
        batch = convert_to_tensor(extent_list(batch_shape))
        return broadcast_to(matrix, concat([batch, shape(matrix, out_type=batch.dtype)], 0))


@RegisterGradient("MatrixBandPart")
def _MatrixBandPartGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [matrix_band_part(grad, op.inputs[1], op.inputs[2]), None, None]


@RegisterGradient("Diag")
def _DiagGrad(op: Operation, grad: Tensor) -> Tensor:
    return diag_part(grad)


@RegisterGradient("DiagPart")
def _DiagPartGrad(op: Operation, grad: Tensor) -> Tensor:
    return diag(grad)
