"""A session's state: its variables, and the position of each random op in its stream."""

import math
import os
from collections.abc import Iterable

import numpy as np

from codegen import ir
from codegen.backend import Occupant, OutOfMemory, Storage
from graphdiff.graph import Operation
from graphdiff.graph.errors import FailedPreconditionError
from graphdiff.session.placement import Place


def state_type(owner: Operation) -> tuple[np.dtype, ir.Shape]:
    if owner.definition.is_random:
        return np.dtype(np.uint64), (2,)
    return owner.outputs[0].dtype.numpy, owner.outputs[0].spec.shape


def _start_of_stream(op: Operation) -> np.ndarray:
    seeds = (op.attrs["seed"], op.attrs["seed2"])
    key = seeds[0] << 32 | seeds[1] if any(seeds) else int.from_bytes(os.urandom(8))
    return np.array([key, 0], np.uint64)


class Store:
    """Keeps one storage for each owner on each device that has used it, and knows which of them are up to date.

    `epoch` changes whenever that knowledge does, so a stage that has run in this epoch can skip the bookkeeping.
    """

    def __init__(self) -> None:
        self.epoch = 0
        self._storages: dict[tuple[Operation, Place], Storage] = {}
        self._current: dict[Operation, list[Place]] = {}

    def storage(self, owner: Operation, place: Place) -> Storage:
        if (owner, place) not in self._storages:
            dtype, shape = state_type(owner)
            try:
                self._storages[owner, place] = place.backend.allocate(dtype, shape)
            except OutOfMemory as error:
                error.largest = [Occupant(math.prod(shape) * dtype.itemsize, [owner])]
                raise
        return self._storages[owner, place]

    def is_initialized(self, variable: Operation) -> bool:
        return variable in self._current

    def require_initialized(self, variables: Iterable[Operation]) -> None:
        for variable in variables:
            if variable not in self._current:
                reason = "this variable is read before it is initialised\nRun tf.global_variables_initializer() first."
                raise FailedPreconditionError.at(variable, reason)

    def read(self, variable: Operation) -> np.ndarray:
        self.require_initialized([variable])
        return self._storages[variable, self._current[variable][0]].read()

    def bring(self, owners: Iterable[Operation], place: Place) -> None:
        """Bring the copies on `place` up to date, for the owners that have a value."""
        for owner in owners:
            if owner.definition.is_random and owner not in self._current:
                self.storage(owner, place).write(_start_of_stream(owner))
                self._current[owner] = [place]
            elif owner in self._current and place not in self._current[owner]:
                self.storage(owner, place).write(self.read(owner))
                self.epoch += 1
                self._current[owner].append(place)

    def keep_only(self, owners: Iterable[Operation], place: Place) -> None:
        """Make the copies on `place` the only ones that count."""
        if changes := {owner: [place] for owner in owners if self._current.get(owner) != [place]}:
            self.epoch += 1
            self._current.update(changes)  # In one step, which an interrupt cannot divide.

    def clear(self) -> None:
        self.epoch += 1
        self._storages.clear()
        self._current.clear()
