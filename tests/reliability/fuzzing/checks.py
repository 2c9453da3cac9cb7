"""Whether a program's results are right."""

from functools import cache, partial

import numpy as np

import graphdiff as tf
from tests.reliability.fuzzing.engines import INTERPRETER, noisy_run
from tests.reliability.fuzzing.programs import array

PLAIN_ULPS = 16
"""A difference of up to this, relative to the element, needs no explanation."""
NOISY_RUNS, NOISE_MARGIN = 24, 4
STEP = 1e-6


def disagreement(built, expected, actual):
    """Words for how `actual` differs from the interpreter's results, if rounding cannot explain it.

    What rounding can do to each element is measured, by running the program with noise. That allows for cancellation
    and for a decision that hangs on the last bit, with no tolerance to choose for each op.
    """
    noisy = cache(partial(noisy_run, built))
    if expected is None or actual is None:
        if expected is actual or any((noisy(seed) is None) == (actual is None) for seed in range(NOISY_RUNS)):
            return None
        return f"a check fails only in {'the interpreter' if expected is None else 'this run'}"
    for number, (x, y) in enumerate(zip(expected, actual, strict=True)):
        if x.dtype != y.dtype:
            return f"result {number} is {y.dtype}, not {x.dtype}"
        others = (run[number] for run in map(noisy, range(NOISY_RUNS)) if run is not None)
        if x.shape != y.shape:
            if all(other.shape == x.shape for other in others):
                return f"result {number} has shape {y.shape}, not {x.shape}"
        elif (wrong := _unexplained(x, y, others)).any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            return f"result {number} is wrong in {wrong.sum()} of {x.size} places: at {at} it is {y[at]}, not {x[at]}"
    return None


def _unexplained(expected, actual, others):
    gap = _distance(expected, actual)
    wrong = gap > 0
    if expected.dtype.kind in "fc":
        limits = np.finfo(expected.dtype)
        wrong = gap > PLAIN_ULPS * float(limits.eps) * np.nan_to_num(_distance(expected, 0), posinf=0) + limits.tiny
    while wrong.any() and (other := next(others, None)) is not None:
        if other.shape == expected.shape:
            wrong &= gap > NOISE_MARGIN * _distance(expected, other)
    return wrong


def _distance(x, y):
    """Infinite between unlike kinds of number, and between integers that differ."""
    same = (x == y) | ((x != x) & (y != y))
    if x.dtype.kind not in "fc":
        return np.where(same, 0, np.inf)
    if x.dtype.kind == "c":
        same |= ~np.isfinite(x) & ~np.isfinite(y)
    with np.errstate(all="ignore"):
        gap = abs(x.astype(np.result_type(x, np.float64)) - y)
    return np.where(same, 0, np.where(np.isnan(gap), np.inf, gap))


def differentiable_slopes(built):
    """The program's derivatives for a feed that finite differences can check: those in double precision throughout."""
    tensors = [y for op in built.graph.get_operations() for y in op.outputs]
    narrow = any(y.dtype in (tf.float16, tf.float32, tf.complex64) for y in tensors)
    changing = any(y.op.definition.is_random or y.op.type.startswith(("StopGradient", "PyFunc")) for y in tensors)
    return [] if narrow or changing else [found for found in built.derivatives if found[1] in built.feeds]


def compare_with_differences(built, y, x, slope):
    """The slope along a random direction and its finite difference, or `None` unless `y` is finite and smooth there."""
    start = built.feeds[x]
    direction = array(start.dtype, start.shape, 0)
    stack, session = INTERPRETER.session(built)

    def at(fetch, step):
        session.run(built.start)
        return session.run(fetch, built.feeds | {x: start + step * STEP * direction})

    with stack, np.errstate(all="ignore"):
        try:
            claimed = np.sum(at(slope, 0) * direction.conj()).real
            values = np.array([at(y, step).real for step in (-2, -1, 0, 1, 2)])
        except (tf.errors.InvalidArgumentError, ValueError):
            return None
        slopes = np.diff(values, axis=0).reshape(4, -1) / STEP
        scale = 1e-3 + abs(slopes).sum(1).max() + 1e-3 * abs(values[2]).sum()
        if not np.isfinite(claimed + scale) or np.ptp(slopes, axis=0).sum() > 1e-4 * scale:
            return None
    return claimed / scale, slopes[1:3].sum() / 2 / scale
