"""Norms of vectors and matrices."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    IndexedSlices,
    Operation,
    RegisterGradient,
    Tensor,
    convert_to_tensor,
    dtypes,
    name_scope,
    register_op,
)
from graphdiff.graph.nest import as_list
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.shapes import reshape, shape_of
from graphdiff.ops.arrays.transposing import other_axes, transpose
from graphdiff.ops.linalg.spectra import svd
from graphdiff.ops.math.arithmetic import absolute, add_n, div_no_nan, maximum, multiply
from graphdiff.ops.math.casts import cast, conj, conjugated, real
from graphdiff.ops.math.powers import rsqrt, sqrt
from graphdiff.ops.math.reductions import Reduction, reduce, reduce_max, reduce_sum, spread


@register_op("EuclideanNorm", kinds="iufc")
class EuclideanNorm(Reduction):
    """The root of the sum of the squared magnitudes along some axes. At zero its gradient is zero."""

    def lower(self, x: ir.Value, axes: np.ndarray) -> ir.Value:
        x = ir.cast(x, np.float64) if x.dtype.kind in "iu" else x
        squares = ir.real(x * conjugated(x)) if x.dtype.kind == "c" else x * x
        return ir.sqrt(ir.reduce("add", squares, axes.ravel().tolist(), self.keep_dims))


@RegisterGradient("EuclideanNorm")
def _EuclideanNormGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    return [op.inputs[0] * spread(div_no_nan(cast(real(grad), grad.dtype), op.outputs[0]), op), None]


def reduce_euclidean_norm(
    input_tensor: Any, axis: Any = None, keepdims: bool = False, name: str | None = None
) -> Tensor:
    """The root of the sum of the squared magnitudes, along `axis` or along every axis."""
    return reduce("EuclideanNorm", input_tensor, axis, keepdims, name)


def norm(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The norm of all the elements as one vector, of the vectors along `axis`, or of the matrices along a pair of axes.

    `ord` is `"euclidean"`, or any positive number or infinity for vectors. For matrices it may also be `"fro"`, 1, 2 or
    infinity.
    """
    keepdims = bool(renamed("keepdims", keepdims, "keep_dims", keep_dims))
    axes = None if axis is None else _norm_axes(axis)
    of_matrices = axes is not None and len(axes) == 2
    allowed = ord in ("fro", 1, 2, math.inf) if of_matrices else isinstance(ord, numbers.Real) and float(ord) > 0
    if ord != "euclidean" and not allowed:
        raise ValueError(f"ord={ord!r} is not a norm of {'matrices' if of_matrices else 'vectors'}")
    with name_scope(name, "norm", [tensor]) as scope:
        x = convert_to_tensor(tensor)
        if ord in ("euclidean", "fro") or (ord == 2 and not of_matrices):
            if x.dtype.is_integer:
                raise ValueError(
                    f"the Euclidean norm of '{x.name}' needs floating or complex values, not {x.dtype.name}"
                )
            return reduce_euclidean_norm(x, axes, keepdims, scope)
        result = _matrix_norm(x, ord, axes, keepdims) if axes and of_matrices else _vector_norm(x, ord, axes, keepdims)
        return identity(result, scope)


def _norm_axes(axis: Any) -> list[int]:
    axes = as_list(axis)
    if not all(isinstance(a, numbers.Integral) for a in axes) or len(axes) not in (1, 2) or len(set(axes)) < len(axes):
        raise ValueError(f"axis must be None, an integer or a pair of distinct integers, not {axis!r}")
    return [int(a) for a in axes]


def _vector_norm(x: Tensor, order: float, axes: list[int] | None, keepdims: bool) -> Tensor:
    if order in (1, math.inf):
        return (reduce_sum if order == 1 else reduce_max)(absolute(x), axes, keepdims)
    return reduce_sum(absolute(x) ** order, axes, keepdims) ** (1 / order)


def _matrix_norm(x: Tensor, order: float, axes: list[int], keepdims: bool) -> Tensor:
    if order != 2:
        return reduce_max(reduce_sum(absolute(x), axes[0 if order == 1 else 1], keepdims=True), axes, keepdims)
    matrices = transpose(x, concat([other_axes(x, axes), axes], 0))
    largest = cast(reduce_max(svd(matrices, compute_uv=False), -1), x.dtype)
    return reshape(largest, shape_of(reduce_sum(x, axes, keepdims=True))) if keepdims else largest


def squared_norm(x: Tensor, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The sum of the squared magnitudes, which is real."""
    return reduce_sum(real(x * conj(x)), axis, keepdims)


def l2_normalize(x: Any, axis: Any = None, epsilon: Any = 1e-12, name: str | None = None, dim: Any = None) -> Tensor:
    """x / sqrt(max(sum(|x| ** 2), epsilon)), with the sum along `axis` or along every axis."""
    with name_scope(name, "l2_normalize", [x]) as scope:
        x = convert_to_tensor(x)
        # In float16 the default epsilon is zero, and the sum soon overflows.
        wide = cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x
        squares = squared_norm(wide, renamed("axis", axis, "dim", dim), keepdims=True)
        scale = cast(rsqrt(maximum(squares, epsilon)), wide.dtype)
        return multiply(x, scale, scope) if wide is x else cast(wide * scale, x.dtype, scope)


def global_norm(t_list: Sequence[Any], name: str | None = None) -> Tensor:
    """The Euclidean norm of all the elements of a list of tensors. `None` is skipped."""
    if not isinstance(t_list, Sequence) or isinstance(t_list, str):
        raise TypeError(f"t_list must be a list of tensors, not {type(t_list).__name__}")
    with name_scope(name, "global_norm", t_list) as scope:
        parts = [t.values if isinstance(t, IndexedSlices) else convert_to_tensor(t) for t in t_list if t is not None]
        return sqrt(add_n([squared_norm(part) for part in parts] or [0.0]), scope)
