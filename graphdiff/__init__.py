"""A graph-mode differentiation compiler with TensorFlow 1's interface: `import graphdiff as tf`."""

from graphdiff import (
    _export_methods,
    _lazy,
    _surface,
    compat,
    config,
    debugging,
    errors,
    image,
    initializers,
    linalg,
    losses,
    math,
    nest,
    nn,
    random,
    raw_ops,
    signal,
    summary,
    test,
    train,
)
from graphdiff import signal as spectral
from graphdiff.autodiff import control as _control_gradients
from graphdiff.autodiff.custom import custom_gradient
from graphdiff.autodiff.forward import hvp, jvp
from graphdiff.autodiff.gradients import AggregationMethod, UnconnectedGradients, gradients
from graphdiff.autodiff.jacobians import batch_jacobian, hessians, jacobian
from graphdiff.autodiff.taylor import derivatives, laplacian
from graphdiff.autodiff.vectorizing.mapping import vectorized_map
from graphdiff.gradient_check import check_gradients
from graphdiff.graph import (
    Dimension,
    DType,
    Graph,
    GraphKeys,
    IndexedSlices,
    NotDifferentiable,
    Operation,
    RegisterGradient,
    Tensor,
    TensorShape,
    add_to_collection,
    add_to_collections,
    as_dtype,
    constant,
    control_dependencies,
    convert_to_tensor,
    device,
    dimension_value,
    disable_v2_tensorshape,
    enable_v2_tensorshape,
    get_collection,
    get_collection_ref,
    get_default_graph,
    get_default_session,
    get_static_value,
    init_scope,
    is_tensor,
    name_scope,
    reset_default_graph,
)
from graphdiff.graph.dtypes import (
    bool,
    complex64,
    complex128,
    double,
    float16,
    float32,
    float64,
    half,
    int8,
    int16,
    int32,
    int64,
    string,
    uint8,
    uint16,
    uint32,
    uint64,
)
from graphdiff.ops import operators as _operators
from graphdiff.ops.arrays.broadcasting import broadcast_dynamic_shape, broadcast_static_shape, broadcast_to
from graphdiff.ops.arrays.cropping import block as slice
from graphdiff.ops.arrays.fills import arange as range
from graphdiff.ops.arrays.fills import fill, ones, ones_like, zeros, zeros_like
from graphdiff.ops.arrays.gathering import batch_gather, gather
from graphdiff.ops.arrays.identity import identity, identity_n, stop_gradient
from graphdiff.ops.arrays.indicators import one_hot, sequence_mask
from graphdiff.ops.arrays.joining import concat, split, stack, unstack
from graphdiff.ops.arrays.padding import pad
from graphdiff.ops.arrays.reordering import reverse, reverse_sequence, roll
from graphdiff.ops.arrays.reordering import reverse as reverse_v2
from graphdiff.ops.arrays.scattering import (
    gather_nd,
    scatter_nd,
    tensor_scatter_nd_add,
    tensor_scatter_nd_max,
    tensor_scatter_nd_min,
    tensor_scatter_nd_sub,
    tensor_scatter_nd_update,
)
from graphdiff.ops.arrays.scattering import tensor_scatter_nd_add as tensor_scatter_add
from graphdiff.ops.arrays.scattering import tensor_scatter_nd_sub as tensor_scatter_sub
from graphdiff.ops.arrays.scattering import tensor_scatter_nd_update as tensor_scatter_update
from graphdiff.ops.arrays.selection import boolean_mask, dynamic_partition, dynamic_stitch, unique, unique_with_counts
from graphdiff.ops.arrays.shapes import ensure_shape, expand_dims, rank, reshape, shape, shape_n, size, squeeze
from graphdiff.ops.arrays.slicing import strided_slice
from graphdiff.ops.arrays.sorting import argsort, searchsorted, sort
from graphdiff.ops.arrays.spacing import linspace
from graphdiff.ops.arrays.spacing import linspace as lin_space
from graphdiff.ops.arrays.tiling import meshgrid, repeat, tile
from graphdiff.ops.arrays.transposing import invert_permutation, transpose
from graphdiff.ops.control.branches import case, cond, switch_case
from graphdiff.ops.control.functional import foldl, foldr, map_fn, scan
from graphdiff.ops.control.loops import while_loop
from graphdiff.ops.control.tensor_array import TensorArray
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.effects.assertions import (
    Assert,
    add_check_numerics_ops,
    assert_equal,
    assert_greater,
    assert_greater_equal,
    assert_less,
    assert_less_equal,
    assert_near,
    assert_negative,
    assert_non_negative,
    assert_non_positive,
    assert_none_equal,
    assert_positive,
    check_numerics,
    is_non_decreasing,
    is_strictly_increasing,
)
from graphdiff.ops.effects.assertions import assert_all_finite as verify_tensor_all_finite
from graphdiff.ops.effects.callbacks import Print, numpy_function, py_func
from graphdiff.ops.effects.callbacks import print_ as print
from graphdiff.ops.effects.shape_assertions import (
    assert_integer,
    assert_proper_iterable,
    assert_rank,
    assert_rank_at_least,
    assert_rank_in,
    assert_same_float_dtype,
    assert_scalar,
    assert_type,
)
from graphdiff.ops.image.blocks import batch_to_space_nd, depth_to_space, space_to_batch_nd, space_to_depth
from graphdiff.ops.image.patches import extract_image_patches
from graphdiff.ops.linalg.contractions import cross, tensordot
from graphdiff.ops.linalg.diagonals import matrix_diag, matrix_diag_part, matrix_set_diag
from graphdiff.ops.linalg.einsum import einsum
from graphdiff.ops.linalg.matmul import matmul
from graphdiff.ops.linalg.matrices import diag, diag_part, eye, matrix_band_part, matrix_transpose, trace
from graphdiff.ops.linalg.norms import global_norm, norm
from graphdiff.ops.linalg.solving import (
    cholesky,
    cholesky_solve,
    matrix_determinant,
    matrix_inverse,
    matrix_solve,
    matrix_triangular_solve,
)
from graphdiff.ops.linalg.spectra import qr, self_adjoint_eig, self_adjoint_eigvals, svd
from graphdiff.ops.math.arithmetic import absolute as abs
from graphdiff.ops.math.arithmetic import (
    add,
    add_n,
    div_no_nan,
    maximum,
    minimum,
    multiply,
    negative,
    realdiv,
    scalar_mul,
    sign,
    square,
    squared_difference,
    subtract,
    truediv,
)
from graphdiff.ops.math.arithmetic import truediv as divide
from graphdiff.ops.math.casts import angle, cast, conj, imag, real, to_double, to_float, to_int32, to_int64
from graphdiff.ops.math.casts import make_complex as complex
from graphdiff.ops.math.clipping import clip_by_global_norm, clip_by_norm, clip_by_value
from graphdiff.ops.math.error_function import erf, erfc
from graphdiff.ops.math.fourier import fft, fft2d, fft3d, ifft, ifft2d, ifft3d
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
    where,
    where_v2,
)
from graphdiff.ops.math.powers import exp, expm1, log, log1p, reciprocal, rsqrt, sqrt
from graphdiff.ops.math.powers import power as pow
from graphdiff.ops.math.reductions import (
    arg_max,
    arg_min,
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
from graphdiff.ops.math.rounding import ceil, div, floor, floordiv, floormod, rint, truncatediv, truncatemod
from graphdiff.ops.math.rounding import floordiv as floor_div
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
from graphdiff.ops.math.statistics import count_nonzero, reduce_logsumexp
from graphdiff.ops.math.trigonometry import acos, acosh, asin, asinh, atan, atan2, atanh, cos, cosh, sin, sinh, tan
from graphdiff.ops.nn.activations import log_sigmoid, sigmoid, tanh
from graphdiff.ops.random.sampling import multinomial, random_normal, random_uniform, set_random_seed, truncated_normal
from graphdiff.ops.random.shuffling import random_shuffle
from graphdiff.ops.state.initializers import Constant as constant_initializer
from graphdiff.ops.state.initializers import GlorotNormal as glorot_normal_initializer
from graphdiff.ops.state.initializers import GlorotUniform as glorot_uniform_initializer
from graphdiff.ops.state.initializers import Ones as ones_initializer
from graphdiff.ops.state.initializers import Orthogonal as orthogonal_initializer
from graphdiff.ops.state.initializers import RandomNormal as random_normal_initializer
from graphdiff.ops.state.initializers import RandomUniform as random_uniform_initializer
from graphdiff.ops.state.initializers import TruncatedNormal as truncated_normal_initializer
from graphdiff.ops.state.initializers import UniformUnitScaling as uniform_unit_scaling_initializer
from graphdiff.ops.state.initializers import VarianceScaling as variance_scaling_initializer
from graphdiff.ops.state.initializers import Zeros as zeros_initializer
from graphdiff.ops.state.placeholders import group, no_op, placeholder, placeholder_with_default
from graphdiff.ops.state.placeholders import tuple_ as tuple
from graphdiff.ops.state.scopes import AUTO_REUSE, VariableScope, get_variable_scope, variable_scope
from graphdiff.ops.state.sharing import get_local_variable, get_variable, make_template, no_regularizer
from graphdiff.ops.state.updates import (
    assign,
    assign_add,
    assign_sub,
    scatter_add,
    scatter_max,
    scatter_min,
    scatter_mul,
    scatter_nd_add,
    scatter_nd_sub,
    scatter_nd_update,
    scatter_sub,
    scatter_update,
)
from graphdiff.ops.state.variables import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    global_variables,
    global_variables_initializer,
    is_variable_initialized,
    local_variables,
    local_variables_initializer,
    model_variables,
    moving_average_variables,
    report_uninitialized_variables,
    trainable_variables,
    variables_initializer,
)
from graphdiff.ops.state.variables import global_variables as all_variables
from graphdiff.ops.state.variables import global_variables_initializer as initialize_all_variables
from graphdiff.ops.state.variables import local_variables_initializer as initialize_local_variables
from graphdiff.ops.state.variables import variables_initializer as initialize_variables
from graphdiff.session import ConfigProto, GPUOptions, GraphOptions, InteractiveSession, OptimizerOptions, Session
from graphdiff.session.config import RunMetadata, RunOptions

