"""Adds up the parts of a product whose depth was split between threads, in order, and finishes it."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.epilogue import epilogue
from codegen.cpu.products.product import Product
from codegen.cpu.products.stages import Stage, stage_task
from codegen.cpu.routines import end, unravel
from codegen.cpu.task import Address, Routine, Task
from codegen.kernels import Buffer, Formula, dense, passing
from codegen.sizes import ceil_div

BYTES_READ_BY_A_CHUNK = 64 << 10


class _Sizes(NamedTuple):
    parts: int
    part: int
    rows: int
    row_block: int
    row_blocks: int
    row: int
    columns: int


def into_parts(product: Product, parts: int, host: Host) -> tuple[Product, Buffer]:
    """For a product with no batch: one whose epilogue stores batch `i` as part `i`, and the buffer that it goes to."""
    (_, rows, columns, _), dtype = product.extents, product.dtype
    sums = Buffer("temporary", dtype, parts * rows * columns + host.lanes(dtype))
    finish = Formula(passing("total", [dtype]), (), (dense(sums, (parts, rows, columns)),))
    return Product(replace(product.left, batch=(parts,)), product.right, (rows,), (columns,), finish), sums


def finish_parts(product: Product, sums: Buffer, parts: int, row: int, host: Host) -> Task:
    """`sums` is `[part][batch][row][column]`, with a stride of `row`, and then one spare vector."""
    (batches, rows, columns, _), dtype = product.extents, product.dtype
    row_block = min(rows, ceil_div(BYTES_READ_BY_A_CHUNK, parts * row * dtype.itemsize))
    sizes = _Sizes(parts, batches * rows * row, rows, row_block, ceil_div(rows, row_block), row, columns)
    scratch_bytes = (row_block * row + host.lanes(dtype)) * dtype.itemsize
    walks = [epilogue(product, host)]
    return stage_task(_routine(host, dtype), [*sizes, Address(sums)], walks, batches * sizes.row_blocks, scratch_bytes)


@cache
def _routine(host: Host, dtype: np.dtype) -> Routine:
    stage = Stage(host, dtype)
    function, lanes = stage.function, host.lanes(dtype)
    sizes, sums, (finish,) = stage.record(_Sizes), stage.arguments.pointer(dtype), stage.walks(1)
    batch, down = unravel(stage.chunk, [sizes.row_blocks])
    row, rows = stage.block(down, sizes.row_block, sizes.rows)
    first = sums + (batch * sizes.rows + row) * sizes.row
    with function.loop(0, rows * sizes.row, lanes) as along:
        with function.loop(1, sizes.parts, carried=[(first + along.index).load(lanes)]) as part:
            part.next = [part.carried[0] + (first + (along.index + part.index * sizes.part)).load(lanes)]
        (stage.scratch + along.index).store(part.results[0])
    finish(batch, row, rows, 0, sizes.columns, stage.scratch, sizes.row)
    return end(function, f"add parts {dtype}")
