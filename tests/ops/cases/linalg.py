import numpy as np

import graphdiff as tf
from tests.support.derivatives import Case, uniform, uniform_complex

A, CUBE = uniform((3, 4)), uniform((2, 3, 4))
SQUARES, RIGHT = uniform_complex((2, 3, 3), -0.4, 0.4) + np.eye(3), uniform_complex((2, 3, 2))
EQUATIONS = ["...ij,...kj->ki...", "aii,bij->j", "aij,bkl->lia"]


def adjoint(x):
    return x.mT.conj()


def gram(x):
    return tf.matmul(x, x, adjoint_b=True)


def projector(columns):
    """It is the same for every basis of the columns."""
    return gram(columns) if tf.is_tensor(columns) else columns @ adjoint(columns)


def of_svd(s, u, v):
    return [s, projector(u[:, :1]), projector(u[:, 2:]), projector(v[:, 1:2]), u[0, 0] * conj(v[1, 0])]


def conj(z):
    return tf.conj(z) if tf.is_tensor(z) else z.conj()


def numpy_svd(x):
    u, s, vh = np.linalg.svd(x)
    return s, u, adjoint(vh)


CASES = [
    Case(
        "einsum",
        lambda x, y: [tf.einsum(equation, x, y) for equation in EQUATIONS],
        SQUARES,
        uniform_complex((1, 3, 3)),
        expect=lambda x, y: [np.einsum(equation, x, y) for equation in EQUATIONS],
        unknown_batch=True,
    ),
    Case(
        "contractions",
        lambda x, a: [
            tf.einsum("bij,kj,ki", x, a, a[:, :3]),
            tf.tensordot(x, a, [[-1, 1], [1, 0]]),
            tf.linalg.matvec(x, a[0]),
            tf.cross(a[:, :3], a[:, 1:]),
        ],
        CUBE,
        A,
        expect=lambda x, a: [
            np.einsum("bij,kj,ki", x, a, a[:, :3]),
            (x * a).sum((1, 2)),
            x @ a[0],
            np.cross(a[:, :3], a[:, 1:]),
        ],
        unknown_batch=True,
    ),
    Case(
        "diagonals",
        lambda a: [
            tf.linalg.diag(a[0], k=-1),
            tf.linalg.diag_part(a, k=(-1, 2), padding_value=7),
            tf.linalg.set_diag(a, a[:2, :3], k=(-1, 0)),
            tf.linalg.band_part(a, 1, -1),
            tf.diag(a[1]),
            tf.diag_part(a[:, 1:]),
            tf.trace(a),
        ],
        A,
        expect=lambda a: [
            np.diag(a[0], -1),
            [[7, *a.diagonal(2)], a.diagonal(1), a.diagonal(), [*a.diagonal(-1), 7]],
            [[a[0, 0], *a[0, 1:]], [a[1, 0], a[0, 1], *a[1, 2:]], [a[2, 0], a[1, 1], a[0, 2], a[2, 3]]],
            np.triu(a, -1),
            np.diag(a[1]),
            a.diagonal(1),
            a.trace(),
        ],
    ),
    Case(
        "inverses",
        lambda a: [tf.linalg.inv(a), tf.linalg.inv(a, adjoint=True), tf.linalg.det(a), *tf.linalg.slogdet(a)],
        SQUARES,
        expect=lambda a: [np.linalg.inv(a), np.linalg.inv(adjoint(a)), np.linalg.det(a), *np.linalg.slogdet(a)],
    ),
    Case(
        "solve",
        lambda a, b: [
            tf.linalg.solve(a, b, adjoint=True),
            tf.linalg.triangular_solve(a[0], b, lower=False),
            tf.cholesky(gram(a)),
        ],
        SQUARES,
        RIGHT,
        expect=lambda a, b: [
            np.linalg.solve(adjoint(a), b),
            np.linalg.solve(np.triu(a[0]), b),
            np.linalg.cholesky(projector(a)),
        ],
        unknown_batch=True,
    ),
    Case(
        "qr",
        lambda a: [*tf.qr(a), projector(tf.qr(a[:, :2], full_matrices=True).q[:, 2:])],
        A,
        expect=lambda a: [*np.linalg.qr(a), np.eye(3) - projector(np.linalg.qr(a[:, :2]).Q)],
    ),
    Case("complex_qr", lambda z: list(tf.qr(z)), RIGHT[0], expect=lambda z: list(np.linalg.qr(z)), order=2),
    Case(
        "svd",
        lambda a: [*of_svd(*tf.svd(a))[::3], tf.svd(a, compute_uv=False)],
        A,
        expect=lambda a: [*of_svd(*numpy_svd(a))[::3], np.linalg.svdvals(a)],
    ),
    Case(
        "complex_svd",
        lambda z: of_svd(*tf.svd(z, full_matrices=True)),
        uniform_complex((4, 2)),
        expect=lambda z: of_svd(*numpy_svd(z)),
        order=2,
    ),
    Case(
        "eigh",
        lambda z: [tf.linalg.eigvalsh(z), projector(tf.linalg.eigh(z)[1][:, :1])],
        SQUARES[0],
        expect=lambda z: [np.linalg.eigvalsh(z), projector(np.linalg.eigh(z)[1][:, :1])],
    ),
]