__version__ = "0.1.0"

newaxis = None

_operators.install_operators()
_export_methods.install_methods()
_surface.name_generated_functions(vars(math), vars(nn), vars(signal), vars(image), globals(), vars(debugging))
_IMPLEMENTATION = {"autodiff", "formats", "gradient_check", "graph", "ops", "session"}
__all__ = [name for name in globals() if not name.startswith("_") and name not in _IMPLEMENTATION]
__getattr__, __dir__ = _lazy.lazy_names(
    globals(),
    {
        "": "distributed export graph_util",
        "export.graphdef.reading": "import_graph_def",
        "compat": "app contrib distributions flags gfile keras layers logging metrics saved_model sparse",
        "compat.composites": "accumulate_n confusion_matrix matrix_solve_ls random_crop saturate_cast",
        "compat.extras": "assert_variables_initialized dtypes tables_initializer",
        "compat.gfile": "io",
        "compat.logging": "get_logger",
        "compat.messages": "AttrValue Event GraphDef HistogramProto NodeDef Summary",
        "compat.sparse": "SparseTensor sparse_tensor_dense_matmul sparse_tensor_to_dense sparse_to_dense",
        "compat.switches": """colocate_with disable_control_flow_v2 disable_eager_execution disable_resource_variables
            disable_tensor_equality disable_v2_behavior enable_control_flow_v2
            enable_resource_variables executing_eagerly""",
    },
)
