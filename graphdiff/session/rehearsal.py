"""Going through a plan without changing any variable, for the tools that look inside a run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from codegen import ir
from codegen.backend import Storage
from graphdiff.graph import Operation
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.session.plan import Plan
from graphdiff.session.routes import StageRunner
from graphdiff.session.steps import NativeStep
from graphdiff.session.store import Store


@dataclass
class Rehearsal:
    """Random ops draw the numbers that the next run will draw."""

    plan: Plan
    feeds: Sequence[np.ndarray]
    store: Store

    def walk(self, run_stage: StageRunner, steps: Iterable[Any]) -> Any:
        """The arrays that passed between the steps."""
        try:
            return self.plan.walk(self.feeds, run_stage, steps)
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
