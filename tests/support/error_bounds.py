"""The interpreter's answer for each element, with a bound on how far a correct compiler may be from it.

Arithmetic that IEEE 754 defines gets a bound of 0. Library functions may be a few ulp off, sums may be taken in any
order, and both kinds of error are carried forward. A bound is infinite where an error could flip a decision.
"""

import math
from dataclasses import replace

import numpy as np

from codegen import ir
from codegen.ir.functions import FUNCTIONS
from codegen.ir.interpreter import apply

EXACT_FUNCTIONS = {"neg", "abs", "add", "sub", "mul", "div", "max", "min", "sqrt"}
LIBRARY_ULPS, COMPLEX_ULPS = 6, 24


class Reference:
    def __init__(self, inputs=()):
        self.arrays, self.bounds = {}, {}
        for value, array in inputs:
            self.give(value, array)

    def give(self, value, array):
        self.arrays[value], self.bounds[value] = array, np.zeros(value.shape)

    def __call__(self, root):
        """The expected array and its bounds."""
        for value in [] if root in self.arrays else ir.topological_order([root]):
            if value not in self.arrays:
                arrays, bounds = ([known[x] for x in value.operands] for known in (self.arrays, self.bounds))
                self.arrays[value] = result = apply(value, arrays)
                with np.errstate(all="ignore"):
                    bound = _bound(value, result, arrays, bounds) if value.size and arrays else 0.0
                self.bounds[value] = np.broadcast_to(np.where(np.isnan(bound), np.inf, bound), value.shape)
        return self.arrays[root], self.bounds[root]


def wide(array):
    return array.astype(np.result_type(array, np.float64))


def _in_double(value, *arrays, **changes):
    return apply(replace(value, dtype=np.dtype(float), **changes), arrays)


def _bound(value, result, arrays, bounds):
    if isinstance(value, ir.Elementwise):
        return _elementwise_bound(value, result, arrays, bounds)
    if isinstance(value, (ir.View, ir.Concat)):
        return _in_double(value, *bounds)
    indexed = isinstance(value, (ir.Gather, ir.Scatter))
    if indexed and bounds[1].any():
        return np.inf

    def combined(operands, **changes):
        return _in_double(value, *(arrays[1] if indexed and i == 1 else x for i, x in enumerate(operands)), **changes)

    combiner = "add" if isinstance(value, ir.Contract) else getattr(value, "combiner", None)
    if combiner is None:
        return combined(bounds)
    if value.dtype.kind not in "fc":
        return np.inf if any(bound.any() for bound in bounds) else 0.0
    if combiner in ("max", "min"):
        return np.maximum(combined(bounds, combiner="max"), 0)
    sizes = [abs(wide(x)) for x in arrays]
    plain, stretched = combined(sizes), combined([size + 2 * bound for size, bound in zip(sizes, bounds, strict=True)])
    terms = _term_count(value)
    ulps = (4 + math.sqrt(terms) if combiner == "add" else terms) * (4 if value.dtype.kind == "c" else 1)
    return abs(stretched - plain) + np.where(plain > 0, _rounding(value, plain, ulps), 0)


def _term_count(value):
    if isinstance(value, ir.Contract):
        return math.prod(value.operand.shape[value.operand.rank - value.depth_rank :])
    if isinstance(value, ir.Scatter):
        return 1 + value.operands[1].size
    return value.shape[value.axis] if isinstance(value, ir.Scan) else value.operand.size // value.size


def _rounding(value, result, ulps):
    """A denormal may also be flushed to zero, which float16, computed as float32, is not."""
    limits = np.finfo(value.dtype)
    floor = limits.smallest_subnormal if value.dtype == np.float16 else limits.tiny
    return ulps * (float(limits.eps) * abs(wide(result)) + float(floor))


def _elementwise_bound(value, result, arrays, bounds):
    function, total = value.function, sum(bounds)
    if function == "select":
        return np.where(bounds[0] > 0, np.inf, np.where(arrays[0], bounds[1], bounds[2]))
    if function in ("lt", "le", "eq", "ne"):
        return np.where((total > 0) & ~(abs(wide(arrays[0]) - arrays[1]) > total), np.inf, 0)
    if function in ("real", "imag", "complex"):
        return total
    if value.dtype.kind not in "fc" or function in ("floor", "rint", "rem", "bitcast"):
        return np.where(total > 0, np.inf, 0)
    if function == "cast":
        return np.where(total > 0, total + _rounding(value, result, 1), 0)
    is_complex, carried = arrays[0].dtype.kind == "c", 0.0
    exact, operands = FUNCTIONS[function].reference, [wide(x) for x in arrays]
    for i, bound in enumerate(bounds):
        if bound.any():
            shifts = (1, -1, 1j, -1j) if is_complex else (1, -1)
            moved = [exact(*operands[:i], operands[i] + shift * bound, *operands[i + 1 :]) for shift in shifts]
            carried += np.max(abs(np.array(moved) - exact(*operands)), 0) * (2 if is_complex else 1)
    if function in ("neg", "add", "sub") or (function in EXACT_FUNCTIONS and not is_complex):
        inexact = (total > 0) | ((result != 0) & (abs(result) < np.finfo(value.dtype).tiny))
        return np.where(inexact, carried + _rounding(value, result, 2), 0)
    return carried + _rounding(value, result, COMPLEX_ULPS if is_complex else LIBRARY_ULPS)
