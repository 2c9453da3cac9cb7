"""Writes matrices as multiples of as few *bases* as possible. A multiple is a number times a number for each row.

A base is a polynomial, element by element, in values that are not looked into. Two are recognised as multiples of each
other by evaluating them at one random point, modulo a prime so large that chance never makes them agree. They must also
agree with every sign made positive, so an identity never rests on terms that cancel, as in `(x + big) - big`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache, partial
from random import Random
from typing import NamedTuple

import numpy as np

from codegen import ir
from codegen.passes.simplify.matching import uniform_number

PRIME = 2**89 - 1
LARGEST_FACTOR = 2**20
"""A base is never further than this from the value that it stands for, so it does not overflow in its place."""
LARGEST_CARRIED_FACTOR = 2**8
"""A larger one goes into the next product's base. It would otherwise grow with each layer of, say, `sin(30 * x)`."""
MOST_SCALARS = 4
WIDEST_CONSTANT = 1024


@dataclass(eq=False, slots=True)
class Base:
    value: ir.Value
    """It has one row if all are the same."""
    parts: tuple[Base, ...]
    signed: int
    unsigned: int
    weight: float = 1.0
    """The sum of its coefficients' magnitudes."""


class Multiple(NamedTuple):
    base: Base | None
    """None is a matrix of ones."""
    factor: float = 1.0
    scalars: tuple[ir.Value, ...] = ()
    """Columns, in order of their first use."""


