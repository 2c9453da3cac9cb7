"""Finding the op at which a run stops being finite."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from codegen import ir
from graphdiff.graph import Operation, Tensor, format_dims
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.session.inspection.rehearsal import Rehearsal
from graphdiff.session.lowering import lower_stage
from graphdiff.session.nodes import Fed, Node, Source, is_variable, tensor_of
from graphdiff.session.partition import is_leaf, uses_lists
from graphdiff.session.pruning import PrunedGraph
from graphdiff.session.routes import Route, Values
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
    search, values = _Search(rehearsal), rehearsal.plan.start(rehearsal.feeds)
    try:
        search.note_given({x: _range_of(values[x]) for x in _inexact(values)})
        _WatchedRoute(search, rehearsal.plan.pruned.nodes, rehearsal.plan.pruned.fetches, list(values)).walk(values)
    except _Found as found:
        return found.args[0]
    except ir.CheckFailed as failure:
        raise InvalidArgumentError.at(failure.origin, failure.message) from None
    return _first_given(search.given)


class _Found(Exception):
    """Holds the culprit."""


class _WatchedRoute(Route):
    """The host drives all control flow, so that each trip of a loop is looked into."""

    def __init__(self, search: "_Search", nodes: list[Node], results: Sequence[Any], feeds: Sequence[Any] = ()) -> None:
        graph = PrunedGraph(nodes, [source for source in results if source is not None], {})
        hosted, rehearsal = [node for node in nodes if node.bodies or uses_lists(node)], search.rehearsal
        super().__init__(graph, list(map(tensor_of, feeds)), rehearsal.plan.place, rehearsal.store, hosted)
        self._search = search
        self._route_of = cache(lambda node, which, _: _WatchedRoute(search, *node.bodies[which][1:]))

    def walk(self, values: Values, *_: Any) -> Values:
        for step in self.steps:
            super().walk(values, self._search.watch_stage, [step])
            if isinstance(step, Node) and not step.bodies and not uses_lists(step):
                self._search.inspect([step], {x: _range_of(values[x]) for x in _inexact([*step.inputs, *step.outputs])})
        return values


class _Search:
    def __init__(self, rehearsal: Rehearsal) -> None:
        self.rehearsal = rehearsal
        self.given: dict[Source, _Range] = {}
        """Of the feeds, variables and constants."""
        self._compiled: dict[Hashable, Any] = {}
        self._copy_of: Callable[[Any], Any] = cache(rehearsal.copy)

    def watch_stage(
        self, step: NativeStep, inputs: list[np.ndarray], specialised: list[np.ndarray]
    ) -> list[np.ndarray]:
        key = (step, *(x.shape for x in inputs), *((x.shape, x.tobytes()) for x in specialised))
        if key not in self._compiled:
            self._compiled[key] = self._compile(step, [x.shape for x in inputs], specialised)
        executable, shapes = self._compiled[key]
        results, count = executable(*inputs), len(step.stage.outputs)
        limits = zip(shapes.items(), results[count::2], results[count + 1 :: 2], strict=True)
        self.inspect(step.stage.nodes, {x: _Range(shape, float(low), float(high)) for (x, shape), low, high in limits})
        return results[:count]

    def _compile(self, step: NativeStep, shapes: list[ir.Shape], specialised: list[np.ndarray]) -> Any:
        """Native code measures each value's range, so none is kept. Checks are dropped, since a NaN may fail them."""
        stage, count = step.stage, len(step.stage.outputs)
        watched = _inexact(x for node in stage.nodes for x in (*node.inputs, *node.outputs))
        lowered = lower_stage(replace(stage, outputs=stage.outputs + watched), shapes, specialised)
        program, values = lowered.program, lowered.program.results[count:]
        program = replace(
            program, results=(*program.results[:count], *(y for x in values for y in _limits(x))), checks=()
        )
        # Only random ops write, and they advance copies.
        storages = zip(self.rehearsal.state(step, lowered.owners), program.state, strict=True)
        state = [self._copy_of(storage) if x in program.writes else storage for storage, x in storages]
        executable = self.rehearsal.plan.place.backend.compile(program, state)
        return executable, {source: value.shape for source, value in zip(watched, values, strict=True)}

    def inspect(self, nodes: list[Node], ranges: dict[Source, _Range]) -> None:
        if culprit := _first_worsening(nodes, ranges):
            raise _Found(culprit)
        self.note_given(ranges)

    def note_given(self, ranges: dict[Source, _Range]) -> None:
        self.given.update((x, found) for x, found in ranges.items() if isinstance(x, Fed) or is_leaf(x))


def _range_of(array: np.ndarray) -> _Range:
    return _Range(array.shape, *map(float, ir.evaluate(_limits(ir.constant(array)))))


def _inexact(sources: Iterable[Source]) -> list[Source]:
    return [source for source in dict.fromkeys(sources) if tensor_of(source).dtype.numpy.kind in "fc"]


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
        for y in node.outputs:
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
        if found.severity > (0 if isinstance(source, Fed) or is_variable(source) else 1):
            verb = "is fed" if isinstance(source, Fed) else "already holds"
            return _culprit(tensor_of(source), [f"{tensor_of(source).op} {verb} {found.fault}."])
    return None


def _culprit(tensor: Tensor, lines: list[str]) -> Culprit:
    op = tensor.op
    while op.forward_op is not None:
        op = op.forward_op
        lines.append(f"part of the gradient of {op}")
    return Culprit(tensor, "\n  ".join([*lines, f"created at {tensor.op.source}"]))
