"""Finds the integers in a loop's body that are linear in the number of the trip, and what their ranges decide."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from codegen import ir
from codegen.ir.interpreter import apply

MOST_ELEMENTS = 1 << 16
_LARGEST = 1 << 62


class Line(NamedTuple):
    """`first + step * trip`, which does not overflow in any trip."""

    first: np.ndarray
    step: int

    def span(self, trips: int) -> tuple[int, int]:
        """The least and the greatest element in any trip."""
        travel = self.step * (trips - 1)
        return int(self.first.min()) + min(travel, 0), int(self.first.max()) + max(travel, 0)

    def is_within(self, extent: int, trips: int) -> bool:
        low, high = self.span(trips)
        return low >= 0 and high < extent


def upper_bound(limit: ir.Value, depth: int = 6) -> int | None:
    """Of a number of trips."""
    if isinstance(limit, ir.Constant):
        return max(int(limit.array), 0)
    if isinstance(limit, ir.While):
        return upper_bound(limit.operand, depth)
    if not (depth and isinstance(limit, ir.Elementwise) and limit.function in ("min", "max", "select")):
        return None
    bounds = [upper_bound(x, depth - 1) for x in limit.operands[-2:]]
    known = [bound for bound in bounds if bound is not None]
    return min(known, default=None) if limit.function == "min" else max(known) if len(known) == 2 else None


def common_difference(numbers: np.ndarray) -> int | None:
    differences = set(np.diff(numbers.ravel()).tolist()) or {0}
    return differences.pop() if len(differences) == 1 else None


class Lines(dict[ir.Value, Line]):
    """For a loop of at most `trips` trips. There are none if that is not known."""

    def __init__(self, values: Iterable[ir.Value], trip: ir.Value, trips: int | None) -> None:
        super().__init__()
        self.trips = trips or 0
        self.decided: dict[ir.Value, ir.Value] = {}
        """Comparisons that come out the same in every trip, and maxima and minima that always pick one side."""
        if not 0 < self.trips < _LARGEST:
            return
        self[trip] = Line(np.zeros((), np.int64), 1)
        for value in values:
            if not 0 < value.size <= MOST_ELEMENTS:
                continue
            if isinstance(value, ir.Elementwise) and value.function in ("lt", "le", "eq", "ne", "max", "min"):
                self._decide(value)
            elif value.dtype.kind == "i" and (line := self._line(value)):
                (low, high), limits = line.span(self.trips), np.iinfo(value.dtype)
                if max(limits.min, -_LARGEST) < low and high < min(limits.max, _LARGEST):
                    self[value] = line

    def _line(self, value: ir.Value) -> Line | None:
        if isinstance(value, ir.Constant | ir.Iota):
            return Line(apply(value, []).astype(np.int64), 0)
        if not value.operands or not all(x in self for x in value.operands):
            return None
        x, y = self[value.operands[0]], self[value.operands[-1]]
        match value:
            case ir.Reshape() | ir.Broadcast() | ir.Transpose() | ir.Slice():
                return Line(apply(value, [x.first]).astype(np.int64), x.step)
            case ir.Elementwise(function="cast"):
                return x
            case ir.Elementwise(function="neg"):
                return Line(-x.first, -x.step)
            case ir.Elementwise(function="add"):
                return Line(x.first + y.first, x.step + y.step)
            case ir.Elementwise(function="sub"):
                return Line(x.first - y.first, x.step - y.step)
            case ir.Elementwise(function="mul"):
                return _scaled(x, y) or _scaled(y, x)
            case ir.Gather() if value.operand.rank == 1 and x.step == 0 and y.is_within(x.first.size, self.trips):
                # A tape of an earlier loop's counter.
                difference = common_difference(x.first)
                return None if difference is None else Line(np.asarray(x.first[y.first]), difference * y.step)
        return None

    def _decide(self, call: ir.Elementwise) -> None:
        left, right = call.operands
        if left not in self or right not in self:
            return
        x, y = self[left], self[right]
        low, high = Line(x.first - y.first, x.step - y.step).span(self.trips)
        answers = {
            "lt": (high < 0, low >= 0),
            "le": (high <= 0, low > 0),
            "eq": (low == high == 0, low > 0 or high < 0),
            "ne": (low > 0 or high < 0, low == high == 0),
            "max": (low >= 0, high <= 0),
            "min": (high <= 0, low >= 0),
        }
        always, never = answers[call.function]
        if (always or never) and call.dtype == bool:
            self.decided[call] = ir.full(call.shape, always, bool)
        elif always or never:
            self.decided[call] = left if always else right


def _scaled(line: Line, factor: Line) -> Line | None:
    if factor.step or factor.first.min() != factor.first.max():
        return None
    number = int(factor.first.min())
    return (
        Line(line.first * number, line.step * number) if int(abs(line.first).max()) * abs(number) < _LARGEST else None
    )
