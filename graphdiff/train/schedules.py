"""Learning rates as functions of the step. Each is computed in the dtype of `learning_rate`."""

import math
from collections.abc import Sequence
from typing import Any

from graphdiff.graph import Tensor, convert_to_tensor, dtypes, name_scope
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.math.arithmetic import add, maximum, minimum, multiply, realdiv
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import equal, where_v2
from graphdiff.ops.math.powers import exp, log
from graphdiff.ops.math.rounding import ceil, floor
from graphdiff.ops.math.trigonometry import cos


def _alike(learning_rate: Any, global_step: Any, *others: Any) -> list[Tensor]:
    if global_step is None:
        raise ValueError("a schedule needs a global_step")
    rate = convert_to_tensor(float(learning_rate) if isinstance(learning_rate, int) else learning_rate)
    return [rate, *(cast(x, rate.dtype) for x in (global_step, *others))]


def _periods(step: Tensor, length: Tensor, staircase: bool) -> Tensor:
    return floor(step / length) if staircase else step / length


def _half_wave(fraction: Tensor) -> Tensor:
    """Falls from 1 to 0 as `fraction` goes from 0 to 1."""
    return 0.5 * (1 + cos(math.pi * fraction))


def exponential_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rate times `decay_rate ** (global_step / decay_steps)`. With `staircase`, the exponent is rounded down."""
    with name_scope(name, "ExponentialDecay", [learning_rate, global_step]) as scope:
        rate, step, length, factor = _alike(learning_rate, global_step, decay_steps, decay_rate)
        return multiply(rate, factor ** _periods(step, length, staircase), scope)


def natural_exp_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rate times `exp(-decay_rate * global_step / decay_steps)`. With `staircase`, the quotient is rounded down."""
    with name_scope(name, "ExponentialDecay", [learning_rate, global_step]) as scope:
        rate, step, length, speed = _alike(learning_rate, global_step, decay_steps, decay_rate)
        return multiply(rate, exp(-speed * _periods(step, length, staircase)), scope)


def inverse_time_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    decay_rate: Any,
    staircase: bool = False,
    name: str | None = None,
) -> Tensor:
    """The rate over `1 + decay_rate * global_step / decay_steps`. With `staircase`, the quotient is rounded down."""
    with name_scope(name, "InverseTimeDecay", [learning_rate, global_step]) as scope:
        rate, step, length, speed = _alike(learning_rate, global_step, decay_steps, decay_rate)
        return realdiv(rate, 1 + speed * _periods(step, length, staircase), scope)


def polynomial_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    end_learning_rate: Any = 0.0001,
    power: Any = 1.0,
    cycle: bool = False,
    name: str | None = None,
) -> Tensor:
    """From the rate to `end_learning_rate` in `decay_steps`, as a power of the share of them that is left.

    With `cycle`, the end moves on by `decay_steps` each time that it is passed.
    """
    with name_scope(name, "PolynomialDecay", [learning_rate, global_step]) as scope:
        rate, step, length, end, power = _alike(learning_rate, global_step, decay_steps, end_learning_rate, power)
        fraction = step / (length * maximum(ceil(step / length), 1)) if cycle else minimum(step, length) / length
        return add((rate - end) * (1 - fraction) ** power, end, scope)


def cosine_decay(
    learning_rate: Any, global_step: Any, decay_steps: Any, alpha: Any = 0.0, name: str | None = None
) -> Tensor:
    """From the rate to `alpha` times it in `decay_steps`, along half a cosine."""
    with name_scope(name, "CosineDecay", [learning_rate, global_step]) as scope:
        rate, step, length, alpha = _alike(learning_rate, global_step, decay_steps, alpha)
        return multiply(rate, (1 - alpha) * _half_wave(minimum(step, length) / length) + alpha, scope)


def cosine_decay_restarts(
    learning_rate: Any,
    global_step: Any,
    first_decay_steps: Any,
    t_mul: Any = 2.0,
    m_mul: Any = 1.0,
    alpha: Any = 0.0,
    name: str | None = None,
) -> Tensor:
    """`cosine_decay` over and over, each time `t_mul` times as long and `m_mul` times as high."""
    with name_scope(name, "SGDRDecay", [learning_rate, global_step]) as scope:
        rate, step, length, t_mul, m_mul, alpha = _alike(
            learning_rate, global_step, first_decay_steps, t_mul, m_mul, alpha
        )
        elapsed, is_even = step / length, equal(t_mul, 1)
        stretch = where_v2(is_even, 2, t_mul)

        def start_of(period: Tensor) -> Tensor:
            return where_v2(is_even, period, (1 - stretch**period) / (1 - stretch))

        restarts = floor(where_v2(is_even, elapsed, log(1 - elapsed * (1 - stretch)) / log(stretch)))
        # On the step of a restart, the quotient of logarithms can fall just short of the whole number.
        restarts = where_v2(start_of(restarts + 1) <= elapsed, restarts + 1, restarts)
        wave = m_mul**restarts * _half_wave((elapsed - start_of(restarts)) / t_mul**restarts)
        return multiply(rate, (1 - alpha) * wave + alpha, scope)


def linear_cosine_decay(
    learning_rate: Any,
    global_step: Any,
    decay_steps: Any,
    num_periods: Any = 0.5,
    alpha: Any = 0.0,
    beta: Any = 0.001,
    name: str | None = None,
) -> Tensor:
    """The rate times `beta` plus a cosine wave whose height falls linearly from `1 + alpha` to `alpha`."""
    with name_scope(name, "LinearCosineDecay", [learning_rate, global_step]) as scope:
        rate, step, length, periods, alpha, beta = _alike(
            learning_rate, global_step, decay_steps, num_periods, alpha, beta
        )
        fraction = minimum(step, length) / length
        return multiply(rate, (alpha + (1 - fraction)) * _half_wave(2 * periods * fraction) + beta, scope)


def piecewise_constant(x: Any, boundaries: Sequence[Any], values: Sequence[Any], name: str | None = None) -> Tensor:
    """`values[i]` for the first `i` with `x <= boundaries[i]`, and beyond them all the last value."""
    boundaries, values = list(boundaries), list(values)
    if len(values) != len(boundaries) + 1:
        raise ValueError(f"{len(boundaries)} boundaries need {len(boundaries) + 1} values, not {len(values)}")
    with name_scope(name, "PiecewiseConstant", [x]) as scope:
        x, levels = convert_to_tensor(x), [convert_to_tensor(value) for value in values]
        if len(kinds := {level.dtype.name for level in levels}) > 1:
            raise ValueError(f"the values must have one dtype, not {' and '.join(sorted(kinds))}")
        result = levels.pop()
        for boundary in map(convert_to_tensor, reversed(boundaries)):
            if boundary.dtype is not x.dtype and not (boundary.dtype.is_integer and x.dtype.is_integer):
                raise ValueError(f"the boundaries are {boundary.dtype.name}, but x is {x.dtype.name}")
            common = dtypes.int64 if x.dtype.is_integer else x.dtype
            result = where_v2(cast(x, common) <= cast(boundary, common), levels.pop(), result)
        return identity(result, scope)
