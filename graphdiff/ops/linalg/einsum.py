"""Sums of products over labelled axes."""

import itertools
import math
import re
from collections import Counter
from typing import Any, NamedTuple

from codegen import ir
from graphdiff.graph import (
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    apply_op,
    broadcast_dims,
    convert_matching,
    format_dims,
    register_op,
)
from graphdiff.ops.arrays.broadcasting import shape_model
from graphdiff.ops.demand import needs_gradient
from graphdiff.ops.math.casts import conj

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
Label = str | int
"""A letter, or for an axis under the ellipsis its place counted back from the end of that."""


def _parse(equation: str) -> tuple[list[str], str]:
    """The subscripts of the inputs and of the output, which by default has the letters that occur once, sorted."""
    left, arrow, output = "".join(equation.split()).partition("->")
    terms = left.split(",")
    if not all(map(_TERM.fullmatch, [*terms, output])):
        raise ValueError(f"{equation!r} is not an equation such as 'ij,...jk->...ik'")
    if not arrow:
        once = sorted(letter for letter, count in Counter(left).items() if count == 1 and letter.isalpha())
        output = "..." * ("..." in left) + "".join(once)
    return terms, output


def _labels(term: str, shape: tuple[Any, ...]) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    spare = len(shape) - len(before) - len(after)
    if spare < 0 or (spare and not ellipsis):
        raise ValueError(f"the subscripts {term!r} do not fit shape {format_dims(shape)}")
    return [*before, *range(-spare, 0), *after]


class Factor(NamedTuple):
    """A value whose axes have distinct labels."""

    value: ir.Value
    labels: list[Label]

    @property
    def extents(self) -> dict[Label, int]:
        return dict(zip(self.labels, self.value.shape, strict=True))

    def arranged(self, labels: list[Label]) -> ir.Value:
        return ir.transpose(self.value, map(self.labels.index, labels))

    def summed_to(self, kept: set[Label]) -> "Factor":
        axes = [axis for axis, label in enumerate(self.labels) if label not in kept]
        return Factor(ir.reduce("add", self.value, axes), [label for label in self.labels if label in kept])


def _factor(x: ir.Value, term: str) -> Factor:
    """Axes of extent 1 are dropped, which is all that broadcasting needs. A repeated label takes a diagonal."""
    labels = [label for label, extent in zip(_labels(term, x.shape), x.shape, strict=True) if extent != 1]
    x = ir.reshape(x, [extent for extent in x.shape if extent != 1])
    for label, count in Counter(labels).items():
        if count > 1:
            extent = x.shape[labels.index(label)]
            x = ir.transpose(x, sorted(range(x.rank), key=lambda axis: labels[axis] == label))
            flat = ir.reshape(x, (*x.shape[:-count], extent**count))
            x = ir.slice_axis(flat, -1, slice(None, None, sum(extent**power for power in range(count))))
            labels = [*(other for other in labels if other != label), label]
    return Factor(x, labels)


def _product(left: Factor, right: Factor, kept: set[Label]) -> Factor:
    """The two multiplied, and summed over the labels that are not `kept`."""
    left, right = left.summed_to(kept | set(right.labels)), right.summed_to(kept | set(left.labels))
    batch = [label for label in left.labels if label in right.labels and label in kept]
    depth = [label for label in left.labels if label not in kept]
    rows, columns = ([label for label in x.labels if label not in batch + depth] for x in (left, right))
    a, b = left.arranged(batch + rows + depth), right.arranged(batch + depth + columns)
    if depth:
        return Factor(ir.contract(a, b, len(batch), len(depth)), batch + rows + columns)
    b = ir.reshape(b, b.shape[: len(batch)] + (1,) * len(rows) + b.shape[len(batch) :])
    return Factor(ir.reshape(a, a.shape + (1,) * len(columns)) * b, batch + rows + columns)


def _contracted(factors: list[Factor], output: set[Label]) -> Factor:
    """Multiplies two factors at a time, always the two that shrink the most."""

    def kept(pair: tuple[int, int]) -> set[Label]:
        return output.union(*(factor.labels for index, factor in enumerate(factors) if index not in pair))

    def growth(pair: tuple[int, int]) -> int:
        left, right, needed = factors[pair[0]], factors[pair[1]], kept(pair)
        size = math.prod(extent for label, extent in (left.extents | right.extents).items() if label in needed)
        return size - left.value.size - right.value.size

    while len(factors) > 1:
        pair = min(itertools.combinations(range(len(factors)), 2), key=growth)
        factors[pair[0]] = _product(factors[pair[0]], factors[pair[1]], kept(pair))
        del factors[pair[1]]
    return factors[0].summed_to(output)


