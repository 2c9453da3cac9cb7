"""Finding the op at which a run stops being finite."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from codegen import ir
from graphdiff.graph import Operation, Tensor, format_dims
from graphdiff.session.lowering import lower_stage
from graphdiff.session.nodes import Fed, Node, Source, is_variable, tensor_of
from graphdiff.session.partition import is_leaf
from graphdiff.session.rehearsal import Rehearsal
from graphdiff.session.steps import NativeStep

_LISTED_INPUTS = 8


@dataclass(frozen=True, repr=False)
class Culprit:
    """Prints as a report on `tensor`, which is the first to hold NaN or infinity."""

    tensor: Tensor
    report: str

    @property
    def op(self) -> Operation:
        return self.tensor.op

    @property
    def forward_op(self) -> Operation | None:
        """The op whose gradient `op` is part of."""
        return self.op.forward_op

    def __repr__(self) -> str:
        return self.report


class _Range(NamedTuple):
    """The least and greatest of some numbers, or of their real and imaginary parts. Both are NaN if any is."""

    shape: ir.Shape
    low: float
    high: float

    @property
    def severity(self) -> int:
        return 2 if math.isnan(self.low) else int(self.low == -math.inf or self.high == math.inf)

    @property
    def fault(self) -> str:
        return "NaN" if self.severity == 2 else "infinity"

    def __str__(self) -> str:
        return f"{format_dims(self.shape)}, " + (
            "with NaN" if self.severity == 2 else f"from {self.low:.4g} to {self.high:.4g}"
        )


def find_culprit(rehearsal: Rehearsal) -> Culprit | None:
    """Native code measures each value's range, so none is kept. Checks are dropped, since a NaN may fail them."""
    ranges: dict[Source, _Range] = {}
    nodes: list[Node] = []

    def watch_stage(step: NativeStep, inputs: list[np.ndarray], specialised: list[np.ndarray]) -> list[np.ndarray]:
        stage, count = step.stage, len(step.stage.outputs)
        watched = _inexact(x for node in stage.nodes for x in (*node.inputs, *node.op.outputs))
        program, owners = lower_stage(
            replace(stage, outputs=stage.outputs + watched), [x.shape for x in inputs], specialised
        )
        values = program.results[count:]
        program = replace(
            program, results=(*program.results[:count], *(y for x in values for y in _limits(x))), checks=()
        )
        results = rehearsal.run(program, rehearsal.state(step, owners), inputs)
        for source, value, low, high in zip(watched, values, results[count::2], results[count + 1 :: 2], strict=True):
            ranges[source] = _Range(value.shape, float(low), float(high))
        return results[:count]

    def steps() -> Iterator[Any]:
        for step in rehearsal.plan.steps:
            yield step
            added = step.stage.nodes if isinstance(step, NativeStep) else [step]
            nodes.extend(added)
            if isinstance(step, NativeStep) and _first_worsening(added, ranges):
                return

    arrays = rehearsal.walk(watch_stage, steps())
    for source in _inexact([*(x for node in nodes for x in (*node.inputs, *node.op.outputs)), *arrays]):
        if source not in ranges:
            array = np.asarray(arrays[source])
            ranges[source] = _Range(array.shape, *map(float, ir.evaluate(_limits(ir.constant(array)))))
    return _first_worsening(nodes, ranges) or _first_given(ranges)


def _inexact(sources: Iterable[Source]) -> list[Source]:
    return [source for source in dict.fromkeys(sources) if tensor_of(source).dtype.kind in "fc"]


def _limits(x: ir.Value) -> list[ir.Value]:
    low, high = x, x
    if x.dtype.kind == "c":
        low, high = ir.minimum(ir.real(x), ir.imag(x)), ir.maximum(ir.real(x), ir.imag(x))
    return [ir.reduce("min", low), ir.reduce("max", high)]


def _first_worsening(nodes: list[Node], ranges: dict[Source, _Range]) -> Culprit | None:
    """An infinity that the user supplied may be a mask, so an op that turns it into NaN is at fault too."""
    for node in nodes:
        op = node.op
        worst = max((ranges[x].severity for x in node.inputs if x in ranges), default=0)
        for y in op.outputs:
            if y in ranges and ranges[y].severity > worst:
                lines = [f"{op} turns {'infinity' if worst else 'finite inputs'} into {ranges[y].fault}."]
                names = op.definition.input_names
                for position, (x, source) in enumerate(zip(op.inputs[:_LISTED_INPUTS], node.inputs, strict=False)):
                    label = names[position] if len(names) == len(op.inputs) else f"input {position}"
                    lines.append(f"{label}: '{x.name}'  {x.dtype.name} {ranges.get(source, format_dims(x.spec.shape))}")
                return _culprit(y, lines)
    return None


def _first_given(ranges: dict[Source, _Range]) -> Culprit | None:
    """An infinite constant is there on purpose."""
    for source, found in sorted(ranges.items(), key=lambda item: -item[1].severity):
        if found.severity and (
            isinstance(source, Fed) or is_variable(source) or (is_leaf(source) and found.severity == 2)
        ):
            verb = "is fed" if isinstance(source, Fed) else "already holds"
            return _culprit(tensor_of(source), [f"{tensor_of(source).op} {verb} {found.fault}."])
    return None


def _culprit(tensor: Tensor, lines: list[str]) -> Culprit:
    op = tensor.op
    while op.forward_op is not None:
        op = op.forward_op
        lines.append(f"part of the gradient of {op}")
    return Culprit(tensor, "\n  ".join([*lines, f"created at {tensor.op.source}"]))
