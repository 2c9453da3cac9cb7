"""Measures the error of the math routines, in units in the last place."""

import mpmath
import numpy as np
import scipy.special

from codegen.ir.functions import FUNCTIONS

_IN_FLOAT64 = {name: function.reference for name, function in FUNCTIONS.items()}
_IN_FLOAT64 |= {"erf": scipy.special.erf, "erfc": scipy.special.erfc}
_IN_MPMATH = {"pow": mpmath.power, "sigmoid": lambda x: 1 / (1 + mpmath.exp(-x))}


def arguments(name, dtype, count, seed=0):
    """Operands over the whole range in which a result is finite, `count` of each of several kinds."""
    random, limits = np.random.default_rng(seed), np.finfo(dtype)
    lowest, highest = np.log(float(limits.smallest_subnormal)), np.log(float(limits.max))

    def uniform(low, high):
        return random.uniform(low, high, count)

    def sizes(low=lowest, high=highest):
        return np.exp(uniform(low, high))

    def signed(low=lowest, high=highest):
        return sizes(low, high) * random.choice([-1, 1], count)

    near_one = 1 + signed(np.log(limits.eps) + 1, -0.5)
    if name == "pow":
        x = np.concatenate([sizes(), uniform(0.5, 2), near_one]).astype(dtype)
        y = random.uniform(lowest, highest - 0.01, len(x)) / np.log(x.astype(np.float64))
        return [np.append(x, signed(-3, 3)).astype(dtype), np.append(y, uniform(-20, 20).round()).astype(dtype)]
    if name == "atan2":
        return [np.concatenate([signed(), uniform(-1, 1), signed(-3, 3)]).astype(dtype) for _ in range(2)]
    if name == "log":
        kinds = [sizes(), uniform(0.25, 4), near_one]
    elif name == "log1p":
        kinds = [sizes(), -sizes(high=-1e-3), uniform(-0.99, 2), signed(-40, -1)]
    elif name in ("sin", "cos"):
        kinds = [signed(), uniform(-10, 10), signed(0, 16), sizes(0, 20).round() * (np.pi / 2)]
    elif name in ("erf", "erfc"):
        kinds = [signed(high=0), uniform(-1.5, 1.5), uniform(-6, 6), uniform(0, np.sqrt(-lowest))]
    else:
        kinds = [signed(high=0), uniform(-1.5, 1.5), uniform(-20, 20), uniform(lowest, highest - 0.01)]
    return [np.concatenate(kinds).astype(dtype)]


def true_values(name, operands):
    """The results with precision to spare: as float64s for float32, and as mpmath's numbers for float64."""
    if operands[0].dtype == np.float32:
        return _IN_FLOAT64[name](*(operand.astype(np.float64) for operand in operands))
    function = _IN_MPMATH.get(name) or getattr(mpmath, name)
    with mpmath.workprec(100):
        return np.array(
            [function(*map(mpmath.mpf, row)) for row in zip(*map(np.ndarray.tolist, operands), strict=True)]
        )


def ulp_errors(actual, true):
    limits = np.finfo(actual.dtype)
    _, exponent = np.frexp(np.maximum(np.abs(true.astype(np.float64)), limits.tiny))
    return np.abs((true - actual.astype(true.dtype)) / np.ldexp(1.0, exponent - 1 - limits.nmant)).astype(np.float64)
