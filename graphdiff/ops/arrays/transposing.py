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
    register_op,
)
from graphdiff.ops.arguments import index_list, positive_axis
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
        known = [positive_axis(axis, len(order)) for axis in order if axis is not None]
        if len(set(known)) < len(known):
            raise ValueError(f"{list(order)} is not a permutation of the axes")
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


def transpose(a: Any, perm: Any = None, name: str | None = "transpose", conjugate: bool = False) -> Tensor:
    """`a` with its axes in the order `perm`, or reversed."""
    x = convert_to_tensor(a)
    if perm is None:
        perm = arange(rank(x) - 1, -1, -1) if x.spec.shape is None else range(x.spec.rank)[::-1]
    return apply_op("Transpose", [conj(x) if conjugate else x, index_list(perm)], name)


def swap_axes(x: Tensor, first: int, second: int, name: str | None = "transpose", conjugate: bool = False) -> Tensor:
    """`x` with two axes exchanged. Its rank need not be known."""
    if x.spec.shape is None:
        axes = arange(rank(x))
        a, b = axes[first], axes[second]
        return transpose(x, where_v2(equal(axes, a), b, where_v2(equal(axes, b), a, axes)), name, conjugate)
    order, first, second = list(range(x.spec.rank)), *(positive_axis(axis, x.spec.rank) for axis in (first, second))
    order[first], order[second] = second, first
    return x if first == second and not conjugate else transpose(x, order, name, conjugate)


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The permutation that undoes `x`."""
    return apply_op("InvertPermutation", [x], name)


@RegisterGradient("Transpose")
def _TransposeGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    perm = op.inputs[1]
    return [transpose(grad, invert_permutation(perm % size(perm, out_type=perm.dtype))), None]


NotDifferentiable("InvertPermutation")
