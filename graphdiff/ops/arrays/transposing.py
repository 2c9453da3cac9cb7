"""Permuting axes."""

from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph import (
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    convert_to_tensor,
    dtypes,
    register_op,
)
from graphdiff.ops.arguments import distinct_axes, extent_list, positive_axis
from graphdiff.ops.arrays.fills import arange
from graphdiff.ops.arrays.shapes import rank, size
from graphdiff.ops.math.casts import conj
from graphdiff.ops.math.logic import equal, where_v2


@register_op("Transpose")
class Transpose(Op):
    """Axis `i` of the result is axis `perm[i]` of the input."""

    input_names = ("x", "perm")
    static_inputs = (1,)
    widens_float16 = False

    def infer(self, x: TensorSpec, perm: TensorSpec) -> TensorSpec:
        self.require_kind(perm, "iu")
        self.require_rank(perm, 1)
        order = perm.partial
        if order is None:
            return TensorSpec(x.dtype, None if x.shape is None else (None,) * x.rank)
        dims = self.require_rank(x, len(order))
        distinct_axes(order, len(order))
        return TensorSpec(x.dtype, [None if axis is None else dims[axis] for axis in order])

    def lower(self, x: ir.Value, perm: np.ndarray) -> ir.Value:
        return ir.transpose(x, [axis % x.rank for axis in perm.tolist()])


@register_op("InvertPermutation")
class InvertPermutation(Op):
    """The vector `y` with `y[x[i]] = i`."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        self.require_kind(x, "i")
        return TensorSpec(x.dtype, self.require_rank(x, 1))

    def lower(self, x: ir.Value) -> ir.Value:
        inverse = ir.scatter("max", ir.full(x.shape, -1, x.dtype), x, ir.cast(ir.iota(x.shape), x.dtype))
        self.check(inverse >= 0, "the input is not a permutation of 0 to n - 1")
        return inverse


@register_op("OtherAxes")
class OtherAxes(Op):
    """The axes of a tensor of some rank that are not in a list, in order."""

    input_names = ("rank", "axes")
    static_inputs = (0, 1)

    def infer(self, rank: TensorSpec, axes: TensorSpec) -> TensorSpec:
        if rank.value is None or axes.value is None:
            return TensorSpec(dtypes.int32, [None])
        return TensorSpec(dtypes.int32, [len(_others(rank.value, axes.value))])

    def lower(self, rank: np.ndarray, axes: np.ndarray) -> ir.Value:
        return ir.constant(_others(rank, axes), np.int32)


def _others(rank: np.ndarray, axes: np.ndarray) -> list[int]:
    return sorted(set(range(rank)) - {positive_axis(axis, int(rank)) for axis in axes.tolist()})


def transpose(a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False) -> Tensor:
    """`a` with its axes in the order `perm`, or reversed."""
    x = convert_to_tensor(a)
    if perm is None:
        perm = arange(rank(x) - 1, -1, -1) if x.spec.shape is None else range(x.spec.rank)[::-1]
    return apply_op("Transpose", [conj(x) if conjugate else x, extent_list(perm)], name)


def swap_axes(x: Tensor, first: int, second: int, name: str | None = "transpose", conjugate: bool = False) -> Tensor:
    """`x` with two axes exchanged. Its rank need not be known."""
    if x.spec.shape is None:
        axes = arange(rank(x))
        a, b = axes[first], axes[second]
        return transpose(x, where_v2(equal(axes, a), b, where_v2(equal(axes, b), a, axes)), name, conjugate)
    first, second = positive_axis(first, x.spec.rank), positive_axis(second, x.spec.rank)
    order = list(range(x.spec.rank))
    order[first], order[second] = second, first
    return x if first == second and not conjugate else transpose(x, order, name, conjugate)


def other_axes(x: Tensor, axes: Any) -> Tensor:
    """The axes of `x` that are not in a list, in order. Its rank need not be known."""
    return apply_op("OtherAxes", [rank(x), axes])


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The permutation that undoes `x`."""
    return apply_op("InvertPermutation", [extent_list(x)], name)


@RegisterGradient("Transpose")
def _TransposeGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    perm = op.inputs[1]
    return [transpose(grad, invert_permutation(perm % size(perm, out_type=perm.dtype))), None]


NotDifferentiable("InvertPermutation")
NotDifferentiable("OtherAxes")
