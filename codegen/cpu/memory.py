"""Host memory for variables, arenas and results."""

import math
import weakref
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from codegen.backend import OutOfMemory
from codegen.cpu.host import usable_memory
from codegen.cpu.task import ALIGNMENT
from codegen.ir import Shape

# The C library tends to hand blocks of these sizes back to the system, and faulting them in again can take longer than
# the run that fills them. NumPy asks for huge pages for larger ones.
_RECYCLED_BYTES = range(256 << 10, (32 << 20) + 1)
_spare_blocks: deque[np.ndarray] = deque(maxlen=8)


def address_of(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def require_room(nbytes: int) -> None:
    """The system would promise more than it has, and then kill the process that used it."""
    if nbytes > (limit := usable_memory()):
        raise OutOfMemory(f"{nbytes:,} bytes are needed, and this process may use {limit:,}")


def aligned_bytes(count: int, allocate: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    try:
        block = allocate(count + ALIGNMENT, np.uint8)
    except (MemoryError, ValueError):
        raise OutOfMemory(f"cannot allocate {count:,} bytes of host memory") from None
    return block[-address_of(block) % ALIGNMENT :][:count]


class SharedArena:
    """Memory for the temporaries of plans that take turns. It lasts while one of those plans does."""

    def __init__(self) -> None:
        self._blocks: weakref.WeakValueDictionary[int, np.ndarray] = weakref.WeakValueDictionary()

    def reserve(self, nbytes: int) -> np.ndarray:
        """A block of at least this size. Plans keep the one that they got, so it grows by a share and not by a byte."""
        blocks = dict(self._blocks.items())
        largest = max(blocks, default=0)
        if blocks and largest >= nbytes:
            return blocks[largest]
        size = max(nbytes, min(largest * 3 // 2, usable_memory() // 4))
        require_room(sum(blocks) + size)
        block = self._blocks[size] = aligned_bytes(size)
        return block


class HostStorage:
    def __init__(self, dtype: np.dtype, shape: Shape) -> None:
        self.dtype, self.shape = np.dtype(dtype), tuple(shape)
        self.array = aligned_bytes(math.prod(shape) * self.dtype.itemsize, np.zeros).view(dtype).reshape(shape)

    def read(self) -> np.ndarray:
        return self.array.copy()

    def write(self, array: np.ndarray) -> None:
        self.array[...] = array


def result_maker(dtype: np.dtype, shape: Shape) -> Callable[[], np.ndarray]:
    """A function that returns a new uninitialised array each time."""
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes < _RECYCLED_BYTES.start:
        return partial(np.empty, shape, dtype)
    if nbytes in _RECYCLED_BYTES:
        return lambda: np.asarray(_Lease(_spare_block(nbytes), dtype, shape))
    return lambda: aligned_bytes(nbytes).view(dtype).reshape(shape)


def _spare_block(nbytes: int) -> np.ndarray:
    with suppress(IndexError):  # Another thread took the last one.
        for _ in range(len(_spare_blocks)):
            block = _spare_blocks.pop()
            if block.nbytes == nbytes:
                return block
            _spare_blocks.appendleft(block)
    return aligned_bytes(nbytes)


class _Lease:
    """The base of a result. When the result and all its views are gone, the memory can serve another."""

    def __init__(self, block: np.ndarray, dtype: np.dtype, shape: Shape) -> None:
        self._block, self._give_back = block, _spare_blocks.append
        self.__array_interface__ = {
            "version": 3,
            "data": (address_of(block), False),
            "typestr": dtype.str,
            "shape": shape,
        }

    def __del__(self) -> None:
        self._give_back(self._block)
