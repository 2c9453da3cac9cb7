"""The simulated device's memory, with a map of the bytes that kernels may touch."""

import gc
import threading
import weakref
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from codegen.backend import OutOfMemory
from codegen.ptx.device import DeviceError, Memory
from codegen.sizes import ceil_div

ADDRESS_BITS = 48
REGION_BITS = 30
GRANULE_BITS = 8
NAN_BYTE = 0xFF
"""Repeated, this is a NaN in every float type."""

_GRANULE = 1 << GRANULE_BITS
_GRANULES_IN_REGION = 1 << (REGION_BITS - GRANULE_BITS)

_M = TypeVar("_M", bound=Memory)


class AddressMap:
    """For each 256-byte granule of the address space, how many of its first bytes are allocated.

    The counts are kept in one table for each region in use, and `directory` holds those tables' addresses.
    """

    def __init__(self) -> None:
        self.directory = np.zeros(1 << (ADDRESS_BITS - REGION_BITS), np.uintp)
        self._tables: dict[int, NDArray[np.uint16]] = {}

    def add(self, address: int, nbytes: int) -> None:
        whole, rest = divmod(nbytes, _GRANULE)
        for counts in self._counts(address, whole * _GRANULE):
            counts[:] = _GRANULE
        for counts in self._counts(address + whole * _GRANULE, rest):
            counts[:] = rest

    def remove(self, address: int, nbytes: int) -> None:
        for counts in self._counts(address, nbytes):
            counts[:] = 0

    def require(self, address: int, nbytes: int) -> None:
        """Raise `DeviceError` unless the range lies inside one allocation."""
        if nbytes == 0:
            return
        if nbytes > 0 and address >> REGION_BITS in self._tables and (address + nbytes) >> ADDRESS_BITS == 0:
            counts = np.concatenate(self._counts(address, nbytes))
            if (counts[:-1] == _GRANULE).all() and (address + nbytes - 1) % _GRANULE < counts[-1]:
                return
        raise DeviceError(f"A copy of {nbytes} bytes at {address:#x} is outside every allocation.")

    def _counts(self, address: int, nbytes: int) -> list[NDArray[np.uint16]]:
        """Views of the counts of the granules that a range touches, one for each region."""
        granule, end = address // _GRANULE, ceil_div(address + nbytes, _GRANULE)
        views = []
        while granule < end:
            region, start = divmod(granule, _GRANULES_IN_REGION)
            if region not in self._tables:
                table = self._tables.setdefault(region, np.zeros(_GRANULES_IN_REGION, np.uint16))
                self.directory[region] = table.ctypes.data
            views.append(self._tables[region][start : start + end - granule])
            granule += len(views[-1])
        return views


class Pool:
    """Allocations that together fit a capacity."""

    def __init__(self, kind: str, capacity: int, addresses: AddressMap) -> None:
        self.capacity = capacity
        self.used = 0
        self._kind = kind
        self._addresses = addresses
        # Reentrant, because the collector can free memory in the middle of an allocation.
        self._lock = threading.RLock()

    def allocate(self, memory_type: type[_M], nbytes: int) -> _M:
        refusal = f"The simulated GPU has no room for {nbytes:,} bytes of {self._kind} memory."
        if self.used + nbytes > self.capacity >= nbytes:
            gc.collect()  # Unreachable sessions may still hold memory.
        with self._lock:
            if self.used + nbytes > self.capacity:
                raise OutOfMemory(refusal)
            try:
                # One spare granule aligns the start, and the other keeps the next allocation at a distance.
                backing = np.full(nbytes + 2 * _GRANULE, NAN_BYTE, np.uint8)
            except MemoryError:
                raise OutOfMemory(refusal) from None
            self.used += nbytes
        memory = memory_type(backing.ctypes.data + -backing.ctypes.data % _GRANULE, nbytes)
        self._addresses.add(memory.address, nbytes)
        weakref.finalize(memory, self._free, memory.address, nbytes, backing).atexit = False
        return memory

    def _free(self, address: int, nbytes: int, _backing: NDArray[np.uint8]) -> None:
        self._addresses.remove(address, nbytes)
        with self._lock:
            self.used -= nbytes
