"""Tiny matrix products as plain reductions. That is one short routine to compile, where a blocked product has four."""

import math

from codegen.kernels import Contraction

_MOST_TERMS = 256


def is_tiny(kernel: Contraction) -> bool:
    return 0 < math.prod(kernel.batch + kernel.rows + kernel.columns + kernel.depth) <= _MOST_TERMS
