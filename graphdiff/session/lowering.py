"""One native stage, on concrete shapes, as a program."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from codegen import ir
from codegen.ir.interpreter import apply
from graphdiff.graph import Operation, Tensor, is_known
from graphdiff.graph.definition import NeedsHost, static_positions
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.graph.lowering import lower_op
from graphdiff.session.bodies import lower_control
from graphdiff.session.nodes import Node, Source, random_ops, tensor_of
from graphdiff.session.partition import LEAVES, Stage, uses_lists
from graphdiff.session.store import state_type

_LARGEST_FIXED = 1024
"""The most elements of a value that lowering works out for the sake of a block."""


class LoweredStage(NamedTuple):
    program: ir.Program
    owners: list[Operation]
    """The variable or random op that each of the program's states belongs to."""


class NotNative(Exception):
    """With these shapes, the host must run `culprit`.

    Later ops on lists, and conditionals with open shapes, tend to follow it. `nodes` has those too, since to find each
    in turn would lower the stage once for each.
    """

    def __init__(self, stage: Stage, culprit: Node) -> None:
        later = stage.nodes[stage.nodes.index(culprit) :]
        self.nodes = frozenset([culprit, *(node for node in later if _may_follow(node, uses_lists(culprit)))])


def _may_follow(node: Node, lists_too: bool) -> bool:
    if node.op.type == "If":
        return not all(is_known(y.spec.shape) for y in node.outputs)
    return lists_too and not node.bodies and uses_lists(node)


def lower_stage(stage: Stage, shapes: Sequence[ir.Shape | None], specialised: Sequence[np.ndarray]) -> LoweredStage:
    """A list whose elements differ in shape has the shape `None`."""
    scope = _StageScope(stage)
    feeds = []
    for source, shape in zip(stage.inputs, shapes, strict=True):
        if shape is None:
            raise NotNative(stage, next(node for node in stage.nodes if source in node.inputs))
        with ir.originating_from(tensor_of(source).op):
            feeds.append(ir.placeholder(tensor_of(source).dtype.numpy, shape))
    scope.values.update(zip(stage.inputs, feeds, strict=True))
    scope.values.update(zip(stage.specialised, map(ir.constant, specialised), strict=True))
    for node in stage.nodes:
        try:
            scope.add(node)
        except (NeedsHost, InvalidArgumentError, ir.TypeMismatch) as obstacle:
            # Shapes that do not fit inside a block are an error only if the run gets there.
            if node.bodies or isinstance(obstacle, NeedsHost):
                raise NotNative(stage, node) from None
            raise
    results = tuple(map(scope.value_of, stage.outputs))
    writes = {scope.state_of(op): scope.values[op] for op in random_ops(stage.nodes) if op in scope.values}
    writes |= {scope.state_of(variable.op): scope.value_of(value) for variable, value in stage.writes.items()}
    program = ir.Program(tuple(feeds), results, tuple(scope.state.values()), writes, tuple(scope.checks))
    return LoweredStage(program, list(scope.state))


