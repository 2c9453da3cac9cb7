"""The rectifier whose slope below zero is learnt."""

from typing import Any

from codegen import ir
from graphdiff.graph import Tensor, apply_op, convert_matching
from graphdiff.ops.elementwise import define_elementwise, register_partials
from graphdiff.ops.math.logic import where_v2

define_elementwise(
    "Prelu",
    "f",
    lambda x, alpha: ir.select(x > 0, x, x * alpha),
    "x above zero, and `alpha * x` elsewhere.",
    input_names=("features", "alpha"),
)
register_partials(
    "Prelu", lambda g, x, alpha, _: where_v2(x > 0, g, g * alpha), lambda g, x, *_: where_v2(x > 0, 0, g * x)
)


def prelu(features: Any, alpha: Any, name: str | None = None) -> Tensor:
    """`features` above zero, and `alpha * features` elsewhere. `alpha` broadcasts, and gets a gradient."""
    return apply_op("Prelu", convert_matching(features, alpha), name)
