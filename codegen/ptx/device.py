"""What the GPU back end needs from a device. A card and the simulator both provide it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

MAX_BLOCKS = 2**31 - 1
MAX_THREADS = 1024
MAX_PARAMETERS = 512


class DeviceError(RuntimeError):
    """The device refused a request, or a kernel faulted."""


class Kernel(Protocol):
    """A loaded kernel. It keeps its module alive, and may use all of the device's shared memory for a block."""

    name: str
    parameters: int
    max_threads: int


@dataclass(frozen=True)
class Launch:
    """One run of a kernel on a one-dimensional grid. Every argument is an i64."""

    kernel: Kernel
    blocks: int
    threads: int
    shared_bytes: int
    arguments: tuple[int, ...]

    def check(self, shared_bytes_per_block: int) -> None:
        """Raise `DeviceError` unless CUDA would accept this launch."""
        kernel = self.kernel
        for what, count, least, most in (
            ("blocks", self.blocks, 1, MAX_BLOCKS),
            ("threads in a block", self.threads, 1, kernel.max_threads),
            ("bytes of shared memory", self.shared_bytes, 0, shared_bytes_per_block),
        ):
            if not least <= count <= most:
                raise DeviceError(f"Kernel {kernel.name} takes {least} to {most} {what}, not {count}.")
        if len(self.arguments) != kernel.parameters:
            raise DeviceError(f"Kernel {kernel.name} takes {kernel.parameters} arguments, not {len(self.arguments)}.")

    def packed_arguments(self) -> NDArray[np.uint64]:
        """The arguments as 64-bit words, negative ones in two's complement."""
        return np.array([int(argument) % 2**64 for argument in self.arguments], np.uint64)


class Memory:
    """A range of memory that kernels can address. The device frees it when this object is collected."""

    def __init__(self, address: int, nbytes: int) -> None:
        self.address = address
        self.nbytes = nbytes


class PinnedMemory(Memory):
    """Host memory that kernels may read and write at the same address as the host."""

    @property
    def __array_interface__(self) -> dict[str, Any]:
        return {"version": 3, "shape": (self.nbytes,), "typestr": "|u1", "data": (self.address, False)}

    @property
    def array(self) -> NDArray[np.uint8]:
        """A new view of the bytes, which keeps the memory alive."""
        return np.asarray(self)


def check_download_target(array: NDArray[Any]) -> None:
    """Raise `ValueError` unless a device can write straight into the array."""
    if not (array.flags.c_contiguous and array.flags.writeable):
        raise ValueError("A download needs a writable C-contiguous array.")


class Replay(Protocol):
    """Recorded work. It keeps its kernels alive; the caller keeps alive the memory that it addresses."""

    def start(self) -> None:
        """Put the work on the device's stream."""


class Device(Protocol):
    """A GPU with one stream, on which transfers and replays happen in order. Threads may share it."""

    name: str
    architecture: str
    """The PTX target, such as "sm_90"."""
    multiprocessors: int
    shared_bytes_per_block: int
    """The most shared memory that one launch may ask for."""
    launches: int
    """How many kernels have been launched."""

    def __hash__(self) -> int: ...

    def load(self, llvm_text: str, kernel_names: Sequence[str]) -> dict[str, Kernel]:
        """Compile a module, and give the named kernels."""

    def allocate(self, nbytes: int) -> Memory:
        """Give uninitialised device memory aligned to 256 bytes, or raise `OutOfMemory` and stay usable."""

    def allocate_pinned(self, nbytes: int) -> PinnedMemory:
        """Give uninitialised pinned memory aligned to 256 bytes, or raise `OutOfMemory` and stay usable."""

    def upload(self, address: int, array: NDArray[Any]) -> None:
        """Copy an array, in C order, to the device. The array may be reused as soon as this returns."""

    def download(self, array: NDArray[Any], address: int) -> None:
        """Fill a writable C-contiguous array from the device, after all earlier work."""

    def synchronize(self) -> None:
        """Wait for all earlier work."""

    def record(self, levels: Sequence[Sequence[Launch]]) -> Replay:
        """Record work for replay. The launches of a level are independent, and each level follows the one before."""
