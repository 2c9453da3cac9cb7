"""Linear algebra: `tf.linalg`."""

from graphdiff import _lazy, _surface
from graphdiff.ops.linalg.contractions import cross, matvec, tensordot
from graphdiff.ops.linalg.diagonals import matrix_diag as diag
from graphdiff.ops.linalg.diagonals import matrix_diag_part as diag_part
from graphdiff.ops.linalg.diagonals import matrix_set_diag as set_diag
from graphdiff.ops.linalg.einsum import einsum
from graphdiff.ops.linalg.matmul import matmul
from graphdiff.ops.linalg.matrices import adjoint, eye, matrix_transpose, trace
from graphdiff.ops.linalg.matrices import diag as tensor_diag
from graphdiff.ops.linalg.matrices import diag_part as tensor_diag_part
from graphdiff.ops.linalg.matrices import matrix_band_part as band_part
from graphdiff.ops.linalg.matrices import matrix_transpose as transpose
from graphdiff.ops.linalg.norms import global_norm, l2_normalize, norm
from graphdiff.ops.linalg.solving import cholesky, cholesky_solve, logdet, slogdet
from graphdiff.ops.linalg.solving import matrix_determinant as det
from graphdiff.ops.linalg.solving import matrix_inverse as inv
from graphdiff.ops.linalg.solving import matrix_solve as solve
from graphdiff.ops.linalg.solving import matrix_triangular_solve as triangular_solve
from graphdiff.ops.linalg.spectra import qr, svd
from graphdiff.ops.linalg.spectra import self_adjoint_eig as eigh
from graphdiff.ops.linalg.spectra import self_adjoint_eigvals as eigvalsh

__all__ = _surface.exported(globals())
__getattr__, __dir__ = _lazy.lazy_names(globals(), {"compat.composites": "lstsq pinv"})
