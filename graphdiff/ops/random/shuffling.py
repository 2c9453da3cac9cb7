"""Random orders."""

from typing import Any

from graphdiff.graph import Tensor, convert_to_tensor, dtypes, name_scope
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.shapes import shape
from graphdiff.ops.arrays.sorting import argsort
from graphdiff.ops.random.sampling import random_uniform


def random_shuffle(value: Any, seed: int | None = None, name: str | None = None) -> Tensor:
    """The slices of `value` along its first axis, in a new random order in each run."""
    with name_scope(name, "RandomShuffle", [value]) as scope:
        x = convert_to_tensor(value)
        if x.spec.rank == 0:
            return identity(x, scope)
        return gather(x, argsort(random_uniform(shape(x)[:1], dtype=dtypes.float64, seed=seed)), name=scope)
