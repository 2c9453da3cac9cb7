"""Going through a plan without changing any variable, for the tools that look inside a run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from codegen import ir
from codegen.backend import Storage
from graphdiff.graph import Operation
from graphdiff.graph.definition import OUT_OF_ROOM
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.session.lowering import NotNative
from graphdiff.session.nodes import Node
from graphdiff.session.plan import Plan
from graphdiff.session.routes import StageRunner
from graphdiff.session.steps import NativeStep
from graphdiff.session.store import Store

T = TypeVar("T")


@dataclass
class Rehearsal:
    """Random ops draw the numbers that the next run will draw."""

    plan: Plan
    feeds: Sequence[np.ndarray]
    store: Store

    def perform(self, tool: "Callable[[Rehearsal], T]") -> T:
        """What `tool` gives, once each op that has no native form with these shapes is a host step, as in a run."""
        rehearsal = self
        hosted: list[Node] = []
        while True:
            try:
                return tool(rehearsal)
            except NotNative as obstacle:
                hosted += obstacle.nodes
                rehearsal = replace(self, plan=self.plan.hosting(hosted))

    def walk(self, run_stage: StageRunner, steps: Iterable[Any]) -> Any:
        """The arrays that passed between the steps."""

        def run_with_room(step: NativeStep, *arguments: Any) -> list[np.ndarray]:
            while True:
                try:
                    return run_stage(step, *arguments)
                except ir.CheckFailed as failure:
                    if failure.message != OUT_OF_ROOM:
                        raise
                    step.make_room(failure.origin)

        try:
            return self.plan.walk(self.feeds, run_with_room, steps)
        except ir.CheckFailed as failure:
            raise InvalidArgumentError.at(failure.origin, failure.message) from None

    def state(self, step: NativeStep, owners: Sequence[Operation]) -> list[Storage]:
        self.store.require_initialized(variable.op for variable in step.stage.reads)
        self.store.bring(owners, self.plan.place)
        return [self.store.storage(owner, self.plan.place) for owner in owners]

    def copy(self, storage: Storage) -> Storage:
        copy = self.plan.place.backend.allocate(storage.dtype, storage.shape)
        copy.write(storage.read())
        return copy

    def run(self, program: ir.Program, state: Sequence[Storage], inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        return self.plan.place.backend.compile(replace(program, writes={}), state)(*inputs)