class Multiples(dict[ir.Value, Multiple]):
    """Give `add` each float matrix after its operands. Any other value is a base of its own."""

    def __init__(self) -> None:
        self._random = Random(0)
        self._bases: dict[Hashable, Base] = {}
        self._ranks: dict[ir.Value, int] = {}
        self._absorbed: dict[Hashable, float] = {}

    def __missing__(self, value: ir.Value) -> Multiple:
        self[value] = Multiple(self._opaque(value))
        return self[value]

    def add(self, value: ir.Value) -> None:
        found = self._find(value)
        if found and len(found.scalars) <= MOST_SCALARS and _is_moderate(found.factor):
            self[value] = found

    def _find(self, value: ir.Value) -> Multiple | None:
        match value:
            case ir.Elementwise(function="mul" | "div" as function, operands=(left, right)):
                return self._times(self[left], self[right], function == "div")
            case ir.Elementwise(function="add" | "sub" as function, operands=(left, right)):
                return self._plus(self[left], self[right], -1 if function == "sub" else 1)
            case ir.Elementwise(function="neg", operands=(x,)):
                return self[x]._replace(factor=-self[x].factor)
            case ir.Constant(array=array):
                return self._constant(array)
            case ir.Broadcast(operands=(source,)):
                if source.shape[1] > 1:
                    return self[source]
                if source.shape[0] > 1:
                    return self._scaled(Multiple(None), source)
                if (number := uniform_number(source)) is not None:
                    return Multiple(None, number)
                row = 1, value.shape[1]
                return Multiple(self._named((source, row), lambda: ir.broadcast_to(source, row)))
            case ir.Pad(operands=(source,), before=(0, column)) if source.shape == (value.shape[0], 1):
                unit = self._constant((np.arange(value.shape[1]) == column)[None].astype(value.dtype))
                return unit and self._scaled(unit, source)
            case ir.Slice(starts=(0, _)) | ir.Pad() | ir.Concat():
                return self._rearranged(value)
            case ir.Contract(operands=(left, weights), batch_rank=0, depth_rank=1) if left.rank == 2:
                return self._product(self[left], weights)
        return None

    def _opaque(self, value: ir.Value, *parts: Base) -> Base:
        return Base(value, parts, self._random.randrange(1, PRIME), self._random.randrange(1, PRIME))

    def _named(self, key: Hashable, write: Callable[[], ir.Value], *parts: Base) -> Base:
        if key not in self._bases:
            self._bases[key] = self._opaque(write(), *parts)
        return self._bases[key]

    def _scaled(self, x: Multiple, *scalars: ir.Value) -> Multiple:
        ordered = sorted([*x.scalars, *scalars], key=lambda column: self._ranks.setdefault(column, len(self._ranks)))
        return x._replace(scalars=tuple(ordered))

    def _constant(self, row: np.ndarray) -> Multiple | None:
        """A sweep starts from a direction along one axis, which constant folding may have taken further."""
        if len(row) > 1 or row.size > WIDEST_CONSTANT or not np.isfinite(row).all():
            return None
        factor = row.sum().item() if np.count_nonzero(row) == 1 else 1.0
        unit = row / factor + 0
        return Multiple(self._named((row.dtype, unit.tobytes()), lambda: ir.constant(unit)), factor)

    def _product(self, left: Multiple, weights: ir.Value) -> Multiple | None:
        if (base := left.base) is None:
            return None
        if isinstance(base.value, ir.Constant) and isinstance(weights, ir.Constant) and base.value.shape[0] == 1:
            row = self._constant(*ir.evaluate([ir.contract(base.value, weights)]))
            return row and Multiple(row.base, row.factor * left.factor, left.scalars)
        is_carried = 1 / LARGEST_CARRIED_FACTOR <= abs(left.factor) <= LARGEST_CARRIED_FACTOR
        absorbed = self._absorbed.setdefault((base, weights), 1.0 if is_carried else left.factor)

        def write() -> ir.Value:
            return ir.contract(base.value if absorbed == 1 else base.value * absorbed, weights)

        return Multiple(self._named((base, weights), write, base), left.factor / absorbed, left.scalars)

    def _rearranged(self, value: ir.Value) -> Multiple | None:
        """A slice, pad or concatenation of the columns of matrices that are scaled alike."""
        pieces = [self[x] for x in value.operands]
        _, factor, scalars = pieces[0]
        bases = [x.base for x in pieces if x.base and x.scalars == scalars]
        if len(bases) < len(pieces) or any(x.shape[0] != value.shape[0] or x.shape[1] == 1 for x in value.operands):
            return None
        ratios = [x.factor / factor for x in pieces]

        def write() -> ir.Value:
            parts = zip(bases, ratios, value.operands, strict=True)
            return value.with_operands([ir.broadcast_to(base.value * ratio, x.shape) for base, ratio, x in parts])

        key = type(value), value.shape, *value.attributes().values(), *bases, *ratios
        return Multiple(self._named(key, write, *bases), factor, scalars)

    def _times(self, x: Multiple, y: Multiple, divides: bool) -> Multiple | None:
        if divides and y.scalars:
            return None
        a, b = x.base, y.base
        if a and b and isinstance(a.value, ir.Constant) and isinstance(b.value, ir.Constant) and a.value.shape[0] == 1:
            with np.errstate(all="ignore"):
                found = self._constant(a.value.array / b.value.array if divides else a.value.array * b.value.array)
        elif b is None or (a is None and not divides):
            found = Multiple(a or b)
        elif a is None:
            return None
        else:
            # A reciprocal is not looked into, so that `x * y / y` is not taken for `x`.
            other = self._named((b, "reciprocal"), lambda: 1 / b.value) if divides else b
            prints = a.signed * other.signed % PRIME, a.unsigned * other.unsigned % PRIME
            write = partial(ir.elementwise, "div" if divides else "mul", a.value, b.value)
            found = self._interned(write, (a, b), *prints, a.weight * other.weight)
        if found is None:
            return None
        factor = found.factor * (x.factor / y.factor if divides else x.factor * y.factor)
        product = Multiple(found.base, factor, x.scalars or y.scalars)
        return self._scaled(product, *y.scalars) if x.scalars and y.scalars else product

    def _plus(self, x: Multiple, y: Multiple, sign: int) -> Multiple | None:
        y = Multiple(y.base, sign * y.factor, y.scalars)
        if abs(y.factor) < abs(x.factor):
            x, y = y, x
        a, b, ratio = x.base, y.base, y.factor / x.factor
        if a is None or b is None or x.scalars != y.scalars or not _is_moderate(ratio):
            return None
        signed, unsigned = a.signed + _residue(ratio) * b.signed, a.unsigned + _residue(abs(ratio)) * b.unsigned
        weight = a.weight + abs(ratio) * b.weight

        def write() -> ir.Value:
            return a.value + (b.value if ratio == 1 else b.value * ratio)

        found = self._interned(write, (a, b), signed % PRIME, unsigned % PRIME, weight)
        return found and Multiple(found.base, found.factor * x.factor, x.scalars)

    def _interned(
        self, write: Callable[[], ir.Value], parts: tuple[Base, ...], signed: int, unsigned: int, weight: float
    ) -> Multiple | None:
        """The polynomial with these values, as a multiple of the first that was like it."""
        if not _is_moderate(weight):
            return None
        inverse = _residue(1 / weight)
        normal = signed * inverse % PRIME
        key = min(normal, PRIME - normal), unsigned * inverse % PRIME
        if key not in self._bases:
            self._bases[key] = Base(write(), parts, signed, unsigned, weight)
            return Multiple(self._bases[key])
        known = self._bases[key]
        for ratio in weight / known.weight, -weight / known.weight:
            if known.signed * _residue(ratio) % PRIME == signed:
                return Multiple(known, ratio)
        return None


@lru_cache(maxsize=4096)
def _residue(number: float) -> int:
    """Modulo the prime. A number that is a simple fraction but for rounding counts as that fraction."""
    simple = Fraction(number).limit_denominator(LARGEST_FACTOR)
    top, bottom = (simple if math.isclose(simple, number, rel_tol=2**-50) else number).as_integer_ratio()
    return top * pow(bottom, -1, PRIME) % PRIME


def _is_moderate(number: float) -> bool:
    return 1 / LARGEST_FACTOR <= abs(number) <= LARGEST_FACTOR
