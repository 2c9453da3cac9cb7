"""Running the steps of a plan: native stages, compiled for the shapes that they meet, and host steps."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np

from codegen import ir
from codegen.backend import Binder, Executable, OutOfMemory
from graphdiff.graph import Operation
from graphdiff.graph.collector import collector_paused
from graphdiff.graph.definition import OUT_OF_ROOM, static_positions
from graphdiff.graph.errors import ResourceExhaustedError
from graphdiff.graph.lowering import compute_op, lower_op
from graphdiff.session.layers import variables_of
from graphdiff.session.lowering import NotNative, lower_stage
from graphdiff.session.nodes import Node, random_ops, tensor_of
from graphdiff.session.partition import Stage
from graphdiff.session.placement import Place
from graphdiff.session.store import Store

KEPT_SPECIALISATIONS = {"CPU": 256, "GPU": 32}
"""How many sets of shapes a stage stays compiled for. On a GPU, each has its own constants and pinned memory."""
Detour = Callable[[frozenset[Node]], Executable]
"""Gives a stage with some of its nodes on the host, as a function of its specialised values and its inputs."""
SharedPlans = dict[Any, tuple[Binder, list[int]]]
"""What like layers have lately prepared: for a set of shapes, a program and which of a layer's variables it takes."""
_KEPT_SHARED = 4


class NativeStep:
    def __init__(
        self, stage: Stage, place: Place, store: Store, detour: Detour, shared: SharedPlans | None = None
    ) -> None:
        self.stage, self._place, self._store, self._detour, self._shared = stage, place, store, detour, shared
        self._variables = [] if shared is None else [variable.op for variable in variables_of(stage.nodes)]
        self._reads = [variable.op for variable in stage.reads]
        self._writes = [variable.op for variable in stage.writes] + random_ops(stage.nodes)
        self.settled_epoch = -1
        """While this is the store's epoch, the stage's state is initialised and on its device."""
        self.executable = lru_cache(KEPT_SPECIALISATIONS[place.kind])(self._compile)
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
        key = (shapes, *specialised)
        if self._shared and key in self._shared:
            binder, positions = self._shared[key]
            return self._bind_making_room(binder, [self._variables[position] for position in positions])
        arrays = [
            np.frombuffer(contents, tensor_of(source).dtype.numpy).reshape(shape)
            for source, (shape, contents) in zip(self.stage.specialised, specialised, strict=True)
        ]
        try:
            program, owners = lower_stage(self.stage, shapes, arrays)
        except NotNative as obstacle:
            return partial(self._detour(obstacle.nodes), *arrays)
        binder = self._place.backend.prepare(program)
        executable = self._bind_making_room(binder, owners)
        # A check names the op of this layer.
        if self._shared is not None and not program.checks:
            self._shared[key] = binder, [*map(self._variables.index, owners)]
            if len(self._shared) > _KEPT_SHARED:
                del self._shared[next(iter(self._shared))]
        if any(check.describe or check.message == OUT_OF_ROOM for check in program.checks):
            return partial(self._run_watched, executable, program, owners, key)
        return executable

    def _bind_making_room(self, binder: Binder, owners: list[Operation]) -> Executable:
        try:
            return self._bind(binder, owners)
        except OutOfMemory:
            pass  # Leaving the handler frees what the attempt took.
        # What is kept for other shapes and other plans can be compiled again.
        self._place.release()
        return self._bind(binder, owners)

    def _bind(self, binder: Binder, owners: list[Operation]) -> Executable:
        return binder([self._store.storage(owner, self._place) for owner in owners])

    def _run_watched(
        self, executable: Executable, program: ir.Program, owners: list[Operation], key: Any, *inputs: np.ndarray
    ) -> list[np.ndarray]:
        """A failed run has changed nothing, so it can be repeated: with more room, or for the values behind a check."""
        try:
            return executable(*inputs)
        except ir.CheckFailed as raised:
            failure = ir.CheckFailed(raised.message, raised.origin)
        if failure.message == OUT_OF_ROOM:
            return self._run_with_more_room(failure.origin, key, inputs)
        suspects = [x for x in program.checks if (x.message, x.origin) == (failure.message, failure.origin)]
        if suspects[0].describe is not None:
            wanted = tuple(value for check in suspects for value in (check.holds, *check.details))
            binder = self._place.backend.prepare(ir.Program(program.feeds, wanted, program.state))
            arrays = iter(self._bind(binder, owners)(*inputs))
            found = [(next(arrays), [next(arrays) for _ in check.details], check) for check in suspects]
            failure.message = next(check.describe(*values) for holds, values, check in found if not holds)  # type: ignore[misc]
        raise failure

    def make_room(self, op: Operation) -> int:
        """Raise the capacity of an op's lists, and give what it was."""
        old = self.stage.capacity(op)
        self.stage.capacities[op] = old * (4 if old < 4096 else 2)
        self.release()
        return old

    def _run_with_more_room(self, op: Operation, key: Any, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
        old = self.make_room(op)
        try:
            return self.executable(*key)(*inputs)
        except BaseException:
            # Otherwise one endless loop would leave every later run without memory.
            self.stage.capacities[op] = old
            self.release()
            raise

    def run(self, inputs: Sequence[np.ndarray], specialised: Sequence[np.ndarray] = ()) -> list[np.ndarray]:
        store, place = self._store, self._place
        settled = self.settled_epoch == store.epoch
        if not settled:
            # A branch may read a variable that has no value, as long as the run does not take it.
            empty = {variable.outputs[0] for variable in self._reads if not store.is_initialized(variable)}
            if wary := frozenset(x for x in self.stage.nodes if empty and x.bodies and not empty.isdisjoint(x.inputs)):
                return self._detour(wary)(*specialised, *inputs)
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
    """An op with a form for the host, or one that rearranges strings, which no device holds."""
    try:
        return _compute(op, inputs)
    except MemoryError as error:
        raise ResourceExhaustedError.at(op, f"the host is out of memory: {error}") from None


def _compute(op: Operation, inputs: Sequence[np.ndarray]) -> list[np.ndarray]:
    if hasattr(op.definition, "compute"):
        results = compute_op(op, inputs)
    else:
        static = static_positions(op)
        operands: list[Any] = [x if position in static else ir.constant(x) for position, x in enumerate(inputs)]
        checks: list[ir.Check] = []
        values = lower_op(op, operands, checks)
        results = ir.interpret(ir.Program((), tuple(values), checks=tuple(checks)), [])[0]
    # A result may be a view of a feed or a constant, and goes on to the user or to native code.
    return [x if y.dtype.depth else np.array(x, order="C") for x, y in zip(results, op.outputs, strict=True)]
