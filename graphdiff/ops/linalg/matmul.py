"""Products of matrices, and of batches of them."""

from typing import Any

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    broadcast_dims,
    convert_matching,
    is_known,
    register_op,
)
from graphdiff.ops.arrays.broadcasting import sum_like
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.math.casts import cast, conj, conjugated


def _swapped(x: ir.Value) -> ir.Value:
    return ir.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])


class Product(Op):
    """A product over the last two axes of each input, which may be swapped first."""

    input_names = ("a", "b")

    def matrix_shape(self, a: TensorSpec, b: TensorSpec, swap_a: bool, swap_b: bool) -> tuple[Any, Any]:
        """The rows and columns of each product."""
        self.require_same_dtype(a, b)
        self.require_kind(a, "iufc")
        rows, depth = (a.shape or (None, None))[-2:][:: -1 if swap_a else 1]
        other_depth, columns = (b.shape or (None, None))[-2:][:: -1 if swap_b else 1]
        if depth != other_depth and None not in (depth, other_depth):
            hint = f"\nThe shapes would fit with transpose_b={not swap_b}." if depth == columns else ""
            raise ValueError(f"inner dimensions differ ({depth} and {other_depth}){hint}")
        return rows, columns


@register_op("MatMul")
class MatMul(Product):
    """The product of two matrices, each of which may be transposed."""

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        self.require_rank(a, 2)
        self.require_rank(b, 2)
        return TensorSpec(a.dtype, self.matrix_shape(a, b, self.transpose_a, self.transpose_b))

    def lower(self, a: ir.Value, b: ir.Value) -> ir.Value:
        return ir.contract(_swapped(a) if self.transpose_a else a, _swapped(b) if self.transpose_b else b)


@register_op("BatchMatMulV2")
class BatchMatMul(Product):
    """Products over the last two axes, of each matrix or its adjoint. The other axes broadcast."""

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:
        if a.rank in (0, 1) or b.rank in (0, 1):
            raise ValueError("each input must have at least two axes")
        matrix = self.matrix_shape(a, b, self.adj_x, self.adj_y)
        batch = broadcast_dims(a.shape and a.shape[:-2], b.shape and b.shape[:-2])
        return TensorSpec(a.dtype, None if batch is None else batch + matrix)

    def lower(self, a: ir.Value, b: ir.Value) -> ir.Value:
        a, b = (_swapped(conjugated(x)) if adjoint else x for x, adjoint in [(a, self.adj_x), (b, self.adj_y)])
        if all(extent == 1 for extent in b.shape[:-2]):
            return ir.reshape(ir.contract(a, ir.reshape(b, b.shape[-2:])), self.result_shape)
        batch = self.result_shape[:-2]
        a, b = (ir.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b))
        return ir.contract(a, b, len(batch))


def matmul(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
    output_type: Any = None,
) -> Tensor:
    """The matrix product over the last two axes. Any axes before them are a batch, and broadcast.

    It is computed in `output_type`, if that is given. `a_is_sparse` and `b_is_sparse` are hints that change nothing.
    """
    if (transpose_a and adjoint_a) or (transpose_b and adjoint_b):
        raise ValueError("matmul can transpose an input or take its adjoint, not both")
    a, b = convert_matching(a, b)
    if output_type is not None:
        a, b = cast(a, output_type), cast(b, output_type)
    swap_a, swap_b = bool(transpose_a or adjoint_a), bool(transpose_b or adjoint_b)
    if all(x.spec.shape is not None and x.spec.rank <= 2 for x in (a, b)):
        inputs = [conj(a) if adjoint_a else a, conj(b) if adjoint_b else b]
        return apply_op("MatMul", inputs, name, transpose_a=swap_a, transpose_b=swap_b)
    inputs = [conj(a) if transpose_a else a, conj(b) if transpose_b else b]
    return apply_op("BatchMatMulV2", inputs, name or "MatMul", adj_x=swap_a, adj_y=swap_b)


@RegisterGradient("MatMul")
def _MatMulGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    (a, b), swap_a, swap_b = op.inputs, op.attrs["transpose_a"], op.attrs["transpose_b"]
    for_a = for_b = None
    if needs_gradient(a):
        for_a = matmul(conj(b), grad, swap_b, True) if swap_a else matmul(grad, conj(b), False, not swap_b)
    if needs_gradient(b):
        for_b = matmul(grad, conj(a), True, swap_a) if swap_b else matmul(conj(a), grad, not swap_a)
    return [for_a, for_b]


@RegisterGradient("BatchMatMulV2")
def _BatchMatMulGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    (a, b), adjoint_a, adjoint_b = op.inputs, op.attrs["adj_x"], op.attrs["adj_y"]
    for_a = for_b = None
    if needs_gradient(a):
        for_a = _product(b, grad, adjoint_b, True) if adjoint_a else _product(grad, b, False, not adjoint_b)
        for_a = sum_like(for_a, a)
    if needs_gradient(b):
        if b.spec.rank == 2 and is_known(b.spec.shape) and 0 not in b.spec.shape and not adjoint_a:
            # One matrix serves the whole batch, so its gradient is one product over all the rows.
            depth, columns = b.spec.shape[:: -1 if adjoint_b else 1]
            a, grad = reshape(a, [-1, depth]), reshape(grad, [-1, columns])
        for_b = _product(grad, a, True, adjoint_a) if adjoint_b else _product(a, grad, not adjoint_a, False)
        for_b = sum_like(for_b, b)
    return [for_a, for_b]


def _product(a: Tensor, b: Tensor, adjoint_a: bool, adjoint_b: bool) -> Tensor:
    return matmul(a, b, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
