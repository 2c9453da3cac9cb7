"""Loads, stores and bodies at a point of a loop nest, or at a short run of points along one axis."""

from collections.abc import Sequence
from functools import reduce
from operator import and_

import numpy as np

from codegen.kernels import Access, Affine, Formula, Instruction, pick_axes
from codegen.llvm.bodies import emit_body
from codegen.llvm.builder import BOOL, I64, Register
from codegen.ptx.kernels.job import Code, Recipe, Walk
from codegen.ptx.kernels.thread import load_run, store_run

Index = Sequence[Register]


def _along(index: Index, axis: int, distance: int) -> Index:
    return [position + distance if other == axis else position for other, position in enumerate(index)]


def load(
    code: Code, walk: Walk, index: Index, count: int = 1, axis: int = -1, mask: Register | None = None
) -> list[Register]:
    """`count` elements along `axis`, whose index is a multiple of `count`. They are zero where `mask` is false."""
    if count > 1:
        axis %= len(index)
        if walk.strides[axis] == 0 and not walk.is_bounded_along(axis):
            return load(code, walk, index, mask=mask) * count
        if not walk.is_run(axis, count):
            return [load(code, walk, _along(index, axis, lane), mask=mask)[0] for lane in range(count)]
    unsigned = np.dtype(f"u{code.index_dtype.itemsize}")
    inside = (code.position(bound.position, index).cast(unsigned) < bound.limit for bound in walk.bounds)
    mask = reduce(and_, inside, code.function.constant(True, BOOL) if mask is None else mask)
    position = code.position(Affine(0, walk.strides), index)
    if walk.counting:
        return [code.function.select(mask, (code.number(walk.slot) + position).cast(I64), 0)]
    return load_run(code.pointer(walk.slot, walk.dtype) + position, count, mask)


def store(code: Code, walk: Walk, index: Index, values: list[Register]) -> None:
    """Write a run along the last axis."""
    last = len(index) - 1
    if len(values) == 1 or walk.is_run(last, len(values)):
        store_run(code.pointer(walk.slot, walk.dtype) + code.position(Affine(0, walk.strides), index), values)
    else:
        for lane, value in enumerate(values):
            store(code, walk, _along(index, last, lane), [value])


def evaluate(
    code: Code, recipe: Recipe, index: Index, count: int = 1, totals: Sequence[list[Register]] = ()
) -> list[list[Register]]:
    """Each result of the body, at `count` points along the last axis."""
    wanted = sorted({step.attribute for step in recipe.body.instructions if step.function == "load"})
    loaded = {number: load(code, recipe.loads[number], index, count) for number in wanted}

    def at(lane: int) -> list[Register]:
        def leaf(instruction: Instruction, operands: Sequence[Register]) -> Register:
            if instruction.function != "gather":
                return (loaded if instruction.function == "load" else totals)[instruction.attribute][lane]
            walk = recipe.loads[instruction.attribute]
            position = code.position(Affine(0, walk.strides), _along(index, len(index) - 1, lane))
            position = position.cast(I64) + operands[0]
            if walk.counting:
                return code.number(walk.slot).cast(I64) + position
            return (code.pointer(walk.slot, walk.dtype) + position).load()

        return emit_body(code.function, recipe.body, 1, leaf)

    return [list(lanes) for lanes in zip(*map(at, range(count)), strict=True)]


def execute(code: Code, recipe: Recipe, index: Index, count: int = 1, totals: Sequence[list[Register]] = ()) -> None:
    """Evaluate, and store the results."""
    for walk, values in zip(recipe.stores, evaluate(code, recipe, index, count, totals), strict=True):
        store(code, walk, index, values)


def with_leading_axis(formula: Formula) -> Formula:
    """The same formula inside one more loop, on which it does not depend."""

    def widen(access: Access) -> Access:
        return pick_axes(access, [None, *range(len(access.position.strides))])

    return Formula(formula.body, tuple(map(widen, formula.loads)), tuple(map(widen, formula.stores)))
