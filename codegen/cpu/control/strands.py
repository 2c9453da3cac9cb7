"""Runs a loop whose rows never mix as strands: each thread takes a band of rows through many trips by itself.

Threads then do not meet in every kernel of every trip, and no value passes from one core's cache to another's. Each
strand computes the loop's scalars, such as its counter, for itself. Bands depend on shapes and on the machine, and not
on the number of threads.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby, pairwise

from codegen.cpu.bands import Chain, Nest, as_chain, band_tasks, formulas_of, outer_extents
from codegen.cpu.batches import together
from codegen.cpu.control.packing import with_packed_weights
from codegen.cpu.control.scalars import is_scalar, scalar_task
from codegen.cpu.control.windows import WORDS_PER_MOVE, motion, moved
from codegen.cpu.host import Host
from codegen.cpu.nests import costs, emit_map
from codegen.cpu.routines import Arguments, end, new_entry
from codegen.cpu.task import Address, Argument, Jump, Routine, Task
from codegen.kernels import (
    Body,
    Buffer,
    Contraction,
    Formula,
    Loop,
    Map,
    Window,
    copying,
    dense,
)
from codegen.llvm.builder import I64
from codegen.sizes import ceil_div

MOST_STRANDS = 64
FEWEST_ROWS_OF_A_PRODUCT = 4
FEWEST_ROWS_FOR_UNCACHED_WEIGHTS = 16
MEETING_CYCLES = 5000
"""What sharing one kernel between threads costs, with the values that change cores."""
FEWEST_CYCLES = 200, 100_000
"""Of a strand's trip, and of the whole loop."""
BURST_CYCLES = 50_000_000
"""Strands meet after about this long, so that the runtime can look for signals."""


