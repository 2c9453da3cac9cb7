"""Linear systems, inverses, determinants and Cholesky factors. Each is a host step on NumPy's LAPACK."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from graphdiff.graph import (
    HostOp,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    broadcast_dims,
    convert_matching,
    create_op,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.ops.arrays.broadcasting import sum_like
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.linalg import matrices
from graphdiff.ops.linalg.diagonals import matrix_diag_part, matrix_dims, matrix_set_diag
from graphdiff.ops.linalg.matmul import matmul
from graphdiff.ops.math.casts import conj, imag, make_complex, real
from graphdiff.ops.math.reductions import reduce_sum

_SUBSTITUTION_BLOCK = 64
"""Larger triangular systems are halved, so that most of the work is in matrix products."""


class OnSquares(HostOp):
    """An op on a batch of square matrices."""

    def square_dims(self, x: TensorSpec) -> tuple[Any, Any]:
        """The batch shape, and the size of each matrix."""
        self.require_kind(x, "fc")
        batch, rows, columns = matrix_dims(x)
        if rows != columns and None not in (rows, columns):
            raise ValueError(f"the matrices must be square, not {rows} by {columns}")
        return batch, columns if rows is None else rows

    def infer(self, x: TensorSpec) -> Any:
        batch, size = self.square_dims(x)
        return TensorSpec(x.dtype, None if batch is None else (*batch, size, size))


def finite(x: np.ndarray) -> np.ndarray:
    """`x`, checked: LAPACK's iterations need not end on other input."""
    if not np.isfinite(x).all():
        raise ValueError("the matrix has an element that is infinite or NaN")
    return x


