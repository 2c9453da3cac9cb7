"""A plan with its memory and its recorded launches, ready to run."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from codegen.ir import CheckFailed, Value
from codegen.kernels import Buffer
from codegen.ptx.control import record_course
from codegen.ptx.device import Device, Kernel, Launch, Memory, PinnedMemory
from codegen.ptx.kernels.job import Address
from codegen.ptx.launches import Entry
from codegen.ptx.plan import Plan


class _ResultPool:
    """Pinned arrays for one large result. The device fills them at the bus's full rate, and they need no more copying.

    One comes back when the user drops it. A user who keeps results gets ordinary arrays, since pinned memory is scarce.
    """

    _MOST = 3
    _LARGEST = 1 << 28

    def __init__(self, device: Device, value: Value) -> None:
        self._device, self._dtype, self._shape = device, value.dtype, value.shape
        self._nbytes = value.size * value.dtype.itemsize
        self._free: list[PinnedMemory] = []
        self._unmade = self._MOST if 0 < self._nbytes <= self._LARGEST else 0

    def take(self) -> np.ndarray:
        if not self._free:
            if not self._unmade:
                return np.empty(self._shape, self._dtype)
            self._free.append(self._device.allocate_pinned(self._nbytes))
            self._unmade -= 1
        memory = self._free.pop()
        loan = memory.array
        weakref.finalize(loan, self._free.append, memory).atexit = False
        return loan[: self._nbytes].view(self._dtype).reshape(self._shape)


class GpuExecutable:
    def __init__(
        self, device: Device, plan: Plan, kernels: Mapping[Entry, Kernel], state: Sequence[Memory], arena: Memory
    ) -> None:
        schedule, program = plan.schedule, plan.schedule.program
        tables = [bundle.words() for bundle in plan.bundles]
        starts = np.cumsum([plan.sizes["constants"], *(8 * len(table) for table in tables)]).tolist()
        staging = device.allocate_pinned(plan.sizes["staging"])
        areas = {"arena": arena, "constants": device.allocate(starts[-1]), "staging": staging}
        addresses = {buffer: areas[area].address + offset for buffer, (area, offset) in plan.locations.items()}
        addresses |= {buffer: memory.address for buffer, memory in zip(schedule.state, state, strict=True)}

        # The launches' tables never change either, so they follow the constants.
        image = np.zeros(starts[-1], np.uint8)
        for buffer, (_, offset) in plan.locations.items():
            if buffer.data is not None:
                image[offset : offset + buffer.nbytes] = buffer.data.view(np.uint8)
        words = (word for table in tables for word in table)
        image[starts[0] :].view(np.int64)[:] = [
            addresses[word.buffer] + word.start if isinstance(word, Address) else word for word in words
        ]
        device.upload(areas["constants"].address, image)
        table_addresses = (areas["constants"].address + start for start in starts)
        levels = [
            [
                Launch(kernels[b.entry()], b.blocks, b.jobs[0].threads, b.shared_bytes, (next(table_addresses),))
                for b in level
            ]
            for level in plan.levels
        ]

        def twin(buffer: Buffer, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
            offset = plan.locations[plan.staged[buffer]].offset
            return staging.array[offset : offset + buffer.nbytes].view(dtype).reshape(shape)

        def download(pool: _ResultPool, address: int) -> np.ndarray:
            array = pool.take()
            device.download(array, address)
            return array

        self._senders = [
            partial(np.copyto, twin(buffer, value.dtype, value.shape))
            if buffer in plan.staged
            else partial(device.upload, addresses[buffer])
            for buffer, value in zip(schedule.feeds, program.feeds, strict=True)
        ]
        self._receivers = [
            twin(buffer, value.dtype, value.shape).copy
            if buffer in plan.staged
            else partial(download, _ResultPool(device, value), addresses[buffer])
            for buffer, value in zip(schedule.results, program.results, strict=True)
        ]
        verdicts = schedule.verdicts
        self._verdicts = twin(verdicts, verdicts.dtype, (verdicts.size,)) if verdicts else None
        self._failures = [(check.message, check.origin) for check in schedule.simplified.checks]
        self.record = partial(record_course, levels=levels, flag_of=lambda x: twin(x, x.dtype, (1,)), device=device)
        self._start, self._wait = self.record(plan.course), device.synchronize
        self._memory = [*areas.values(), *state]

    def finish(self, start: Callable[[], None]) -> None:
        """Run a recorded course to its end. Even after Ctrl-C, no kernel is left running in the shared arena."""
        try:
            start()
        finally:
            self._wait()

    def __call__(self, *feeds: np.ndarray) -> list[np.ndarray]:
        for send, feed in zip(self._senders, feeds, strict=True):
            send(feed)
        self.finish(self._start)
        if self._verdicts is not None and not self._verdicts.all():
            raise CheckFailed(*self._failures[self._verdicts.argmin()])
        return [receive() for receive in self._receivers]
