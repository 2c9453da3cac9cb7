"""Running the steps of a plan: native stages, compiled for the shapes that they meet, and host steps."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from codegen import ir
from codegen.backend import Executable, OutOfMemory
from graphdiff.graph import HostOp, Operation
from graphdiff.graph.collector import collector_paused
from graphdiff.graph.definition import static_positions
from graphdiff.graph.lowering import compute_op, lower_op
from graphdiff.session.lowering import lower_stage
from graphdiff.session.partition import Stage
from graphdiff.session.placement import Place
from graphdiff.session.pruning import tensor_of
from graphdiff.session.store import Store

KEPT_SPECIALISATIONS = 32
"""How many sets of shapes a stage stays compiled for."""


class NativeStep:
    def __init__(self, stage: Stage, place: Place, store: Store) -> None:
        self.stage, self._place, self._store = stage, place, store
        self._reads = [variable.op for variable in stage.reads]
        streams = [node.op for node in stage.nodes if node.op.definition.is_random]
        self._writes = [variable.op for variable in stage.writes] + streams
        self.settled_epoch = -1
        """While this is the store's epoch, the stage's state is initialised and on its device."""
        self.executable = lru_cache(KEPT_SPECIALISATIONS)(self._compile)
        self.last_shapes: list[ir.Shape] | None = None
        self.last_executable: Any = None
        """For `last_shapes`. A plan of one step calls it directly."""
        place.steps.add(self)

    def release(self) -> None:
        """Drop the compiled code and its memory."""
        self.last_shapes = self.last_executable = None
        self.executable.cache_clear()

    @collector_paused()
    def _compile(self, shapes: tuple[ir.Shape, ...], *specialised: tuple[ir.Shape, bytes]) -> Executable:
        arrays = [
            np.frombuffer(contents, tensor_of(source).dtype.numpy).reshape(shape)
            for source, (shape, contents) in zip(self.stage.specialised, specialised, strict=True)
        ]
        program, owners = lower_stage(self.stage, shapes, arrays)
        try:
            return self._bind(program, owners)
        except OutOfMemory:
            pass  # Leaving the handler frees what the attempt took.
        # What is kept for other shapes and other plans can be compiled again.
        self._place.release()
        return self._bind(program, owners)

    def _bind(self, program: ir.Program, owners: list[Operation]) -> Executable:
        return self._place.backend.compile(program, [self._store.storage(owner, self._place) for owner in owners])

    def run(self, inputs: Sequence[np.ndarray], specialised: Sequence[np.ndarray] = ()) -> list[np.ndarray]:
        store, place = self._store, self._place
        settled = self.settled_epoch == store.epoch
        if not settled:
            store.require_initialized(self._reads)
        shapes = [x.shape for x in inputs]
        executable = self.executable(tuple(shapes), *((x.shape, x.tobytes()) for x in specialised))
        self.last_shapes, self.last_executable = shapes, executable
        if settled:
            return executable(*inputs)
        store.bring(self._reads + self._writes, place)
        # Other copies are dropped first, so that an interrupt cannot leave a stale one that counts.
        store.keep_only(filter(store.is_initialized, self._writes), place)
        results = executable(*inputs)
        store.keep_only(self._writes, place)
        self.settled_epoch = store.epoch
        return results


def run_on_host(op: Operation, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    """A host op, or an op that rearranges strings, which no device holds."""
    if issubclass(op.definition, HostOp):
        results = compute_op(op, inputs)
    else:
        static = static_positions(op)
        operands: list[Any] = [x if position in static else ir.constant(x) for position, x in enumerate(inputs)]
        checks: list[ir.Check] = []
        values = lower_op(op, operands, checks)
        results = ir.interpret(ir.Program((), tuple(values), checks=tuple(checks)), [])[0]
    # A result may be a view of a feed or a constant, and goes on to the user or to native code.
    return [np.array(result, order="C") for result in results]
