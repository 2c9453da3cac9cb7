"""Products that are matrix products or elementwise ones in disguise."""

from typing import Any

import numpy as np

from graphdiff.graph import (
    Tensor,
    convert_matching,
    convert_to_tensor,
    dtypes,
    is_tensor,
    name_scope,
)
from graphdiff.graph.nest import flatten
from graphdiff.ops.arguments import index_list
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.joining import concat, stack, unstack
from graphdiff.ops.arrays.shapes import expand_dims, rank, reshape, shape_of, squeeze
from graphdiff.ops.arrays.transposing import other_axes, transpose
from graphdiff.ops.linalg.matmul import matmul
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.reductions import reduce_prod


def _as_matrix(x: Tensor, axes: Any, summed_first: bool) -> tuple[Tensor, Tensor]:
    """`x` with `axes` as one axis of a matrix and the rest as the other, and the extents of the rest."""
    count, dims = rank(x), shape_of(x)
    summed = cast(reshape(convert_to_tensor(index_list(axes)), [-1]), dtypes.int32)
    free = other_axes(x, summed)
    groups = [summed % count, free] if summed_first else [free, summed % count]
    matrix = reshape(transpose(x, concat(groups, 0)), [reduce_prod(gather(dims, group)) for group in groups])
    return matrix, gather(dims, free)


def _may_pair_up(axes: Any) -> bool:
    return len(axes) == 2 and (any(map(is_tensor, flatten(axes))) or np.size(axes[0]) == np.size(axes[1]))


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """The sum of products over the last `axes` axes of `a` and the first of `b`, or over a pair of lists of axes."""
    if isinstance(axes, int | np.integer):
        if axes < 0:
            raise ValueError(f"axes must not be negative, but is {axes}")
        axes = list(range(-axes, 0)), list(range(axes))
    if not is_tensor(axes) and not _may_pair_up(axes):
        raise ValueError(f"axes must be an integer or two lists of one length, not {axes!r}")
    with name_scope(name, "Tensordot", [a, b]) as scope:
        a, b = convert_matching(a, b)
        (left, rows), (right, columns) = _as_matrix(a, axes[0], False), _as_matrix(b, axes[1], True)
        return reshape(matmul(left, right), concat([rows, columns], 0), scope)


def matvec(
    a: Any,
    b: Any,
    transpose_a: bool = False,
    adjoint_a: bool = False,
    a_is_sparse: bool = False,
    b_is_sparse: bool = False,
    name: str | None = None,
) -> Tensor:
    """Matrices times vectors. The batch axes broadcast, and the hints about sparsity change nothing."""
    with name_scope(name, "MatVec", [a, b]):
        a, b = convert_matching(a, b)
        return squeeze(matmul(a, expand_dims(b, -1), transpose_a=transpose_a, adjoint_a=adjoint_a), [-1])


def cross(a: Any, b: Any, name: str | None = None) -> Tensor:
    """The cross products of the 3-vectors along the last axes of two tensors of one shape."""
    with name_scope(name, "Cross", [a, b]) as scope:
        pairs = unstack(stack(convert_matching(a, b)), 3, -1)
        u, v = zip(*(unstack(pair, 2) for pair in pairs), strict=True)
        return stack([u[i - 2] * v[i - 1] - u[i - 1] * v[i - 2] for i in range(3)], -1, scope)
