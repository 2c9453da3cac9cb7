"""Random tensors."""

from graphdiff.ops.random import (
    categorical,
    multinomial,
    set_random_seed,
    stateless_normal,
    stateless_truncated_normal,
    stateless_uniform,
    truncated_normal,
)
from graphdiff.ops.random import random_normal as normal
from graphdiff.ops.random import random_uniform as uniform
from graphdiff.ops.shuffling import random_shuffle as shuffle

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
