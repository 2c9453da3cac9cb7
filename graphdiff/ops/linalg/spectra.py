"""QR, singular value and Hermitian eigenvalue decompositions. Each is a host step on NumPy's LAPACK.

Where the input does not fix the vectors (the phase of a complex one, a basis for a repeated value or for the extra
columns of `full_matrices`), a gradient is right for any function that does not depend on that choice.
"""

from typing import Any, NamedTuple

import numpy as np

from graphdiff.graph import HostOp, Operation, RegisterGradient, Tensor, TensorSpec, create_op, register_op
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import shape
from graphdiff.ops.linalg.diagonals import matrix_diag, matrix_diag_part, matrix_dims
from graphdiff.ops.linalg.matmul import matmul
from graphdiff.ops.linalg.matrices import adjoint
from graphdiff.ops.linalg.solving import OnSquares, finite, lower_half, matrix_triangular_solve
from graphdiff.ops.math.arithmetic import reciprocal_no_nan
from graphdiff.ops.math.casts import cast, real


def _batched(x: TensorSpec, *shapes: tuple[Any, ...]) -> list[TensorSpec]:
    return [TensorSpec(x.dtype, None if x.shape is None else x.shape[:-2] + dims) for dims in shapes]


class OnRectangles(HostOp):
    """An op on a batch of matrices of any shape."""

    def extents(self, x: TensorSpec) -> tuple[Any, Any, Any]:
        """The rows, the columns, and the lesser of the two."""
        self.require_kind(x, "fc")
        _, rows, columns = matrix_dims(x)
        return rows, columns, None if None in (rows, columns) else min(rows, columns)


