"""One native stage, on concrete shapes, as a program."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from codegen import ir
from graphdiff.graph import Operation
from graphdiff.graph.definition import static_positions
from graphdiff.graph.lowering import lower_op
from graphdiff.session.partition import Stage
from graphdiff.session.pruning import Node, Source, is_variable, tensor_of
from graphdiff.session.store import state_type


class LoweredStage(NamedTuple):
    program: ir.Program
    owners: list[Operation]
    """The variable or random op that each of the program's states belongs to."""


def lower_stage(stage: Stage, shapes: Sequence[ir.Shape], specialised: Sequence[np.ndarray]) -> LoweredStage:
    lowering = _Lowering()
    feeds = []
    for source, shape in zip(stage.inputs, shapes, strict=True):
        with ir.originating_from(tensor_of(source).op):
            feeds.append(ir.placeholder(tensor_of(source).dtype.numpy, shape))
    lowering.values.update(zip(stage.inputs, feeds, strict=True))
    lowering.values.update(zip(stage.specialised, map(ir.constant, specialised), strict=True))
    for node in stage.nodes:
        lowering.add(node)
    results = tuple(map(lowering.value_of, stage.outputs))
    for variable, value in stage.writes.items():
        lowering.writes[lowering.state_of(variable.op)] = lowering.value_of(value)
    state = lowering.state
    program = ir.Program(tuple(feeds), results, tuple(state.values()), lowering.writes, tuple(lowering.checks))
    return LoweredStage(program, list(state))


class _Lowering:
    def __init__(self) -> None:
        self.values: dict[Source, ir.Value] = {}
        self.state: dict[Operation, ir.Input] = {}
        self.writes: dict[ir.Input, ir.Value] = {}
        self.checks: list[ir.Check] = []

    def state_of(self, owner: Operation) -> ir.Input:
        if owner not in self.state:
            with ir.originating_from(owner):
                self.state[owner] = ir.placeholder(*state_type(owner))
        return self.state[owner]

    def value_of(self, source: Source) -> ir.Value:
        if source not in self.values:
            op = tensor_of(source).op
            self.values[source] = self.state_of(op) if is_variable(source) else lower_op(op, [], self.checks)[0]
        return self.values[source]

    def add(self, node: Node) -> None:
        op = node.op
        inputs: list[Any] = [self.value_of(source) for source in node.inputs]
        for position in static_positions(op):
            array = np.asarray(ir.evaluate([inputs[position]])[0], order="C")
            # Folded here, so that a chain of shape arithmetic is evaluated once.
            self.values[node.inputs[position]], inputs[position] = ir.constant(array), array
        stream = _RandomStream(self.state_of(op), self.writes) if op.definition.is_random else None
        self.values.update(zip(op.outputs, lower_op(op, inputs, self.checks, stream), strict=True))


class _RandomStream:
    """A random op's bits. Its state is a key and a count of the values drawn so far, which each run advances."""

    def __init__(self, state: ir.Input, writes: dict[ir.Input, ir.Value]) -> None:
        self._state, self._writes, self._drawn = state, writes, 0

    def __call__(self, shape: Sequence[int]) -> ir.Value:
        key, count = (ir.reshape(ir.strided_slice(self._state, [index], [1]), ()) for index in range(2))
        places = ir.cast(ir.iota([math.prod(shape)]), np.uint64) + (count + self._drawn)
        self._drawn += places.size
        self._writes[self._state] = self._state + [0, self._drawn]
        return ir.reshape(ir.random_bits(key, places), shape)
