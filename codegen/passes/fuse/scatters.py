"""Writes that change a few rows of a variable. Their indices and rows are staged, and committed in place."""

from collections.abc import Mapping
from typing import NamedTuple

from codegen import ir
from codegen.kernels import Buffer, Scatter
from codegen.passes.fuse.nodes import Read, Store, given, read, store


class RowWrite(NamedTuple):
    kernel: Scatter
    stores: list[Store]
    """They fill the kernel's indices and updates."""


def scatters_between(old: ir.Value, new: ir.Value) -> list[ir.Scatter]:
    """The scatters that make `new` out of `old`, in order. Empty, if it takes anything else."""
    found = []
    while isinstance(new, ir.Scatter | ir.Reshape):
        if isinstance(new, ir.Scatter):
            found.append(new)
        new = new.operands[0]
    return found[::-1] if new is old else []


def stage_rows(scatter: ir.Scatter, reads: Mapping[ir.Value, Read], variable: Buffer) -> RowWrite:
    """Indices and rows get buffers of their own, since the commit may overwrite the variables that they come from."""
    values = scatter.operands[1:]
    indices, updates = buffers = [Buffer("temporary", x.dtype, x.size) for x in values]
    stores = [store(reads[x], read(given(buffer)), scatter.origin) for x, buffer in zip(values, buffers, strict=True)]
    kernel = Scatter(updates.size // indices.size, scatter.combiner, indices, updates, variable)
    return RowWrite(kernel, stores)