def _evaluate(equation: str, operands: tuple[ir.Value, ...], shape: ir.Shape) -> ir.Value:
    """The output may have labels of its own, along which it is constant, and repeated ones, which make a diagonal."""
    if 0 in shape or any(not x.size for x in operands):
        return ir.full(shape, 0, operands[0].dtype)
    terms, output = _parse(equation)
    axes = {axis: label for axis, label in enumerate(_labels(output, shape)) if shape[axis] != 1}
    firsts = {label: axis for axis, label in reversed(axes.items())}
    total = _contracted(list(map(_factor, operands, terms)), set(firsts))
    order = sorted(total.labels, key=firsts.__getitem__)
    present = {firsts[label] for label in order}
    result = ir.reshape(total.arranged(order), [n if axis in present else 1 for axis, n in enumerate(shape)])
    for axis, label in axes.items():
        if axis != firsts[label]:
            result = ir.select(ir.equal(ir.iota(shape, axis), ir.iota(shape, firsts[label])), result, 0)
    return ir.broadcast_to(result, shape)


@register_op("Einsum")
class Einsum(Op):
    """The product of the inputs, summed over the labels that the equation's output lacks."""

    def infer(self, *inputs: TensorSpec) -> TensorSpec:
        self.require_same_dtype(*inputs)
        self.require_kind(inputs[0], "iufc")
        terms, output = _parse(self.equation)
        before, ellipsis, after = output.partition("...")
        if len(terms) != len(inputs):
            raise ValueError(f"the equation has {len(terms)} inputs, but {len(inputs)} were given")
        if len(set(before + after) & set("".join(terms))) < len(before + after):
            raise ValueError(f"each letter of the output {output!r} must occur once there, and in an input")
        extents, batch = _extents(terms, inputs)
        if batch and not ellipsis:
            raise ValueError("the output needs an ellipsis for the axes that the inputs have under theirs")
        if batch is None and ellipsis:
            return TensorSpec(inputs[0].dtype, None)
        return TensorSpec(inputs[0].dtype, [*map(extents.get, before), *(batch or ()), *map(extents.get, after)])

    def lower(self, *inputs: ir.Value) -> ir.Value:
        return _evaluate(self.equation, inputs, self.result_shape)


def _extents(terms: list[str], inputs: tuple[TensorSpec, ...]) -> tuple[dict[Label, int], Any]:
    """The known extents of the letters, and the shape that the ellipses broadcast to."""
    extents: dict[Label, int] = {}
    batch: Any = ()
    for term, x in zip(terms, inputs, strict=True):
        if x.shape is None:
            batch = None if "..." in term else batch
            continue
        axes = list(zip(_labels(term, x.shape), x.shape, strict=True))
        batch = broadcast_dims(batch, tuple(extent for label, extent in axes if isinstance(label, int)))
        for label, extent in axes:
            if isinstance(label, str) and extent is not None and extents.setdefault(label, extent) != extent:
                raise ValueError(f"the extents of {label!r} differ ({extents[label]} and {extent})")
    return extents, batch


@register_op("EinsumGrad")
class EinsumGrad(Op):
    """An Einsum of the other inputs that has the shape of the first, and so may sum, broadcast or fill a diagonal."""

    shape_inputs = (0,)

    def infer(self, model: TensorSpec, *inputs: TensorSpec) -> TensorSpec:
        return model

    def lower(self, model: ir.Value, *inputs: ir.Value) -> ir.Value:
        return _evaluate(self.equation, inputs, model.shape)


def einsum(equation: str, *inputs: Any, optimize: Any = "greedy", name: str | None = None) -> Tensor:
    """The sum of products that an equation such as `"ij,jk->ik"` describes. Axes under `...` broadcast.

    The order of the products is chosen from the shapes in each run, whatever `optimize` says.
    """
    if not inputs:
        raise ValueError("einsum needs at least one tensor")
    terms, output = _parse(equation)
    equation = f"{','.join(terms)}->{output}"
    return apply_op("Einsum", convert_matching(*inputs), name or "einsum/Einsum", equation=equation, N=len(inputs))


@RegisterGradient("Einsum")
@RegisterGradient("EinsumGrad")
def _EinsumGrad(op: Operation, grad: Tensor) -> list[Tensor | None]:
    terms, output = _parse(op.attrs["equation"])
    operands = op.inputs[-len(terms) :]

    def partial(i: int) -> Tensor:
        equation = f"{','.join([*terms[:i], output, *terms[i + 1 :]])}->{terms[i]}"
        factors = [grad if j == i else conj(x) for j, x in enumerate(operands)]
        return apply_op("EinsumGrad", [shape_model(operands[i]), *factors], equation=equation)

    model = [None] * (len(op.inputs) - len(operands))
    return [*model, *(partial(i) if needs_gradient(x) else None for i, x in enumerate(operands))]
