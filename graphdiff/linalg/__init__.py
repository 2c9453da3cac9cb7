"""Linear algebra: `tf.linalg`."""

from graphdiff.ops.contractions import cross, matvec, tensordot
from graphdiff.ops.diagonals import matrix_diag as diag
from graphdiff.ops.diagonals import matrix_diag_part as diag_part
from graphdiff.ops.diagonals import matrix_set_diag as set_diag
from graphdiff.ops.einsum import einsum
from graphdiff.ops.matmul import matmul
from graphdiff.ops.matrices import adjoint, eye, matrix_transpose, trace
from graphdiff.ops.matrices import diag as tensor_diag
from graphdiff.ops.matrices import diag_part as tensor_diag_part
from graphdiff.ops.matrices import matrix_band_part as band_part
from graphdiff.ops.matrices import matrix_transpose as transpose
from graphdiff.ops.norms import global_norm, l2_normalize, norm
from graphdiff.ops.solving import cholesky, cholesky_solve, logdet, slogdet
from graphdiff.ops.solving import matrix_determinant as det
from graphdiff.ops.solving import matrix_inverse as inv
from graphdiff.ops.solving import matrix_solve as solve
from graphdiff.ops.solving import matrix_triangular_solve as triangular_solve
from graphdiff.ops.spectra import qr, svd
from graphdiff.ops.spectra import self_adjoint_eig as eigh
from graphdiff.ops.spectra import self_adjoint_eigvals as eigvalsh
