"""The routines of a region's tasks: one runs a table of steps on each tile, and one adds the chunks' partial sums."""

from functools import cache

import numpy as np

from codegen.cpu.host import Host
from codegen.cpu.products.blocks import store_first, zeros
from codegen.cpu.routines import Arguments, end, new_entry
from codegen.cpu.task import Routine
from codegen.llvm.builder import Pointer, Register

SUM_VECTORS = 4
"""How many vectors of partial sums are added at a time."""


@cache
def run_tiles(host: Host) -> Routine:
    """Takes a tile's rows, the chunks, and the row at which each starts and the last one ends.

    Then come the steps that open a chunk, run a tile and close. Each list of steps starts with its length in words, and
    each step with its routine and its own length.
    """
    function = new_entry(host)
    table, chunk, scratch = function.parameters
    arguments = Arguments(table)
    tile_rows, chunks = arguments.integers(2)
    bounds = arguments.skip(0)
    start, stop = Arguments(bounds + chunk).integers(2)
    opening = bounds + chunks + 1
    body = opening + opening.load()
    closing = body + body.load()

    def run(steps: Pointer, first_row: Register, live_rows: Register) -> None:
        length = steps.load()
        with function.while_([function.constant(1)]) as loop:
            loop.exit_unless(loop.carried[0] < length)
            step = steps + loop.carried[0]
            function.call(step.load_pointer(), [step + 2, scratch, first_row, live_rows])
            loop.next = [loop.carried[0] + (step + 1).load()]

    run(opening, chunk, tile_rows)
    with function.loop(start, stop, tile_rows) as tile:
        run(body, tile.index, function.minimum(tile_rows, stop - tile.index))
    run(closing, chunk, tile_rows)
    return end(function, "row region")


@cache
def add_partial_sums(host: Host, dtype: np.dtype) -> Routine:
    """Takes how many partial sums there are and their stride. Then, for each chunk, a target, a source and a length.

    It reads up to `SUM_VECTORS` past a source's end.
    """
    function, lanes = new_entry(host), host.lanes(dtype)
    table, chunk, _ = function.parameters
    count, stride = Arguments(table).integers(2)
    piece = Arguments(table + (2 + 3 * chunk))
    target, source, length = piece.pointer(dtype), piece.pointer(dtype), piece.integer()
    offsets = range(0, SUM_VECTORS * lanes, lanes)
    with function.loop(0, length, SUM_VECTORS * lanes) as element:
        with function.loop(0, count, carried=zeros(function, SUM_VECTORS, dtype, lanes)) as part:
            line = source + element.index + part.index * stride
            part.next = [
                total + (line + offset).load(lanes) for total, offset in zip(part.carried, offsets, strict=True)
            ]
        for total, offset in zip(part.results, offsets, strict=True):
            remaining = length - element.index - offset
            with function.if_(remaining >= lanes):
                (target + element.index + offset).store(total)
            with function.else_(), function.if_(remaining > 0):
                store_first(host, target + element.index + offset, total, remaining)
    return end(function, f"add partial sums {dtype}")
