"""All that the text of a loop nest depends on. No extent, stride or address is here, so like kernels share code."""

from typing import Literal, NamedTuple

import numpy as np

from codegen.ir import Combiner
from codegen.kernels import Access, Affine, Body, Formula

Pace = Literal["fixed", "unit", "strided"]
"""How a position moves from one lane of a vector to the next."""


class AccessPattern(NamedTuple):
    dtype: np.dtype
    counting: bool
    paces: tuple[Pace, ...]
    """Of the access's position, and then of each bound's."""

    @property
    def is_contiguous(self) -> bool:
        return self.paces[0] == "unit" and not self.counting

    @property
    def is_fixed(self) -> bool:
        return all(pace == "fixed" for pace in self.paces)

    @property
    def is_lane_by_lane(self) -> bool:
        return not (self.is_contiguous or self.is_fixed or self.paces == ("unit",))


class FormulaPattern(NamedTuple):
    body: Body
    loads: tuple[AccessPattern, ...]
    stores: tuple[AccessPattern, ...]

    @property
    def accesses(self) -> tuple[AccessPattern, ...]:
        return self.loads + self.stores


class GroupPattern(NamedTuple):
    """Loops over `rank` axes, around one over vectors of `lanes` elements unless that is 1."""

    rank: int
    lanes: int
    overlaps: bool = False
    """Whether a row's last vector steps back over the one before it. If not it is short, and needs masks."""


class NestPattern(NamedTuple):
    kept: GroupPattern
    reduced: GroupPattern
    terms: FormulaPattern
    accumulators: tuple[tuple[Combiner, np.dtype], ...]
    finish: FormulaPattern
    running: bool
    """Whether `finish` runs after every term, as in a scan, and not just after the last."""


def affines(access: Access) -> list[Affine]:
    return [access.position, *(bound.position for bound in access.bounds)]


def stride(affine: Affine, axis: int | None) -> int:
    """0 along an axis that the affine does not have."""
    return affine.strides[axis] if axis is not None and axis < len(affine.strides) else 0


def access_pattern(access: Access, vector_axis: int | None) -> AccessPattern:
    paces = tuple(_PACES.get(stride(affine, vector_axis), "strided") for affine in affines(access))
    return AccessPattern(access.buffer.dtype, access.buffer.kind == "counting", paces)


def formula_pattern(formula: Formula, vector_axis: int | None) -> FormulaPattern:
    loads = tuple(access_pattern(load, vector_axis) for load in formula.loads)
    return FormulaPattern(formula.body, loads, tuple(access_pattern(store, vector_axis) for store in formula.stores))


_PACES: dict[int, Pace] = {0: "fixed", 1: "unit"}
