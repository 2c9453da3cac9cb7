"""Hand-made buffers and accesses for testing kernels, with their meaning in NumPy."""

import dataclasses

import numpy as np

from codegen.cpu.host import current_host
from codegen.kernels import Access, Affine, Buffer
from tests.support.guard_pages import fenced


def hosts():
    """This machine, and the same with vectors of other widths, which LLVM splits or pads."""
    host = current_host()
    return {
        "native": host,
        "wide": dataclasses.replace(host, vector_bytes=64, registers=32),
        "narrow": dataclasses.replace(host, vector_bytes=16, registers=32),
    }


class Memory:
    """Buffers with their arrays. Reading or writing just outside one is a crash."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.arrays = {}

    def holding(self, values):
        buffer = Buffer("state", values.dtype, values.size)
        self.arrays[buffer] = fenced(values, at_end=self.random.random() < 0.8)
        return buffer

    def random_buffer(self, size, dtype):
        return self.holding(self.random.uniform(-1, 1, size).astype(dtype))

    def dense(self, extents, dtype, order=None):
        """Random elements, with the axes laid out in `order`, outermost first."""
        strides, size = [0] * len(extents), 1
        for axis in reversed(range(len(extents)) if order is None else order):
            strides[axis], size = size, size * extents[axis]
        return Access(self.random_buffer(size, dtype), Affine(0, tuple(strides)))

    def scattered(self, extents, dtype):
        """Random elements, with the axes in any order, and now and then reversed or with gaps."""
        offset, strides, size = 0, [0] * len(extents), 1
        for axis in self.random.permutation(len(extents)):
            step = int(self.random.choice([1, 1, 1, 1, -1, 2]))
            reach = size * abs(step) * (extents[axis] - 1)
            strides[axis], offset, size = size * step, offset + reach * (step < 0), size + reach
        return Access(self.random_buffer(size, dtype), Affine(offset, tuple(strides)))

    def read(self, access, extents):
        inside = np.ones(extents, bool)
        for bound in access.bounds:
            position = positions(bound.position, extents)
            inside &= (position >= 0) & (position < bound.limit)
        where = np.where(inside, positions(access.position, extents), 0)
        values = where if access.buffer.kind == "counting" else self.arrays[access.buffer][where]
        return np.where(inside, values, values.dtype.type(0))


def positions(affine, extents):
    steps = (stride * index for stride, index in zip(affine.strides, np.indices(extents, sparse=True), strict=True))
    return np.broadcast_to(sum(steps, affine.offset), extents)
