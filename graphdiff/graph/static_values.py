"""Which elements of a tensor are known while the graph is built. Shape rules ask; the graph itself is never folded.

Small tensors are lowered and interpreted with a mask of unknown elements, so no op needs a rule of its own.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from codegen import ir
from codegen.ir.interpreter import apply
from graphdiff.graph.definition import HostOp, Op, TensorSpec, static_positions
from graphdiff.graph.errors import OpError
from graphdiff.graph.lowering import lower_op
from graphdiff.graph.shapes import is_known

if TYPE_CHECKING:
    from graphdiff.graph.operation import Operation, Tensor

LARGEST = 1024
"""The most elements that are worked out for one tensor."""
_LARGEST_CONSTANT = 2**28
"""One element can be repeated more often than a shape rule could look at."""


class Elements(NamedTuple):
    array: np.ndarray
    unknown: np.ndarray


class GraphSpec(TensorSpec):
    """The spec of a tensor in a graph, whose elements are worked out when first asked for."""

    __slots__ = ("tensor", "elements", "settled")

    def __init__(self, tensor: Tensor, inferred: TensorSpec) -> None:
        self.dtype, self.shape, self.tensor = inferred.dtype, inferred.shape, tensor
        self.elements: Elements | None = None
        self.settled = False

    @property
    def value(self) -> np.ndarray | None:
        elements = _elements(self)
        return None if elements is None or elements.unknown.any() else elements.array

    @property
    def partial(self) -> Any:
        elements = _elements(self)
        if elements is None:
            return (None,) * math.prod(self.shape) if _is_small(self) else None
        return tuple(np.where(elements.unknown, np.array(None), elements.array).ravel().tolist())


def _is_small(spec: TensorSpec) -> bool:
    return is_known(spec.shape) and math.prod(spec.shape) <= LARGEST


def _can_interpret(op: Operation) -> bool:
    kind = op.definition
    if kind.stateful or kind.is_random or kind.updates or issubclass(kind, HostOp):
        return False
    return all(_is_small(tensor.spec) for tensor in (*op.inputs, *op.outputs))


def _consulted_inputs(op: Operation) -> Sequence[Tensor]:
    """Those whose elements `_work_out` may ask for. To settle them first avoids recursion."""
    if _can_interpret(op):
        return op.inputs
    has_own_rule = op.definition.known_elements is not Op.known_elements
    return [x for x in op.inputs if x.dtype.is_integer] if has_own_rule else ()


def _elements(spec: GraphSpec) -> Elements | None:
    pending = [spec]
    while pending:
        current = pending.pop()
        if current.settled:
            continue
        op = current.tensor.op
        waiting = [x.spec for x in _consulted_inputs(op) if not x.spec.settled]
        if waiting:
            pending += [current, *waiting]
            continue
        for output, elements in zip(op.outputs, _work_out(op), strict=True):
            output.spec.elements, output.spec.settled = elements, True
    return spec.elements


def _work_out(op: Operation) -> list[Elements | None]:
    nothing: list[Elements | None] = [None] * len(op.outputs)
    if op.type == "Const" and op.attrs["value"].size <= _LARGEST_CONSTANT:
        return [Elements(op.attrs["value"], np.broadcast_to(False, op.attrs["value"].shape))]
    if _can_interpret(op):
        return _interpret(op) or nothing
    known = op.definition(op).known_elements(*(x.spec for x in op.inputs))
    if known is None:
        return nothing
    boxed = np.array(known, object)
    unknown = np.asarray(boxed == np.array(None))
    return [Elements(np.where(unknown, 0, boxed).astype(op.outputs[0].dtype.numpy), unknown), *nothing[1:]]


def _interpret(op: Operation) -> list[Elements | None] | None:
    known: dict[ir.Value, Elements] = {}
    inputs: list[Any] = []
    static = static_positions(op)
    for position, spec in enumerate(x.spec for x in op.inputs):
        inputs.append(spec.value if position in static else ir.placeholder(spec.dtype.numpy, spec.shape))
        if inputs[-1] is None:
            return None
        if position not in static:
            blank = Elements(np.zeros(spec.shape, spec.dtype.numpy), np.ones(spec.shape, bool))
            known[inputs[-1]] = spec.elements if spec.elements and spec.elements.array.shape == spec.shape else blank
    checks: list[ir.Check] = []
    try:
        results = lower_op(op, inputs, checks)
    except OpError:
        return None  # The run reports it, if the op is ever needed.
    for value in ir.topological_order([*results, *(check.holds for check in checks)]):
        if value not in known:
            known[value] = _propagate(value, [known[operand] for operand in value.operands])
    if any(not known[check.holds].array and not known[check.holds].unknown for check in checks):
        return None
    return [known[result] for result in results]


def _propagate(value: ir.Value, operands: list[Elements]) -> Elements:
    array, masks = apply(value, [x.array for x in operands]), [x.unknown for x in operands]
    if isinstance(value, ir.Elementwise):
        return Elements(array, np.asarray(np.any(masks, 0)))
    if isinstance(value, ir.View | ir.Concat):
        return Elements(array, _moved(value, masks))
    if isinstance(value, ir.Gather) and not masks[1].any():
        return Elements(array, _moved(value, [masks[0], operands[1].array]))
    return Elements(array, np.full(value.shape, any(mask.any() for mask in masks)))


def _moved(value: ir.Value, masks: list[np.ndarray]) -> np.ndarray:
    """The masks, rearranged as `value` rearranges elements."""
    return apply(type(value)(value.operands, np.dtype(bool), value.shape, **value.attributes()), masks)
