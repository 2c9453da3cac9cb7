"""Applying one op's definition to concrete inputs: IR values, or arrays on the host."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from codegen import ir
from graphdiff.graph import dtypes
from graphdiff.graph.definition import KnownSpec, Op, TensorSpec, as_outputs, check_static_sizes
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.graph.shapes import check_rank, is_known

if TYPE_CHECKING:
    from graphdiff.graph.operation import Operation

_MOST_ELEMENTS = 2**58
"""Keeps every offset in bytes within 64 bits."""


def lower_op(
    op: Operation,
    inputs: Sequence[Any],
    checks: list[ir.Check],
    random_bits: Callable[[Sequence[int]], ir.Value] | None = None,
    capacity: int = 0,
) -> list[ir.Value]:
    """The op's outputs. Static inputs are given as arrays and the rest as IR values. Appends to `checks`."""
    definition = op.definition(op)
    definition.checks, definition.capacity = checks, capacity
    if random_bits is not None:
        definition.random_bits = random_bits
    with ir.originating_from(op):
        results = _apply(definition, definition.lower, inputs)
        return [ir.cast(result, out.dtype.numpy) for result, out in zip(results, op.outputs, strict=True)]


def compute_op(op: Operation, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The outputs of a host op."""
    definition = op.definition(op)
    with np.errstate(all="ignore"):
        results = _apply(definition, definition.compute, inputs)
        pairs = zip(results, op.outputs, strict=True)
        return [result if out.dtype.depth else np.asarray(result, out.dtype.numpy) for result, out in pairs]


def _apply(definition: Op, method: Callable[..., Any], inputs: Sequence[Any]) -> list[Any]:
    op = definition.op
    specs = [
        TensorSpec(tensor.dtype, x.shape) if isinstance(x, ir.Value) else KnownSpec(tensor.dtype, x)
        for tensor, x in zip(op.inputs, inputs, strict=True)
    ]
    if definition.widens_float16 and any(spec.dtype is dtypes.float16 for spec in specs):
        inputs = [_widened(x) for x in inputs]
    try:
        check_static_sizes(op, specs)
        definition.inferred = as_outputs(definition.infer(*specs))
        for spec in definition.inferred:
            check_rank(spec.shape)
            if is_known(spec.shape) and math.prod(spec.shape) > _MOST_ELEMENTS:
                raise ValueError(f"shape {list(spec.shape)} has too many elements")
        return as_outputs(method(*inputs))
    except ValueError as error:
        raise InvalidArgumentError.at(op, str(error), specs) from None


def _widened(x: Any) -> Any:
    if x.dtype != np.float16:
        return x
    return x.astype(np.float32) if isinstance(x, np.ndarray) else ir.cast(x, np.float32)
