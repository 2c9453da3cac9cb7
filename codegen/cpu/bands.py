"""Runs neighbouring kernels whose rows never mix, such as a softmax or a convolution and its pool, in bands of rows.

A band stays in the cache from the first kernel to the last, and what only passes between them lives in scratch. The
data then make one trip through memory, and threads meet once.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

from codegen.cpu.host import Host
from codegen.cpu.nests import emit_map, emit_reduction
from codegen.cpu.products import emit_contraction
from codegen.cpu.products.ahead import PackedContraction
from codegen.cpu.routines import Arguments, end, new_entry
from codegen.cpu.task import ALIGNMENT, Address, Argument, Routine, Task
from codegen.ir import Shape
from codegen.kernels import (
    Access,
    Affine,
    Body,
    Buffer,
    Contraction,
    Formula,
    Kernel,
    Map,
    Reduction,
    Schedule,
    leaves,
    memory_of,
)
from codegen.llvm.builder import I64
from codegen.passes.memory import first_and_last_uses, plan_arena
from codegen.sizes import ceil_div, round_up

Nest = Map | Reduction | Contraction

_MOST_KERNELS = 32
_BANDS_PER_CORE = 4
_FEWEST_ROWS_OF_A_PRODUCT = 1024


class _Rows(NamedTuple):
    """Row `i` of a buffer lies within the `step` elements from `start + i * step`."""

    start: int
    step: int


@dataclass(eq=False)
class Chain:
    """Kernels whose first axes can each be cut into `rows` equal parts, with no part reading what another writes."""

    kernels: list[Nest]
    rows: int
    written: dict[Buffer, _Rows]
    row_bytes: int
    """What one row reaches in all the kernels together."""
    private: frozenset[Buffer] = frozenset()
    """The temporaries that no other kernel reaches."""


def chain_kernels(kernels: Sequence[Kernel], scheduled: Schedule, host: Host) -> Iterator[Kernel | Chain]:
    """Some of a schedule's kernels in order, with a chain in place of each run of them that gains from bands."""
    position = 0
    users: Counter[Buffer] | None = None
    while position < len(kernels):
        chain = _longest_chain(kernels[position : position + _MOST_KERNELS], host)
        if chain is None:
            yield kernels[position]
        else:
            users = users or _count_users([*leaves(scheduled.kernels), *scheduled.commit])
            inside = _count_users(chain.kernels)
            temporaries = (b for b in chain.written if b.kind == "temporary" and b is not scheduled.verdicts)
            yield replace(chain, private=frozenset(b for b in temporaries if inside[b] == users[b]))
        position += 1 if chain is None else len(chain.kernels)


def _count_users(kernels: Sequence[Kernel]) -> Counter[Buffer]:
    named = ({*kernel.reads, *kernel.writes} for kernel in kernels)
    return Counter(buffer for buffers in named for buffer in {*buffers, *map(memory_of, buffers)})


def _longest_chain(kernels: Sequence[Kernel], host: Host) -> Chain | None:
    nests: list[Nest] = []
    best = None
    for kernel in kernels:
        if not isinstance(kernel, Nest) or not outer_extents(kernel):
            break
        if not nests and sum(buffer.nbytes for buffer in {*kernel.reads, *kernel.writes}) < host.l2_bytes // 2:
            break
        nests.append(kernel)
        chain = as_chain(nests)
        if chain is None or chain.rows < _BANDS_PER_CORE * host.cores or chain.row_bytes > host.l2_bytes:
            break
        if not all(_keeps_its_speed(nest, chain, _tallest_band(chain, host)) for nest in nests):
            break
        passes_data = any(not set(earlier.writes).isdisjoint(kernel.reads) for earlier in nests[:-1])
        if passes_data and chain.rows * chain.row_bytes > host.l2_bytes:
            best = chain
    return best


def _keeps_its_speed(nest: Nest, chain: Chain, height: int) -> bool:
    """Without a batch, each band of a product prepares the whole right operand again."""
    if not isinstance(nest, Contraction) or nest.batch:
        return True
    return height * math.prod(nest.rows) // chain.rows >= _FEWEST_ROWS_OF_A_PRODUCT


