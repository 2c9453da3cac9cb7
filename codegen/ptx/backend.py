"""The back end for NVIDIA GPUs."""

import math
import re
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial

import numpy as np

from codegen.backend import Backend, Binder, Listing, Piece, Storage
from codegen.ir import Program, Shape
from codegen.ir.printer import format_program
from codegen.kernels import Schedule
from codegen.occupants import naming_largest
from codegen.ptx.assembly import to_ptx
from codegen.ptx.control import Course
from codegen.ptx.device import Device, Kernel, Memory
from codegen.ptx.executable import GpuExecutable
from codegen.ptx.kernels.job import Card
from codegen.ptx.launches import Entry, module_text
from codegen.ptx.pieces import plan_apart
from codegen.ptx.plan import Plan, make_plan
from codegen.sizes import round_up

_MOST_KERNELS = 4096
_TYPICAL_CARDS = {
    "sm_75": (40, 64),
    "sm_80": (108, 163),
    "sm_86": (82, 99),
    "sm_89": (128, 99),
    "sm_90": (132, 227),
}
"""The multiprocessors, and the KiB of shared memory for a block, that `explain` assumes when it has no card."""


class DeviceStorage:
    def __init__(self, device: Device, dtype: np.dtype, shape: Shape) -> None:
        self.device, self.dtype, self.shape = device, dtype, shape
        self.memory = device.allocate(math.prod(shape) * dtype.itemsize)

    def read(self) -> np.ndarray:
        array = np.empty(self.shape, self.dtype)
        self.device.download(array, self.memory.address)
        return array

    def write(self, array: np.ndarray) -> None:
        self.device.upload(self.memory.address, np.asarray(array, self.dtype).reshape(self.shape))


class _Kernels:
    """A device's loaded kernels. Those used longest ago are dropped."""

    def __init__(self, device: Device) -> None:
        self._device, self._lock = device, threading.Lock()
        self._loaded: OrderedDict[Entry, Kernel] = OrderedDict()

    def load(self, entries: Iterable[Entry]) -> dict[Entry, Kernel]:
        with self._lock:
            wanted = dict.fromkeys(entries)
            if missing := _named(entry for entry in wanted if entry not in self._loaded):
                kernels = self._device.load(module_text(missing), list(missing.values()))
                self._loaded.update((entry, kernels[name]) for entry, name in missing.items())
            for entry in wanted:
                self._loaded.move_to_end(entry)
            found = {entry: self._loaded[entry] for entry in wanted}
            while len(self._loaded) > _MOST_KERNELS:
                self._loaded.popitem(last=False)
            return found


_kernels_of = cache(_Kernels)


class GpuBackend(Backend):
    def __init__(self, device: Device) -> None:
        self.device = device
        self.card = Card(device.architecture, device.multiprocessors, device.shared_bytes_per_block)
        self._arenas: weakref.WeakSet[Memory] = weakref.WeakSet()

    def allocate(self, dtype: np.dtype, shape: Shape) -> DeviceStorage:
        return DeviceStorage(self.device, dtype, shape)

    def prepare(self, program: Program) -> Binder:
        return partial(self._load, make_plan(program, self.card))

    def dissect(
        self, program: Program, state: Sequence[Storage], feeds: Sequence[np.ndarray]
    ) -> tuple[Schedule, list[Piece]]:
        plan, courses = plan_apart(program, self.card)
        executable = self._load(plan, state)
        executable(*feeds)

        def piece(course: Course) -> Callable[[], object]:
            return partial(executable.finish, executable.record(course))

        return plan.schedule, [Piece((kernel,), piece(course)) for kernel, course in courses.items()]

    def _load(self, plan: Plan, state: Sequence[Storage]) -> GpuExecutable:
        memory = [storage.memory for storage in state if isinstance(storage, DeviceStorage)]
        with naming_largest(plan.schedule):
            kernels = _kernels_of(self.device).load(bundle.entry() for bundle in plan.bundles)
            return GpuExecutable(self.device, plan, kernels, memory, self._arena(plan.sizes["arena"]))

    def _arena(self, nbytes: int) -> Memory:
        """Plans run one at a time, so they share. Sizes are rounded up, or a growing shape would need one each time."""
        arena = max(self._arenas, key=lambda arena: arena.nbytes, default=None)
        if arena is None or arena.nbytes < nbytes:
            grain = 1 << max(nbytes.bit_length() - 3, 0)
            self._arenas.add(arena := self.device.allocate(round_up(nbytes, grain)))
        return arena

    def explain(self, program: Program) -> Listing:
        return _listing(make_plan(program, self.card), self.card)


def explain(program: Program, architecture: str) -> Listing:
    """What a program becomes on a typical card of that architecture. It needs no card."""
    number = re.fullmatch(r"sm_(\d{2,3})", architecture)
    older = [name for name in _TYPICAL_CARDS if number and int(name[3:]) <= int(number[1])]
    if not older:
        raise ValueError(f'target {architecture!r} is not a GPU architecture from "sm_75" on, such as "sm_90"')
    multiprocessors, shared_kib = _TYPICAL_CARDS[older[-1]]
    card = Card(architecture, multiprocessors, shared_kib * 1024)
    return _listing(make_plan(program, card), card)


def _named(entries: Iterable[Entry]) -> dict[Entry, str]:
    names = {}
    for number, entry in enumerate(dict.fromkeys(entries)):
        kind = type(entry.cases[0].routine).__name__.removesuffix("Routine").lower()
        names[entry] = f"{'bundle' if entry.shared else kind}{number}"
    return names


def _listing(plan: Plan, card: Card) -> Listing:
    names = _named(bundle.entry() for bundle in plan.bundles)
    lines = [
        f"GPU {card.architecture}: {len(plan.bundles)} launches in {len(plan.levels)} levels, "
        f"arena of {plan.sizes['arena']:,} bytes"
    ]
    for number, level in enumerate(plan.levels):
        for bundle in level:
            labels = list(dict.fromkeys(job.label for job in bundle.jobs))
            jobs = f"{len(bundle.jobs)} jobs: " if len(bundle.jobs) > 1 else ""
            work = jobs + ", ".join(labels[:4] + ["..."] * (len(labels) > 4))
            lines.append(f"  {number}: {names[bundle.entry()]} <<<{bundle.blocks}, {bundle.jobs[0].threads}>>> {work}")
    llvm, summary = module_text(names), "\n".join(lines + plan.schedule.notes)
    return Listing(
        summary, format_program(plan.schedule.simplified), llvm, to_ptx(llvm, card.architecture), plan.schedule
    )
