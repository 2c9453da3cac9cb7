"""`tf.contrib.slim`: the names of `contrib.layers` and of `contrib.framework` together."""

from collections.abc import Iterable

import graphdiff as tf
from graphdiff.compat.contrib import framework, layers
from graphdiff.compat.contrib.framework import *  # noqa: F403
from graphdiff.compat.contrib.layers import *  # noqa: F403
from graphdiff.compat.namespaces import Namespace

__all__ = [*framework.__all__, *layers.__all__, "layers", "model_analyzer"]


def analyze_vars(variables: Iterable[tf.Variable], print_info: bool = False) -> tuple[int, int]:
    """The number of elements in the variables, and of bytes. `print_info` lists them."""
    elements = size = 0
    for variable in variables:
        count = variable.shape.num_elements() or 0
        elements, size = elements + count, size + count * variable.dtype.size
        if print_info:
            print(f"{variable.name}  {variable.dtype.name} {variable.shape}  {count:,}")
    if print_info:
        print(f"In all: {elements:,} elements, {size:,} bytes")
    return elements, size


model_analyzer = Namespace("contrib.slim.model_analyzer", analyze_vars=analyze_vars)