def _tallest_band(chain: Chain, host: Host) -> int:
    return max(1, min(host.l2_bytes // 2 // chain.row_bytes, chain.rows // (_BANDS_PER_CORE * host.cores)))


def outer_extents(nest: Nest) -> Shape:
    if isinstance(nest, PackedContraction) and nest.transposed:
        return ()  # Its rows lie in panels, which a band cannot cut.
    if isinstance(nest, Contraction):
        return nest.batch or nest.rows
    return nest.extents if isinstance(nest, Map) else nest.kept


def formulas_of(nest: Nest) -> list[tuple[Formula, Shape]]:
    """Each with its loops, which start with the outer axis. Only a product's shared right operand is left out."""
    if isinstance(nest, Map):
        return [(nest.formula, nest.extents)]
    if isinstance(nest, Reduction):
        return [(nest.terms, nest.kept + nest.reduced), (nest.finish, nest.kept)]
    batch, rows, columns, depth = nest.batch, nest.rows, nest.columns, nest.depth
    operands = [(nest.left, batch + rows + depth), (nest.right, batch + depth + columns)][: 1 + bool(batch)]
    return [(nest.finish, batch + rows + columns), *((Formula(Body((), ()), (x,)), extents) for x, extents in operands)]


def as_chain(nests: Sequence[Nest]) -> Chain | None:
    rows = math.gcd(*(outer_extents(nest)[0] for nest in nests))
    reached: dict[Buffer, set[tuple[int, int, int]]] = {}
    for formula, extents in (pair for nest in nests for pair in formulas_of(nest)):
        if any(instruction.function == "gather" for instruction in formula.body.instructions):
            return None
        one_row = (extents[0] // rows, *extents[1:])
        for buffer, (offset, strides), _ in formula.loads + formula.stores:
            moves = [stride * (extent - 1) for stride, extent in zip(strides, one_row, strict=True)]
            low, high = offset + sum(min(move, 0) for move in moves), offset + sum(max(move, 0) for move in moves)
            if buffer.kind != "counting":
                reached.setdefault(buffer, set()).add((low, high, strides[0] * one_row[0]))
    # A band of rows that are interleaved in memory would load every cache line and use a little of each.
    # A window's padding only seems to reach into the next row.
    if any(step and high - low >= 2 * abs(step) for spans in reached.values() for low, high, step in spans):
        return None
    written = {}
    for buffer in (buffer for nest in nests for buffer in nest.writes):
        lows, highs, steps = zip(*reached[buffer], strict=True)
        if len(set(steps)) > 1 or max(highs) - min(lows) >= steps[0]:
            return None
        written[buffer] = _Rows(min(lows), steps[0])
    if any(isinstance(x, Contraction) and not x.batch and x.right.buffer in written for x in nests):
        return None
    row_bytes = sum(buffer.dtype.itemsize * max(abs(step) for *_, step in spans) for buffer, spans in reached.items())
    return Chain(list(nests), rows, written, row_bytes)


def emit_chain(chain: Chain, host: Host) -> list[Task]:
    def rows_in_turn(height: int) -> int:
        return ceil_div(chain.rows // height, host.cores) * height + chain.rows % height

    tallest = _tallest_band(chain, host)
    height = min(range(tallest, tallest // 2, -1)[:8], key=rows_in_turn)
    bands, left_over = divmod(chain.rows, height)
    tasks = [_bands_task(chain, 0, height, bands, host)]
    return [*tasks, _bands_task(chain, bands * height, left_over, 1, host)] if left_over else tasks


def band_tasks(chain: Chain, first: int, height: int, stand_ins: dict[Buffer, Buffer], host: Host) -> list[Task]:
    """The kernels' own tasks for `height` rows from `first`."""

    def moved(affine: Affine, start: int) -> Affine:
        return affine._replace(offset=affine.offset + start * affine.strides[0])

    def in_band(access: Access, start: int) -> Access:
        buffer, position, bounds = access
        bounds = tuple(bound._replace(position=moved(bound.position, start)) for bound in bounds)
        if buffer not in stand_ins:
            return Access(buffer, moved(position, start), bounds)
        return Access(
            stand_ins[buffer], position._replace(offset=position.offset - chain.written[buffer].start), bounds
        )

    tasks = []
    for nest in chain.kernels:
        per_row, inner = outer_extents(nest)[0] // chain.rows, outer_extents(nest)[1:]
        formulas = [
            Formula(body, *(tuple(in_band(access, first * per_row) for access in group) for group in accesses))
            for (body, *accesses), _ in formulas_of(nest)
        ]
        extents = (height * per_row, *inner)
        if isinstance(nest, Map):
            tasks += emit_map(Map(extents, formulas[0]), host)
        elif isinstance(nest, Contraction):
            left, right = (*(formula.loads[0] for formula in formulas[1:]), nest.right)[:2]
            band = replace(nest, batch=extents) if nest.batch else replace(nest, rows=extents)
            tasks += emit_contraction(replace(band, left=left, right=right, finish=formulas[0]), host, cores=1)
        else:
            tasks += emit_reduction(replace(nest, kept=extents, terms=formulas[0], finish=formulas[1]), host)
    return tasks


def _bands_task(chain: Chain, first: int, height: int, bands: int, host: Host) -> Task:
    """Every argument is linear in the band's number, so two bands give the table for all."""
    stand_ins = {b: replace(b, size=height * rows.step) for b, rows in chain.written.items() if b in chain.private}
    tasks, following = (band_tasks(chain, start, height, stand_ins, host) for start in (first, first + height))
    shared = _count_users(chain.kernels)
    uses = first_and_last_uses(task.buffers for task in tasks)
    lifetimes = {buffer: (*times, buffer.nbytes) for buffer, times in uses.items() if buffer not in shared}
    places, scratch_bytes = plan_arena(lifetimes, ALIGNMENT)
    # The scratch starts with the arguments of the task that is running, and then that task's own scratch.
    table_bytes = round_up(8 * max(len(task.arguments) for task in tasks), ALIGNMENT)
    start = table_bytes + round_up(max(task.scratch_bytes for task in tasks), ALIGNMENT)

    def recipe(word: Argument, next_word: Argument) -> list[Argument]:
        """The word in band 0, what each band adds, and whether the address of the scratch is added."""
        if isinstance(word, Address) and isinstance(next_word, Address):
            itemsize = word.buffer.dtype.itemsize
            if word.buffer in places:
                return [start + places[word.buffer] + word.offset * itemsize, 0, 1]
            return [word, (next_word.offset - word.offset) * itemsize, 0]
        if isinstance(word, Routine):
            return [word, 0, 0]
        assert isinstance(word, int) and isinstance(next_word, int)
        return [word, next_word - word, 0]

    table: list[Argument] = [len(tasks), table_bytes]
    for task, next_task in zip(tasks, following, strict=True):
        table += [task.routine, task.chunks, len(task.arguments)]
        for words in zip(task.arguments, next_task.arguments, strict=True):
            table += recipe(*words)
    return Task(_band_routine(host), table, bands, bands > 1, start + scratch_bytes)


@cache
def _band_routine(host: Host) -> Routine:
    function = new_entry(host)
    table, band, scratch = function.parameters
    words = scratch.view(I64)
    scratch_address = scratch.address()
    with function.loop(0, table.load(), carried=[table + 2]) as tasks:
        header = Arguments(tasks.carried[0])
        routine, (chunks, count), recipes = header.pointer("u1"), header.integers(2), header.skip(0)
        with function.loop(0, count) as each:
            word, step, in_scratch = Arguments(recipes + each.index * 3).integers(3)
            (words + each.index).store(word + band * step + in_scratch * scratch_address)
        with function.loop(0, chunks) as each:
            function.call(routine, [words, each.index, scratch + (table + 1).load()])
        tasks.next = [recipes + count * 3]
    return end(function, "bands")