@register_op("Qr")
class Qr(OnRectangles):
    """`Q` with orthonormal columns and an upper triangular `R`, whose product is the input."""

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        rows, columns, least = self.extents(x)
        inner = rows if self.full_matrices else least
        return _batched(x, (rows, inner), (inner, columns))

    def compute(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.linalg.qr(x, "complete" if self.full_matrices else "reduced")


@register_op("Svd")
class Svd(OnRectangles):
    """The singular values in descending order, and the left and right singular vectors if `compute_uv`."""

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        rows, columns, least = self.extents(x)
        if not self.compute_uv:
            return _batched(x, (least,)) + [TensorSpec(x.dtype, [0])] * 2
        return _batched(x, (least,), *((n, n if self.full_matrices else least) for n in (rows, columns)))

    def compute(self, x: np.ndarray) -> list[Any]:
        if not self.compute_uv:
            return [np.linalg.svdvals(finite(x)), [], []]
        u, s, vh = np.linalg.svd(finite(x), self.full_matrices)
        return [s, u, vh.mT.conj()]


@register_op("SelfAdjointEigV2")
class SelfAdjointEig(OnSquares):
    """From the lower triangle of a Hermitian matrix, its ascending eigenvalues, and its eigenvectors if `compute_v`."""

    def infer(self, x: TensorSpec) -> list[TensorSpec]:
        size = self.square_dims(x)[1]
        values, vectors = _batched(x, (size,), (size, size))
        return [values, vectors if self.compute_v else TensorSpec(x.dtype, [0])]

    def compute(self, x: np.ndarray) -> Any:
        x = finite(np.tril(x))
        return np.linalg.eigh(x) if self.compute_v else [np.linalg.eigvalsh(x), []]


class Factors(NamedTuple):
    q: Tensor
    r: Tensor


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Factors:
    """`q` with orthonormal columns and an upper triangular `r`. With `full_matrices`, `q` is square."""
    return Factors(*create_op("Qr", [input], name, full_matrices=bool(full_matrices)).outputs)


def svd(tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None) -> Any:
    """`(s, u, v)` with `tensor == u @ diag(s) @ adjoint(v)` and `s` descending, or `s` alone without `compute_uv`."""
    s, u, v = create_op("Svd", [tensor], name, full_matrices=bool(full_matrices), compute_uv=bool(compute_uv)).outputs
    return (real(s), u, v) if compute_uv else real(s)


def self_adjoint_eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """The ascending eigenvalues of Hermitian matrices, and the eigenvectors as columns. It reads the lower triangle."""
    values, vectors = create_op("SelfAdjointEigV2", [tensor], name, compute_v=True).outputs
    return values, vectors


def self_adjoint_eigvals(tensor: Any, name: str | None = None) -> Tensor:
    """The eigenvalues that `self_adjoint_eig` gives."""
    return create_op("SelfAdjointEigV2", [tensor], name, compute_v=False).outputs[0]


def _without_imaginary_part(z: Tensor) -> Tensor:
    return cast(real(z), z.dtype)


def _inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]) at (i, j), and 0 where the two are equal."""
    return reciprocal_no_nan(values[..., None, :] - values[..., None])


def _thinned(basis: Tensor, grad: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
    """The first columns of a square basis, and their gradient. The others turn to stay orthogonal to them."""
    first, rest = basis[..., :count], basis[..., count:]
    return first, grad[..., :count] - matmul(rest, matmul(grad[..., count:], first, adjoint_a=True))


@RegisterGradient("Qr")
def _QrGrad(op: Operation, for_q: Tensor, for_r: Tensor) -> Tensor:
    q, r = op.outputs
    count = shape(matrix_diag_part(r))[-1]
    if op.attrs["full_matrices"]:
        (q, for_q), r, for_r = _thinned(q, for_q, count), r[..., :count, :], for_r[..., :count, :]
    # The columns past the square part are Q^H times those of the input.
    square, for_square, for_rest = r[..., :count], for_r[..., :count], for_r[..., count:]
    for_q += matmul(op.inputs[0][..., count:], for_rest, adjoint_b=True)
    half = lower_half(matmul(square, for_square, adjoint_b=True) - matmul(for_q, q, adjoint_a=True))
    solved = matrix_triangular_solve(square, adjoint(for_q + matmul(q, half + adjoint(half))), lower=False)
    return concat([adjoint(solved), matmul(q, for_rest)], -1)


@RegisterGradient("Svd")
def _SvdGrad(op: Operation, for_s: Tensor, for_u: Tensor, for_v: Tensor) -> Tensor:
    for_s = _without_imaginary_part(for_s)
    if not op.attrs["compute_uv"]:
        _, u, v = svd(op.inputs[0])
        return matmul(u * for_s[..., None, :], v, adjoint_b=True)
    s, u, v = op.outputs
    if op.attrs["full_matrices"]:
        (u, for_u), (v, for_v) = _thinned(u, for_u, shape(s)[-1]), _thinned(v, for_v, shape(s)[-1])
    within_u, within_v = matmul(u, for_u, adjoint_a=True), matmul(v, for_v, adjoint_a=True)
    turn_u, turn_v, inverse = within_u - adjoint(within_u), within_v - adjoint(within_v), reciprocal_no_nan(s)
    if s.dtype.is_complex:
        for_s += 0.25 * matrix_diag_part(turn_u - turn_v) * inverse
    middle = (turn_u * s[..., None, :] + s[..., None] * turn_v) * _inverse_gaps(s * s) + matrix_diag(for_s)
    beyond_u = (for_u - matmul(u, within_u)) * inverse[..., None, :]
    beyond_v = (for_v - matmul(v, within_v)) * inverse[..., None, :]
    return matmul(matmul(u, middle) + beyond_u, v, adjoint_b=True) + matmul(u, beyond_v, adjoint_b=True)


@RegisterGradient("SelfAdjointEigV2")
def _SelfAdjointEigGrad(op: Operation, for_values: Tensor, for_vectors: Tensor) -> Tensor:
    middle = matrix_diag(_without_imaginary_part(for_values))
    if op.attrs["compute_v"]:
        values, vectors = op.outputs
        middle += _inverse_gaps(values) * matmul(vectors, for_vectors, adjoint_a=True)
    else:
        vectors = self_adjoint_eig(op.inputs[0])[1]
    whole = matmul(vectors, matmul(middle, vectors, adjoint_b=True))
    return lower_half(whole + adjoint(whole))