def _spreading_nan(function: Callable[..., np.ndarray], x: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """NaN for each matrix that holds one. LAPACK's search for a pivot can take such a matrix to be singular."""
    spoilt = np.isnan(x).any((-2, -1))
    if not spoilt.any():
        return function(x, *others)
    result = function(np.where(spoilt[..., None, None], np.eye(x.shape[-1], dtype=x.dtype), x), *others)
    return np.where(spoilt if np.ndim(result) == spoilt.ndim else spoilt[..., None, None], np.nan, result)


def _adjoint_if(wanted: bool, x: np.ndarray) -> np.ndarray:
    return x.mT.conj() if wanted else x


@register_op("Cholesky")
class Cholesky(OnSquares):
    """The lower triangular `L` with `L L^H = A`, from the lower triangle of a positive definite `A`."""

    def compute(self, x: np.ndarray) -> np.ndarray:
        return np.linalg.cholesky(x)


@register_op("MatrixInverse")
class MatrixInverse(OnSquares):
    """The inverse of each matrix, or of its adjoint."""

    def compute(self, x: np.ndarray) -> np.ndarray:
        return _spreading_nan(np.linalg.inv, _adjoint_if(self.adjoint, x))


@register_op("MatrixDeterminant")
class MatrixDeterminant(OnSquares):
    """The determinant of each matrix."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, self.square_dims(x)[0])

    def compute(self, x: np.ndarray) -> np.ndarray:
        return _spreading_nan(np.linalg.det, x)


@register_op("Cofactors")
class Cofactors(OnSquares):
    """The conjugate of each matrix's cofactors, which is the gradient of its determinant even if it is singular."""

    def compute(self, x: np.ndarray) -> np.ndarray:
        return _spreading_nan(self._of_numbers, x.astype(np.result_type(x, np.float64)))

    @staticmethod
    def _of_numbers(x: np.ndarray) -> np.ndarray:
        try:
            return (np.linalg.det(x)[..., None, None] * np.linalg.inv(x)).mT.conj()
        except np.linalg.LinAlgError:
            u, s, vh = np.linalg.svd(finite(x))
            others = np.where(np.eye(s.shape[-1]), 1, s[..., None, :]).prod(-1)
            return np.linalg.det(u @ vh).conj()[..., None, None] * (u * others[..., None, :]) @ vh


@register_op("LogMatrixDeterminant")
class LogMatrixDeterminant(OnSquares):
    """The sign of each determinant, and the logarithm of its magnitude."""

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        return [TensorSpec(x.dtype, self.square_dims(x)[0])] * 2

    def compute(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        spoilt = np.isnan(x).any((-2, -1))
        sign, logarithm = np.linalg.slogdet(x)
        return np.where(spoilt, np.nan, sign), np.where(spoilt, np.nan, logarithm)


@register_op("MatrixSolve")
class MatrixSolve(OnSquares):
    """The `X` with `A X = B`, or with the adjoint of `A`."""

    input_names = ("matrix", "rhs")
    combine_batches = staticmethod(merge_dims)

    def infer(self, a: TensorSpec, b: TensorSpec) -> TensorSpec:  # type: ignore[override]
        self.require_same_dtype(a, b)
        (batch, size), (other_batch, rows, columns) = self.square_dims(a), matrix_dims(b)
        if size != rows and None not in (size, rows):
            raise ValueError(f"the matrix has {size} rows, but the right side has {rows}")
        batch = self.combine_batches(batch, other_batch)
        return TensorSpec(a.dtype, None if batch is None else (*batch, rows if size is None else size, columns))

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return _spreading_nan(np.linalg.solve, _adjoint_if(self.adjoint, a), b)


@register_op("MatrixTriangularSolve")
class MatrixTriangularSolve(MatrixSolve):
    """Like MatrixSolve, but it reads only the lower or the upper triangle of `A`, and batches broadcast."""

    combine_batches = staticmethod(broadcast_dims)

    def compute(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a = _adjoint_if(self.adjoint, a)
        if self.lower == self.adjoint:
            return _back_substituted(a, b)
        return _back_substituted(a[..., ::-1, ::-1].copy(), b[..., ::-1, :])[..., ::-1, :]


def _back_substituted(upper: np.ndarray, b: np.ndarray) -> np.ndarray:
    """NumPy has no triangular solver, but its LU factorisation leaves an upper triangle as it is."""
    if upper.shape[-1] <= _SUBSTITUTION_BLOCK:
        return np.linalg.solve(np.triu(upper), b)
    half = upper.shape[-1] // 2
    tail = _back_substituted(upper[..., half:, half:], b[..., half:, :])
    head = _back_substituted(upper[..., :half, :half], b[..., :half, :] - upper[..., :half, half:] @ tail)
    return np.concatenate([head, tail], -2)


class SignAndLog(NamedTuple):
    sign: Tensor
    log_abs_determinant: Tensor


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower triangular `L` with `L @ adjoint(L) == input`. A run fails unless that is positive definite."""
    return apply_op("Cholesky", [input], name)


def matrix_inverse(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix, or of its adjoint. A run fails if one is singular."""
    return apply_op("MatrixInverse", [input], name, adjoint=bool(adjoint))


def matrix_determinant(input: Any, name: str | None = None) -> Tensor:
    """The determinant of each matrix. At a singular one, a run of its second derivative fails."""
    return apply_op("MatrixDeterminant", [input], name)


def slogdet(input: Any, name: str | None = None) -> SignAndLog:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return SignAndLog(*create_op("LogMatrixDeterminant", [input], name).outputs)


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """The logarithm of the magnitude of each determinant."""
    return slogdet(matrix, name or "logdet").log_abs_determinant


def matrix_solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The `x` with `matrix @ x == rhs`, or with the matrix's adjoint. A run fails if a matrix is singular."""
    return apply_op("MatrixSolve", convert_matching(matrix, rhs), name, adjoint=bool(adjoint))


def matrix_triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """`matrix_solve` with the lower or the upper triangle of `matrix`. Batch axes broadcast."""
    inputs = convert_matching(matrix, rhs)
    return apply_op("MatrixTriangularSolve", inputs, name, lower=bool(lower), adjoint=bool(adjoint))


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """The `x` with `a @ x == rhs`, given `cholesky(a)`."""
    with name_scope(name, "cholesky_solve", [chol, rhs]):
        chol, rhs = convert_matching(chol, rhs)
        return matrix_triangular_solve(chol, matrix_triangular_solve(chol, rhs), adjoint=True)


def lower_half(x: Tensor) -> Tensor:
    """The lower triangles, with half of the diagonal."""
    return matrix_set_diag(matrices.matrix_band_part(x, -1, 0), 0.5 * matrix_diag_part(x))


@RegisterGradient("Cholesky")
def _CholeskyGrad(op: Operation, grad: Tensor) -> Tensor:
    factor = op.outputs[0]
    left = matrix_triangular_solve(factor, lower_half(matmul(factor, grad, adjoint_a=True)), adjoint=True)
    both = matrix_triangular_solve(factor, matrices.adjoint(left), adjoint=True)
    return 0.5 * (both + matrices.adjoint(both))


@RegisterGradient("MatrixInverse")
def _MatrixInverseGrad(op: Operation, grad: Tensor) -> Tensor:
    inverse, flipped = op.outputs[0], op.attrs["adjoint"]
    return -matmul(inverse, matmul(grad, inverse, adjoint_a=flipped, adjoint_b=not flipped), adjoint_a=not flipped)


@RegisterGradient("MatrixDeterminant")
def _MatrixDeterminantGrad(op: Operation, grad: Tensor) -> Tensor:
    return grad[..., None, None] * apply_op("Cofactors", op.inputs)


@RegisterGradient("Cofactors")
def _CofactorsGrad(op: Operation, grad: Tensor) -> Tensor:
    cofactors, inverse = op.outputs[0], matrix_inverse(op.inputs[0], adjoint=True)
    overlap = reduce_sum(conj(grad) * cofactors, [-2, -1], keepdims=True)
    return overlap * inverse - matmul(cofactors, matmul(grad, inverse, adjoint_a=True))


@RegisterGradient("LogMatrixDeterminant")
def _LogMatrixDeterminantGrad(op: Operation, for_sign: Tensor, grad: Tensor) -> Tensor:
    if grad.dtype.is_complex:
        grad = make_complex(real(grad), imag(for_sign * conj(op.outputs[0])))
    return grad[..., None, None] * matrix_inverse(op.inputs[0], adjoint=True)


@RegisterGradient("MatrixSolve")
@RegisterGradient("MatrixTriangularSolve")
def _MatrixSolveGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    (a, b), x, flipped = op.inputs, op.outputs[0], op.attrs["adjoint"]
    for_b = apply_op(op.type, [a, grad], None, **op.attrs | {"adjoint": not flipped})
    if not needs_gradient(a):
        return [None, sum_like(for_b, b)]
    for_a = -(matmul(x, for_b, adjoint_b=True) if flipped else matmul(for_b, x, adjoint_b=True))
    if "lower" in op.attrs:
        for_a = matrices.matrix_band_part(for_a, *((-1, 0) if op.attrs["lower"] else (0, -1)))
    return [sum_like(for_a, a), sum_like(for_b, b)]
