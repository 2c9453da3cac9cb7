"""Elementwise functions, reductions, scans and segments: `tf.math`."""

from graphdiff import _lazy, _surface
from graphdiff.ops.arrays.sorting import in_top_k, top_k
from graphdiff.ops.arrays.transposing import invert_permutation
from graphdiff.ops.linalg.norms import l2_normalize, reduce_euclidean_norm
from graphdiff.ops.math.arithmetic import absolute as abs
from graphdiff.ops.math.arithmetic import (
    add,
    add_n,
    maximum,
    minimum,
    multiply,
    multiply_no_nan,
    negative,
    polyval,
    reciprocal_no_nan,
    scalar_mul,
    sign,
    square,
    squared_difference,
    subtract,
    truediv,
)
from graphdiff.ops.math.arithmetic import div_no_nan as divide_no_nan
from graphdiff.ops.math.arithmetic import truediv as divide
from graphdiff.ops.math.casts import angle, conj, imag, real
from graphdiff.ops.math.error_function import erf, erfc, erfinv, ndtri
from graphdiff.ops.math.gamma import digamma, lgamma, polygamma
from graphdiff.ops.math.logic import (
    equal,
    greater,
    greater_equal,
    is_finite,
    is_inf,
    is_nan,
    less,
    less_equal,
    logical_and,
    logical_not,
    logical_or,
    logical_xor,
    not_equal,
)
from graphdiff.ops.math.powers import exp, expm1, log, log1p, reciprocal, rsqrt, sqrt, xdivy, xlog1py, xlogy
from graphdiff.ops.math.powers import power as pow
from graphdiff.ops.math.reductions import (
    argmax,
    argmin,
    reduce_all,
    reduce_any,
    reduce_max,
    reduce_mean,
    reduce_min,
    reduce_prod,
    reduce_sum,
)
from graphdiff.ops.math.rounding import ceil, floor, floordiv, floormod, rint
from graphdiff.ops.math.rounding import floormod as mod
from graphdiff.ops.math.rounding import round_half_even as round
from graphdiff.ops.math.scans import cumprod, cumsum
from graphdiff.ops.math.segments import (
    bincount,
    segment_max,
    segment_mean,
    segment_min,
    segment_sum,
    unsorted_segment_max,
    unsorted_segment_mean,
    unsorted_segment_min,
    unsorted_segment_sum,
)
from graphdiff.ops.math.statistics import count_nonzero, reduce_logsumexp, reduce_std, reduce_variance
from graphdiff.ops.math.trigonometry import acos, acosh, asin, asinh, atan, atan2, atanh, cos, cosh, sin, sinh, tan
from graphdiff.ops.nn.activations import log_sigmoid, sigmoid, softplus, softsign, tanh
from graphdiff.ops.nn.softmax import log_softmax, softmax

__all__ = _surface.exported(globals())
__getattr__, __dir__ = _lazy.lazy_names(globals(), {"compat.composites": "accumulate_n confusion_matrix zero_fraction"})
