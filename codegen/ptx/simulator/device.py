"""The simulator behind the interface of a card."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from codegen.ptx.device import Kernel, Launch, Memory, PinnedMemory, Replay, check_download_target
from codegen.ptx.simulator.machine import HostKernel, Machine
from codegen.ptx.simulator.memory import AddressMap, Pool
from codegen.ptx.simulator.scheduler import SHARED_BYTES

_DEFAULT_CAPACITY = 4 << 30
_Levels = list[list[tuple[Launch, bytes]]]


class SimulatedDevice:
    """A `Device` with an H100's figures, which does all work at once, on the calling thread.

    It raises `DeviceError`, and stays usable, when a kernel makes a misaligned access, reads or writes outside an
    allocation or the launch's shared memory, or has a barrier or shuffle that only some threads reach. Fresh memory,
    shared memory included, holds NaN.
    """

    name = "Simulated GPU"
    architecture = "sm_90"
    multiprocessors = 132
    shared_bytes_per_block = SHARED_BYTES

    def __init__(self, capacity: int = _DEFAULT_CAPACITY, reverse: bool = False) -> None:
        self.launches = 0
        self.reverse = reverse
        """Run threads, blocks and a level's launches from last to first. A result that changes shows a race."""
        self._addresses = AddressMap()
        self._memory = Pool("device", capacity, self._addresses)
        self._pinned_memory = Pool("pinned", _DEFAULT_CAPACITY, self._addresses)
        self._machine = Machine(self._addresses)
        self._stream = threading.Lock()

    @property
    def capacity(self) -> int:
        """The bytes of device memory. It may be set at any time."""
        return self._memory.capacity

    @capacity.setter
    def capacity(self, nbytes: int) -> None:
        self._memory.capacity = nbytes

    @property
    def allocated(self) -> int:
        """The bytes of device memory in use."""
        return self._memory.used

    def load(self, llvm_text: str, kernel_names: Sequence[str]) -> dict[str, Kernel]:
        return {kernel.name: kernel for kernel in self._machine.load(llvm_text, kernel_names)}

    def allocate(self, nbytes: int) -> Memory:
        return self._memory.allocate(Memory, nbytes)

    def allocate_pinned(self, nbytes: int) -> PinnedMemory:
        return self._pinned_memory.allocate(PinnedMemory, nbytes)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        array = np.ascontiguousarray(array)
        self._addresses.require(address, array.nbytes)
        with self._stream:
            ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, array: NDArray[Any], address: int) -> None:
        check_download_target(array)
        self._addresses.require(address, array.nbytes)
        with self._stream:
            ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def synchronize(self) -> None:
        with self._stream:
            pass

    def record(self, levels: Sequence[Sequence[Launch]]) -> Replay:
        for level in levels:
            for launch in level:
                launch.check(self.shared_bytes_per_block)
        return _Recording(
            self, [[(launch, launch.packed_arguments().tobytes()) for launch in level] for level in levels]
        )

    def _replay(self, levels: _Levels) -> None:
        with self._stream:
            for level in levels:
                for launch, arguments in reversed(level) if self.reverse else level:
                    self.launches += 1
                    self._machine.run(cast(HostKernel, launch.kernel), launch, arguments, self.reverse)


class _Recording:
    def __init__(self, device: SimulatedDevice, levels: _Levels) -> None:
        self._device = device
        self._levels = levels

    def start(self) -> None:
        self._device._replay(self._levels)
