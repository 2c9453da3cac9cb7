"""The matrices of minimal filtering, and the routine that applies one along each axis of a tile."""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.walks import Walk
from codegen.cpu.routines import TABLE, Arguments, begin, dot, end
from codegen.cpu.task import Routine
from codegen.llvm.builder import I64, PointerTo, Register

Matrix = tuple[tuple[Fraction, ...], ...]

_FINITE_POINTS = tuple(map(Fraction, (0, 1, -1, 2, -0.5)))
"""Infinity is always the last point. Each further one would multiply the rounding error several times."""
MOST_POINTS = len(_FINITE_POINTS) + 1


class Matrices(NamedTuple):
    """Along one axis, `sum(outputs[i] * taps[k] * image[i + k])` is the sum of the three transforms' product.

    So the convolution uses the transpose of `outputs`, and the filter's gradient that of `taps`.
    """

    image: Matrix
    taps: Matrix
    outputs: Matrix


@cache
def matrices(outputs: int, taps: int) -> Matrices:
    """By Toom and Cook's method: evaluate two polynomials at the points, multiply, and interpolate."""
    points = _FINITE_POINTS[: outputs + taps - 2]
    others = [[other for other in points if other != point] for point in points]
    image = (*((*_with_roots(roots), Fraction(0)) for roots in others), _with_roots(points))
    divisors = [math.prod(point - root for root in roots) for point, roots in zip(points, others, strict=True)]

    def powers(count: int, divisors: Sequence[Fraction | int]) -> Matrix:
        finite = (tuple(x**k / divisor for k in range(count)) for x, divisor in zip(points, divisors, strict=True))
        return *finite, tuple(Fraction(k == count - 1) for k in range(count))

    return Matrices(image, powers(taps, divisors), powers(outputs, [1] * len(points)))


def _with_roots(roots: Sequence[Fraction]) -> tuple[Fraction, ...]:
    """A polynomial's coefficients, from the constant up."""
    coefficients = [Fraction(1)]
    for root in roots:
        coefficients = [
            lower - root * own
            for lower, own in zip([Fraction(0), *coefficients], [*coefficients, Fraction(0)], strict=True)
        ]
    return tuple(coefficients)


def transposed(matrix: Matrix) -> Matrix:
    return tuple(zip(*matrix, strict=True))


class Grid(NamedTuple):
    """Where tiles lie. The channels of each point are contiguous."""

    tile: int | None
    """The stride from tile to tile, or None if a table lists their offsets."""
    points: tuple[int, ...]
    """The stride along each axis of a tile."""


def transform(host: Host, dtype: np.dtype, along_axes: Sequence[Matrix], source: Grid, target: Grid) -> Walk:
    """Takes the source, the target, how many tiles and channels there are, and any table of the source's offsets.

    It rounds the channels up to a whole vector.
    """
    routine = _routine(host, dtype, tuple(along_axes), source.tile is None)
    return Walk(routine, [source.tile or 0, *source.points, target.tile or 0, *target.points])


@cache
def _routine(host: Host, dtype: np.dtype, along_axes: tuple[Matrix, ...], listed: bool) -> Routine:
    function = begin(host, [TABLE, PointerTo(dtype), PointerTo(dtype), I64, I64, *[TABLE] * listed])
    table, source, target, tiles, channels, *offsets = function.parameters
    arguments, lanes = Arguments(table), host.lanes(dtype)
    source_tile, *source_points = arguments.integers(1 + len(along_axes))
    target_tile, *target_points = arguments.integers(1 + len(along_axes))
    with function.loop(0, tiles) as tile, function.loop(0, channels, lanes) as along:
        first = source + ((offsets[0] + tile.index).load() if listed else tile.index * source_tile) + along.index
        values = np.empty([len(matrix[0]) for matrix in along_axes], object)
        for point in np.ndindex(values.shape):
            values[point] = (first + dot(source_points, point, function.constant(0))).load(lanes)
        for matrix in along_axes:
            # Each axis in turn is taken from the front, and put at the back.
            following = np.empty((*values.shape[1:], len(matrix)), object)
            for point in np.ndindex(following.shape):
                following[point] = _combination(matrix[point[-1]], list(values[:, *point[:-1]]))
            values = following
        first = target + (tile.index * target_tile + along.index)
        for point in np.ndindex(values.shape):
            (first + dot(target_points, point, function.constant(0))).store(values[point])
    shapes = ", ".join(f"{len(matrix[0])} to {len(matrix)}" for matrix in along_axes)
    return end(function, f"transform {shapes} {dtype}")


def _combination(factors: Sequence[Fraction], values: Sequence[Register]) -> Register:
    terms = [(factor, value) for factor, value in zip(factors, values, strict=True) if factor]
    (factor, total), *terms = sorted(terms, key=lambda term: term[0] != 1)
    total = total if factor == 1 else total * float(factor)
    for factor, value in terms:
        if abs(factor) == 1:
            total = total + value if factor > 0 else total - value
        else:
            total = total.function.fma(value, float(factor), total)
    return total