class Scope:
    """The values of a stage, or of a block in it. A random op's value is the state of its stream."""

    def __init__(self, stage: Stage, fixed: dict[ir.Value, np.ndarray | None]) -> None:
        self.values: dict[Source | Operation, ir.Value] = {}
        self.checks: list[ir.Check] = []
        self.stage, self._fixed = stage, fixed
        self._well: ir.Value | None = None
        self._counted_checks = 0

    def nested(self, is_loop: bool = False) -> "BlockScope":
        return BlockScope(self, is_loop)

    def value_of(self, source: Source | Operation) -> ir.Value:
        if source not in self.values:
            if isinstance(source, Tensor) and source.op.type == "Const":
                (self.values[source],) = lower_op(source.op, [], [])
            else:
                self.values[source] = self._given(source)
        return self.values[source]

    def _given(self, source: Source | Operation) -> ir.Value:
        raise NotImplementedError

    def _static(self, value: ir.Value) -> np.ndarray:
        raise NotImplementedError

    def _well_at_start(self) -> ir.Value:
        return ir.constant(True)

    def all_is_well(self) -> ir.Value:
        """Whether every check so far holds."""
        well = self._well_at_start() if self._well is None else self._well
        for check in self.checks[self._counted_checks :]:
            well &= check.holds
        self._well, self._counted_checks = well, len(self.checks)
        return well

    def fixed(self, root: ir.Value) -> np.ndarray | None:
        """The elements of a small value that comes from constants alone."""
        known, pending = self._fixed, [root]
        while pending:
            value = pending.pop()
            if value in known:
                continue
            is_opaque = value.size > _LARGEST_FIXED or isinstance(value, ir.Input | ir.If | ir.While)
            if is_opaque or any(x in known and known[x] is None for x in value.operands):
                known[value] = None
            elif missing := [x for x in value.operands if x not in known]:
                pending += value, missing[-1]
            else:
                known[value] = apply(value, [known[x] for x in value.operands])  # type: ignore[misc]
        return known[root]

    def add(self, node: Node) -> None:
        op = node.op
        if node.bodies:
            lower_control(self, node)
        elif op.type not in LEAVES:
            inputs: list[Any] = [self.value_of(source) for source in node.inputs]
            for position in static_positions(op):
                array = np.asarray(self._static(inputs[position]), order="C")
                # Folded here, so that a chain of shape arithmetic is evaluated once.
                self.values[node.inputs[position]], inputs[position] = ir.constant(array), array
            stream = _RandomStream(self, op) if op.definition.is_random else None
            outputs = lower_op(op, inputs, self.checks, stream, self.stage.capacity(op))
            self.values.update(zip(op.outputs, outputs, strict=True))


class _StageScope(Scope):
    def __init__(self, stage: Stage) -> None:
        super().__init__(stage, {})
        self.state: dict[Operation, ir.Input] = {}

    def state_of(self, owner: Operation) -> ir.Input:
        if owner not in self.state:
            with ir.originating_from(owner):
                self.state[owner] = ir.placeholder(*state_type(owner))
        return self.state[owner]

    def _given(self, source: Source | Operation) -> ir.Value:
        return self.state_of(source if isinstance(source, Operation) else tensor_of(source).op)

    def _static(self, value: ir.Value) -> np.ndarray:
        return ir.evaluate([value])[0]


class BlockScope(Scope):
    def __init__(self, outer: Scope, is_loop: bool) -> None:
        super().__init__(outer.stage, outer._fixed)
        self._outer, self._is_loop = outer, is_loop
        self.captured: dict[ir.Value, ir.Input] = {}
        """The input that stands for each outer value."""
        self.guards_a_loop = False

    def capture(self, value: ir.Value) -> ir.Input:
        if value not in self.captured:
            with ir.originating_from(value.origin):
                self.captured[value] = ir.placeholder(value.dtype, value.shape)
        return self.captured[value]

    def admit(self, value: ir.Value) -> ir.Value:
        """An outer value, for use in here. Constants and integers that lowering knows stay known."""
        if isinstance(value.operand if isinstance(value, ir.Broadcast) else value, ir.Constant):
            return value
        array = self.fixed(value) if value.dtype.kind in "biu" else None
        return self.capture(value) if array is None else ir.constant(array)

    def _given(self, source: Source | Operation) -> ir.Value:
        return self.admit(self._outer.value_of(source))

    def _static(self, value: ir.Value) -> np.ndarray:
        array = value.array if isinstance(value, ir.Constant) else self.fixed(value)
        if array is None:
            raise NeedsHost
        return array

    def _well_at_start(self) -> ir.Value:
        """A loop that is asked stops at a failed check, so each of its trips starts well."""
        self.guards_a_loop = True
        return ir.constant(True) if self._is_loop else self.admit(self._outer.all_is_well())


class _RandomStream:
    """A random op's bits. Its state is a key and a count of the values drawn so far, which each run advances."""

    def __init__(self, scope: Scope, op: Operation) -> None:
        self._scope, self._op, self._state, self._drawn = scope, op, scope.value_of(op), 0

    def __call__(self, shape: Sequence[int]) -> ir.Value:
        key, count = (ir.reshape(ir.strided_slice(self._state, [index], [1]), ()) for index in range(2))
        places = ir.cast(ir.iota([math.prod(shape)]), np.uint64) + (count + self._drawn)
        self._drawn += places.size
        self._scope.values[self._op] = self._state + [0, self._drawn]
        return ir.reshape(ir.random_bits(key, places), shape)
