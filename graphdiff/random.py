"""Random tensors."""

from graphdiff.ops.random.sampling import (
    categorical,
    multinomial,
    set_random_seed,
    stateless_normal,
    stateless_truncated_normal,
    stateless_uniform,
    truncated_normal,
)
from graphdiff.ops.random.sampling import random_normal as normal
from graphdiff.ops.random.sampling import random_uniform as uniform
from graphdiff.ops.random.shuffling import random_shuffle as shuffle

__all__ = [
    "categorical",
    "multinomial",
    "normal",
    "set_random_seed",
    "shuffle",
    "stateless_normal",
    "stateless_truncated_normal",
    "stateless_uniform",
    "truncated_normal",
    "uniform",
]
