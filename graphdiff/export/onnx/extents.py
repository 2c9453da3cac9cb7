"""Formulas for the numbers that depend on free extents, found from their values in the probes."""

import math
from collections.abc import Iterable, Iterator
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from graphdiff.export.onnx.writer import Term, Writer

Samples = tuple[int, ...]
"""One number, in each probe."""
Formula = Any
"""An integer, a term, or an ONNX operator and two formulas."""

_LARGEST_DIVISOR = 64
_MOST_COMBINED = 32
"""How many of the latest formulas are added and multiplied in search of a new one."""


class NoFormula(Exception):
    pass


class Extents:
    def __init__(self, writer: Writer, probes: int) -> None:
        self._writer, self.probes = writer, probes
        self._known: dict[Samples, Formula] = {}

    def define(self, samples: Samples, source: Term, axis: int) -> None:
        """Take a free extent from the shape of an input."""
        if samples not in self._known:
            self._known[samples] = self._writer.node("Shape", source, dtype=np.int64, start=axis, end=axis + 1)

    def formula(self, samples: Samples) -> Formula:
        if len(set(samples)) == 1:
            return samples[0]
        if samples not in self._known:
            if (factor := math.gcd(*samples)) > 1:
                return "Mul", self.formula(tuple(number // factor for number in samples)), factor
            fits = (_affine(samples, *base, divisor) for divisor, base in self._candidates())
            if (found := next(filter(None, fits), None)) is None:
                raise NoFormula
            self._known[samples] = found
        return self._known[samples]

    def product(self, factors: Iterable[Samples]) -> Samples:
        """Its formula is found one factor at a time, and serves later searches."""
        total = (1,) * self.probes
        for factor in factors:
            total = tuple(map(int.__mul__, total, factor))
            self.formula(total)
        return total

    def vector(self, numbers: Iterable[Samples]) -> Term:
        formulas = [self.formula(samples) for samples in numbers]
        if all(isinstance(formula, int) for formula in formulas):
            return self._writer.constant(formulas, np.int64)
        return self._writer.node("Concat", *map(self._term, formulas), axis=0)

    def scalar(self, samples: Samples) -> Term:
        return self._writer.node("Squeeze", self.vector([samples]))

    def element(self, samples: np.ndarray) -> Term:
        """A vector of one number of any dtype, such as the `1/n` of a mean."""
        writer, dtype = self._writer, samples.dtype
        if np.array_equal(samples, np.full_like(samples, samples[0]), equal_nan=dtype.kind == "f"):
            return writer.constant(samples[:1], dtype)
        if dtype.kind == "f":
            wide = samples.astype(np.float64)
            for values, formula in (base for base in self._bases() if all(base[0])):
                for operator, factors in ("Mul", wide / values), ("Div", wide * values):
                    if np.allclose(factors, factors[0], rtol=4 * np.finfo(dtype).eps, atol=0):
                        operands = writer.constant([factors[0]], float), writer.cast(self._term(formula), float)
                        return writer.cast(writer.node(operator, *operands), dtype)
        if dtype.kind == "b" or not np.isfinite(samples).all() or (samples % 1).any():
            raise NoFormula
        return writer.cast(self.vector([tuple(map(int, samples))]), dtype)

    def _term(self, formula: Formula) -> Term:
        if isinstance(formula, Term):
            return formula
        if isinstance(formula, int):
            return self._writer.constant([formula], np.int64)
        return self._writer.node(formula[0], *map(self._term, formula[1:]))

    def _bases(self) -> Iterator[tuple[Samples, Formula]]:
        """The known formulas, then their sums, differences and products."""
        known = list(self._known.items())
        yield from known
        for (first, x), (second, y) in combinations_with_replacement(known[-_MOST_COMBINED:], 2):
            for operator, function in ("Mul", int.__mul__), ("Add", int.__add__), ("Sub", int.__sub__):
                yield tuple(map(function, first, second)), (operator, x, y)

    def _candidates(self) -> Iterator[tuple[int, tuple[Samples, Formula]]]:
        yield from ((1, base) for base in self._bases())
        yield from ((divisor, base) for divisor in range(2, _LARGEST_DIVISOR + 1) for base in self._known.items())


def _affine(wanted: Samples, values: Samples, formula: Formula, divisor: int) -> Formula | None:
    """`(slope * formula + offset) // divisor`, if the probes allow just one such."""
    low, high = values.index(min(values)), values.index(max(values))
    if low == high:
        return None
    slope = round(divisor * (wanted[high] - wanted[low]) / (values[high] - values[low]))
    offsets = [divisor * y - slope * x for x, y in zip(values, wanted, strict=True)]
    if max(offsets) - min(offsets) not in (0, divisor - 1):
        return None
    for operator, operand, neutral in ("Mul", slope, 1), ("Add", max(offsets), 0), ("Div", divisor, 1):
        formula = formula if operand == neutral else (operator, formula, operand)
    return formula