def emit_strands(loop: Loop, host: Host) -> list[Task] | None:
    """None, if the loop's rows mix or strands would be slower."""
    chain = _as_rows(loop)
    if chain is None:
        return None
    cycles = sum(_cycles(nest, host) for nest in chain.kernels)
    bounds = _band_bounds(chain, loop, cycles, host)
    if len(bounds) < 3:
        return None

    def in_first_band(kernel: Contraction) -> Contraction:
        if not kernel.rows:
            return kernel
        return replace(kernel, rows=(kernel.rows[0] // chain.rows * bounds[1], *kernel.rows[1:]))

    packings, loop = with_packed_weights(loop, host, in_first_band)
    scalars = dict.fromkeys(buffer for kernel in loop.parts if is_scalar(kernel) for buffer in kernel.writes)
    burst = max(1, int(BURST_CYCLES * (len(bounds) - 1) / cycles))
    strands, copies = [], []
    for first, stop in pairwise(bounds):
        own = {buffer: Buffer("temporary", buffer.dtype, buffer.size) for buffer in scalars if first}
        copies += [_copy(shared, private) for shared, private in own.items()]
        strands.append(_strand(loop, _tasks(loop, chain, first, stop - first, host), own, burst, host))

    test, again = scalar_task([loop.test], loop.flag, host), scalar_task([], loop.flag, host)
    repeated = [*together(strands, host), again]
    tasks = [*(task for kernel in packings + copies for task in emit_map(kernel, host)), *repeated]
    test.jump, again.jump = Jump(len(tasks), if_zero=True), Jump(-len(repeated), if_zero=False)
    return [test, *tasks]


def _as_rows(loop: Loop) -> Chain | None:
    """The kernels that are not scalar, if they keep rows apart within a trip and from one trip to the next."""
    scalars = [kernel for kernel in loop.parts if is_scalar(kernel)]
    nests = [kernel for kernel in loop.body if not is_scalar(kernel) and isinstance(kernel, Nest)]
    if not nests or len(scalars) + len(nests) < len(loop.parts) or not all(map(outer_extents, nests)):
        return None
    written = {buffer for nest in nests for buffer in nest.writes}
    for kernel in scalars:
        buffers = kernel.reads + kernel.writes
        if not isinstance(kernel, Map) or any(x in written or isinstance(x, Window) for x in buffers):
            return None

    # What is stored through one window is loaded through another in a later trip.
    echoes = [
        Map(extents, Formula(Body((), ()), (), (store._replace(buffer=window),)))
        for formula, extents in (pair for nest in nests for pair in formulas_of(nest))
        for store in formula.stores
        if isinstance(store.buffer, Window)
        for window in loop.windows
        if window.table is store.buffer.table
    ]
    chain = as_chain([*nests, *echoes])
    return chain and replace(chain, kernels=nests)


def _cycles(nest: Nest, host: Host) -> float:
    formulas = [pair for pair in formulas_of(nest) if pair[0].body.instructions]
    lanes = costs.natural_lanes(formulas[0][0].body, host)
    cycles = sum(math.prod(extents) * (1 + costs.body_cycles(formula.body)) for formula, extents in formulas)
    if isinstance(nest, Contraction):
        cycles += math.prod(nest.batch + nest.rows + nest.columns + nest.depth)
    return cycles / lanes


def _band_bounds(chain: Chain, loop: Loop, cycles: float, host: Host) -> list[int]:
    products = [nest for nest in chain.kernels if isinstance(nest, Contraction) and not nest.batch]
    is_cached = sum(buffer.nbytes for buffer in {nest.right.buffer for nest in products}) <= host.l2_bytes
    fewest = FEWEST_ROWS_OF_A_PRODUCT if is_cached else FEWEST_ROWS_FOR_UNCACHED_WEIGHTS
    most = min(
        MOST_STRANDS, chain.rows, int(cycles / FEWEST_CYCLES[0]), *(math.prod(x.rows) // fewest for x in products)
    )
    # With more strands than cores, a band's values stay in the cache.
    count = min(most, host.cores * ceil_div(chain.rows * chain.row_bytes, host.cores * host.l2_bytes // 2))
    shared = min(cycles, cycles / host.cores + MEETING_CYCLES * len(chain.kernels))
    if count < 2 or cycles / min(count, host.cores) > shared or (loop.count or math.inf) * cycles < FEWEST_CYCLES[1]:
        return []
    grain = next((grain for grain in (64, 8, 4) if 2 * grain * count <= chain.rows), 1)
    return [*(round(chain.rows * band / count / grain) * grain for band in range(count)), chain.rows]


def _copy(source: Buffer, target: Buffer) -> Map:
    extents = (source.size,) if source.size > 1 else ()
    return Map(extents, copying(dense(source, extents), dense(target, extents)))


def _tasks(loop: Loop, chain: Chain, first: int, height: int, host: Host) -> list[Task]:
    """One trip, for one band."""
    tasks = []
    for small, run in groupby([*loop.body, loop.advance], is_scalar):
        kernels = list(run)
        if small:
            tasks.append(scalar_task(list(filter(is_scalar, kernels)), loop.flag, host))
        else:
            nests = [kernel for kernel in kernels if isinstance(kernel, Nest)]
            tasks += band_tasks(replace(chain, kernels=nests), first, height, {}, host)
    return tasks


def _strand(loop: Loop, tasks: Sequence[Task], own: dict[Buffer, Buffer], burst: int, host: Host) -> Task:
    """Its table has a header, the tasks with their arguments, and the moves of the arguments that are in windows."""
    words: list[Argument] = [Address(loop.flag), Address(loop.trip), burst, len(tasks)]
    for task in tasks:
        words += [task.routine, task.chunks, len(task.arguments), *task.arguments]
    words = [Address(own.get(x.buffer, x.buffer), x.offset) if isinstance(x, Address) else x for x in words]
    moves: list[Argument] = []
    for position, word in enumerate(words):
        if move := motion(word, loop):
            moves += [position, *move]
    table = [len(moves) // WORDS_PER_MOVE, *moves, *words]
    return Task(_routine(host), table, 1, True, max(task.scratch_bytes for task in tasks))


@cache
def _routine(host: Host) -> Routine:
    function = new_entry(host)
    table, _, scratch = function.parameters
    moves, words = table.load(), table + (1 + table.load() * WORDS_PER_MOVE)
    header = Arguments(words)
    flag, trip, (burst, count) = header.pointer(I64), header.pointer(I64), header.integers(2)
    with function.loop(0, burst):
        with function.loop(0, moves) as each:
            entry = table + (1 + each.index * WORDS_PER_MOVE)
            (words + entry.load()).store(moved(entry + 1, trip.load()))
        with function.loop(0, count, carried=[header.skip(0)]) as tasks:
            task = Arguments(tasks.carried[0])
            routine, (chunks, length), arguments = task.pointer("u1"), task.integers(2), task.skip(0)
            with function.loop(0, chunks) as each:
                function.call(routine, [arguments, each.index, scratch])
            tasks.next = [arguments + length]
        with function.if_(flag.load() == 0):
            function.ret()
    return end(function, "strand")
