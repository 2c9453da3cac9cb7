"""The device that a plan runs on.

A plan runs on the first GPU that any of its ops asks for. With no such request, it runs on the CPU if every op that
computes something asks for the CPU, and otherwise on the default device: the first GPU if there is one.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any
from weakref import WeakSet

from codegen.backend import Backend
from graphdiff.graph import Operation
from graphdiff.graph.devices import parse_device
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.session.config import ConfigProto

_FOLLOWERS = ("Const", "NoOp", "VariableV2", "ReadVariableOp", "Assign")
"""Ops that go wherever the rest of the plan goes, when they ask for no device."""


class Place:
    """A device, with the session's back end for it."""

    def __init__(self, kind: str, number: int, open_backend: Callable[[], Backend]) -> None:
        self.kind, self.name, self._open_backend = kind, f"/device:{kind}:{number}", open_backend
        self.steps: WeakSet[Any] = WeakSet()
        """The native steps that compile for it."""

    def release(self) -> None:
        """Drop all the code that was compiled for this device, and its memory."""
        for step in self.steps:
            step.release()

    @cached_property
    def backend(self) -> Backend:
        return self._open_backend()


def open_cpu(config: ConfigProto) -> Backend:
    from codegen.cpu.backend import CpuBackend

    return CpuBackend(int(config.intra_op_parallelism_threads) or None)


def open_gpu(config: ConfigProto, device: Any) -> Backend:
    from codegen.ptx.backend import GpuBackend

    if 0 < config.gpu_options.per_process_gpu_memory_fraction < 1:
        warnings.warn("per_process_gpu_memory_fraction sets no limit: GPU memory is taken as needed", stacklevel=1)
    return GpuBackend(device)


def find_gpus() -> list[Any]:
    from codegen.ptx.devices import visible_devices

    return visible_devices()


def _why_no_gpu() -> str:
    from codegen.ptx.devices import why_no_device

    return why_no_device()


class Placer:
    own_gpu: int | None = None
    """Where processes share a machine: which GPU this one takes, counting round, unless its config chooses."""

    def __init__(self, config: ConfigProto) -> None:
        self._config = config
        self.cpu = Place("CPU", 0, partial(open_cpu, config))
        self._cpus = [self.cpu] * max(1, config.device_count.get("CPU", 1))

    @cached_property
    def gpus(self) -> list[Place]:
        limit = self._config.device_count.get("GPU")
        devices = [] if limit == 0 else find_gpus()
        chosen = self._config.gpu_options.visible_device_list
        if chosen and devices:
            numbers = [number.strip() for number in chosen.split(",")]
            if not all(number.isdecimal() and int(number) < len(devices) for number in numbers):
                message = f"visible_device_list is {chosen!r}, but the GPUs are numbered 0 to {len(devices) - 1}"
                raise InvalidArgumentError(None, None, message)
            devices = [devices[int(number)] for number in numbers]
        elif self.own_gpu is not None and devices:
            devices = [devices[self.own_gpu % len(devices)]]
        return [Place("GPU", n, partial(open_gpu, self._config, device)) for n, device in enumerate(devices[:limit])]

    def release(self) -> None:
        """Release every device that has been used."""
        for place in [self.cpu, *vars(self).get("gpus", ())]:
            place.release()

    def place(self, ops: Sequence[Operation]) -> Place:
        askers = {op.device: op for op in reversed(ops) if op.device}
        granted = {name: self._grant(op) for name, op in sorted(askers.items(), key=lambda item: item[1].index)}
        for place in granted.values():
            if place is not None and place is not self.cpu:
                return place
        if granted and all(granted.get(op.device) is self.cpu for op in ops if op.device or op.type not in _FOLLOWERS):
            return self.cpu
        return self.gpus[0] if self.gpus else self.cpu

    def _grant(self, op: Operation) -> Place | None:
        kind, number = parse_device(op.device)
        places = self.gpus if kind == "GPU" else self._cpus if kind == "CPU" else []
        if (number or 0) < len(places):
            return places[number or 0]
        if self._config.allow_soft_placement:
            return places[0] if places else None
        if kind != "GPU" or places:
            why = f"the devices are {', '.join(place.name for place in [self.cpu, *self.gpus])}"
        elif self._config.device_count.get("GPU") == 0:
            why = "the session's device_count hides every GPU"
        else:
            why = _why_no_gpu()
        hint = "Pass ConfigProto(allow_soft_placement=True) to run on the devices that there are."
        raise InvalidArgumentError.at(op, f"it asks for {op.device}, which is missing: {why}\n{hint}")
