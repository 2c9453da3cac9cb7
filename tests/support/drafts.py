"""What the generators of random programs share: inputs with their arrays, and a test of conditioning."""

import numpy as np

from codegen import ir
from tests.support.agreement import Case
from tests.support.error_bounds import Reference, wide

MOST_ELEMENTS = 400_000


class Draft:
    """A program being written. Every value is evaluated as it is made, so that an unruly one can be left out."""

    def __init__(self, seed):
        self.rng, self.reference = np.random.default_rng(seed), Reference()
        self.feeds, self.state, self.writes, self.checks = [], [], {}, []

    def chance(self, probability):
        return self.rng.random() < probability

    def integer(self, low, high):
        """Both ends included."""
        return int(self.rng.integers(low, high + 1))

    def pick(self, options):
        return options[self.integer(0, len(options) - 1)]

    def pick_recent(self, options):
        """Mostly one of the last, which makes chains; otherwise any, which makes fan-out."""
        return self.pick(options[-2:] if self.chance(0.6) else options)

    def array(self, dtype, shape, scale=2.0):
        dtype = np.dtype(dtype)
        if dtype.kind == "b":
            return np.asarray(self.rng.random(shape) < 0.5)
        if dtype.kind in "iu":
            low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
            small = self.rng.integers(max(low, -9), 9, shape, dtype, endpoint=True)
            extremes = self.rng.choice(np.array([low, high, high // 3], dtype), shape)
            return np.where(self.rng.random(shape) < self.pick([0, 0.3]), extremes, small)
        real, imag = self.rng.uniform(-scale, scale, (2, *shape))
        return np.array(real + 1j * imag if dtype.kind == "c" else real, dtype)

    def feed(self, array):
        return self._input(self.feeds, array)

    def variable(self, array):
        return self._input(self.state, array)

    def _input(self, inputs, array):
        inputs.append(ir.placeholder(array.dtype, array.shape))
        self.reference.give(inputs[-1], array)
        return inputs[-1]

    def is_tame(self, value):
        """Whether it is of moderate size, finite, and known to about three digits at the very worst."""
        if any(x.size > MOST_ELEMENTS for x in ir.topological_order([value])):
            return False
        array, bound = self.reference(value)
        if value.dtype.kind not in "fc" or value.size == 0:
            return not bound.any()
        largest = abs(wide(array)).max()
        return largest < 1e4 and bound.max() <= (3e-2 if value.dtype == np.float16 else 1e-3) * largest

    def case(self, results):
        program = ir.Program(tuple(self.feeds), tuple(results), tuple(self.state), self.writes, tuple(self.checks))
        feeds, state = ([self.reference.arrays[x] for x in inputs] for inputs in (self.feeds, self.state))
        return Case(program, feeds, state, self.reference)


def loose_ends(values):
    """Those of `values` that none of the others uses."""
    used = {operand for value in ir.topological_order(values) for operand in value.operands}
    return [value for value in dict.fromkeys(values) if value not in used]
