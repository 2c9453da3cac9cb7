"""Writes matrices as multiples of as few *bases* as possible. A multiple is a number times a number for each row.

A base is a polynomial, element by element, in values that are not looked into. Two are recognised as multiples of each
other by evaluating them at one random point, modulo a prime so large that chance never makes them agree. They must also
agree with every sign made positive, so an identity never rests on terms that cancel, as in `(x + big) - big`.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass
from fractions import Fraction
from random import Random
from typing import NamedTuple

import numpy as np

from codegen import ir
from codegen.passes.simplify.matching import is_call, uniform_number

PRIME = 2**89 - 1
LARGEST_FACTOR = 2**20
"""A base is never further than this from the value that it stands for, so it does not overflow in its place."""
MOST_BITS = 512
"""Of an exact fraction, which repeated squaring would otherwise double each time."""
MOST_SCALARS = 4
WIDEST_CONSTANT = 64


@dataclass(eq=False, slots=True)
class Base:
    value: ir.Value
    """It has one row if all are the same."""
    parts: tuple[Base, ...]
    signed: int
    unsigned: int
    weight: Fraction = Fraction(1)
    """The sum of its coefficients' magnitudes."""


class Multiple(NamedTuple):
    base: Base | None
    """None is a matrix of ones."""
    factor: Fraction = Fraction(1)
    scalars: tuple[ir.Value, ...] = ()
    """Columns, in order of their first use."""


class Multiples(dict[ir.Value, Multiple]):
    """Give `add` each float matrix after its operands. Any other value is a base of its own."""

    def __init__(self) -> None:
        self._random = Random(0)
        self._bases: dict[Hashable, Base] = {}
        self._ranks: dict[ir.Value, int] = {}

    def __missing__(self, value: ir.Value) -> Multiple:
        self[value] = Multiple(self._opaque(value))
        return self[value]

    def add(self, value: ir.Value) -> None:
        found = self._find(value)
        if found and len(found.scalars) <= MOST_SCALARS and _is_moderate(found.factor):
            self[value] = found

    def _find(self, value: ir.Value) -> Multiple | None:
        match value:
            case ir.Constant(array=array):
                return self._constant(array)
            case ir.Broadcast(operands=(source,)):
                if source.shape[1] > 1:
                    return self[source]
                number = uniform_number(source)
                if number is None:
                    return self._scaled(Multiple(None), source) if source.shape[0] > 1 else None
                return Multiple(None, Fraction(number)) if np.isfinite(number) else None
            case ir.Pad(operands=(source,), before=(0, column)) if source.shape == (value.shape[0], 1):
                unit = self._constant((np.arange(value.shape[1]) == column)[None].astype(value.dtype))
                return unit and self._scaled(unit, source)
            case ir.Contract(operands=(left, weights), batch_rank=0, depth_rank=1) if left.rank == 2:
                return self._product(self[left], weights)
            case ir.Elementwise(function="neg"):
                return self[value.operand]._replace(factor=-self[value.operand].factor)
            case ir.Elementwise(function="mul" | "div", operands=(left, right)):
                return self._times(self[left], self[right], is_call(value, "div"))
            case ir.Elementwise(function="add" | "sub", operands=(left, right)):
                return self._plus(self[left], self[right], -1 if is_call(value, "sub") else 1)
        return None

    def _opaque(self, value: ir.Value, *parts: Base) -> Base:
        return Base(value, parts, self._random.randrange(1, PRIME), self._random.randrange(1, PRIME))

    def _scaled(self, x: Multiple, *scalars: ir.Value) -> Multiple:
        ordered = sorted([*x.scalars, *scalars], key=lambda column: self._ranks.setdefault(column, len(self._ranks)))
        return x._replace(scalars=tuple(ordered))

    def _constant(self, row: np.ndarray) -> Multiple | None:
        """A direction along one axis, which is how a derivative's sweep starts."""
        if len(row) > 1 or row.size > WIDEST_CONSTANT or np.count_nonzero(row) != 1 or not np.isfinite(row).all():
            return None
        unit = (row != 0).astype(row.dtype)
        key = row.dtype, unit.tobytes()
        if key not in self._bases:
            self._bases[key] = self._opaque(ir.constant(unit))
        return Multiple(self._bases[key], Fraction(row.sum().item()))

    def _product(self, left: Multiple, weights: ir.Value) -> Multiple | None:
        if left.base is None:
            return None
        if (left.base, weights) not in self._bases:
            self._bases[left.base, weights] = self._opaque(ir.contract(left.base.value, weights), left.base)
        return left._replace(base=self._bases[left.base, weights])

    def _times(self, x: Multiple, y: Multiple, divides: bool) -> Multiple | None:
        if divides and y.scalars:
            return None
        a, b = x.base, y.base
        if a and b and isinstance(a.value, ir.Constant) and isinstance(b.value, ir.Constant) and a.value.shape[0] == 1:
            with np.errstate(all="ignore"):
                found = self._constant(a.value.array / b.value.array if divides else a.value.array * b.value.array)
        elif b is None or (a is None and not divides):
            found = Multiple(a or b)
        elif a is None or divides:
            return None
        else:
            prints = a.signed * b.signed % PRIME, a.unsigned * b.unsigned % PRIME
            found = self._interned(Base(a.value * b.value, (a, b), *prints, a.weight * b.weight))
        if found is None:
            return None
        factor = found.factor * (x.factor / y.factor if divides else x.factor * y.factor)
        return self._scaled(Multiple(found.base, factor, x.scalars), *y.scalars)

    def _plus(self, x: Multiple, y: Multiple, sign: int) -> Multiple | None:
        y = y._replace(factor=sign * y.factor)
        if abs(y.factor) < abs(x.factor):
            x, y = y, x
        a, b, ratio = x.base, y.base, y.factor / x.factor
        if a is None or b is None or x.scalars != y.scalars or not _is_moderate(ratio):
            return None
        signed, unsigned = a.signed + _residue(ratio) * b.signed, a.unsigned + _residue(abs(ratio)) * b.unsigned
        value = a.value + (b.value if ratio == 1 else b.value * float(ratio))
        found = self._interned(Base(value, (a, b), signed % PRIME, unsigned % PRIME, a.weight + abs(ratio) * b.weight))
        return found and Multiple(found.base, found.factor * x.factor, x.scalars)

    def _interned(self, base: Base) -> Multiple | None:
        if not _is_moderate(base.weight):
            return None
        inverse = _residue(1 / base.weight)
        signed = base.signed * inverse % PRIME
        known = self._bases.setdefault((min(signed, PRIME - signed), base.unsigned * inverse % PRIME), base)
        if known is base:
            return Multiple(base)
        ratio = base.weight / known.weight
        return Multiple(known, ratio if known.signed * _residue(ratio) % PRIME == base.signed else -ratio)


def _residue(number: Fraction) -> int:
    return number.numerator * pow(number.denominator, -1, PRIME) % PRIME


def _is_moderate(number: Fraction) -> bool:
    top, bottom = abs(number.numerator), number.denominator
    return top <= bottom * LARGEST_FACTOR and bottom <= top * LARGEST_FACTOR and bottom.bit_length() <= MOST_BITS
