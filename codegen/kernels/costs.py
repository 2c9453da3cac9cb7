"""How much work a kernel is, for people to read."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from codegen import ir
from codegen.kernels.control import Branch, Loop
from codegen.kernels.formulas import Access, Body, Buffer
from codegen.kernels.nests import Contraction, Map, Reduction, Scan, Scatter
from codegen.kernels.rows import RowMap, RowReduce, RowStep
from codegen.kernels.schedule import Kernel


def flops(kernel: Kernel) -> int:
    """Operations on floats. A function such as tanh counts as one, and a multiply-add as two."""
    match kernel:
        case Map():
            return math.prod(kernel.extents) * _arithmetic(kernel.formula.body)
        case Reduction():
            body = kernel.terms.body
            each_term = _arithmetic(body) + sum(body.instructions[x].dtype.kind == "f" for x in body.results)
            return math.prod(kernel.kept) * (math.prod(kernel.reduced) * each_term + _arithmetic(kernel.finish.body))
        case Contraction():
            each_result = 2 * math.prod(kernel.depth) + _arithmetic(kernel.finish.body)
            return math.prod(kernel.batch + kernel.rows + kernel.columns) * each_result
        case Scan():
            return kernel.source.size * (kernel.source.dtype.kind == "f")
        case Scatter():
            return kernel.updates.size * (kernel.combiner is not None and kernel.updates.dtype.kind == "f")
        case Branch() | Loop():
            return _of_control(kernel, flops)
    return kernel.rows * sum(map(_flops_per_row, kernel.steps))


def _of_control(kernel: Branch | Loop, cost: Callable[[Kernel], int]) -> int:
    """Of the dearer arm, of all trips, or of one if their number depends on data."""
    if isinstance(kernel, Branch):
        return max(sum(map(cost, arm)) for arm in (kernel.then, kernel.otherwise))
    return (kernel.count or 1) * sum(map(cost, kernel.body))


def _arithmetic(body: Body) -> int:
    moves = ("load", "gather", "literal", "total", "select", "cast", "bitcast")
    return sum(x.dtype.kind == "f" and x.function not in moves for x in body.instructions)


def _flops_per_row(step: RowStep) -> int:
    if isinstance(step, RowMap):
        return step.width * (_arithmetic(step.body) + (2 * step.product.depth if step.product else 0))
    if isinstance(step, RowReduce):
        return step.width
    return step.height * step.width * sum(1 if right is None else 2 for _, right in step.terms)


def traffic(kernel: Kernel) -> int:
    """The bytes that it reads and writes, if no element is fetched twice."""
    if isinstance(kernel, Map):
        elements: Counter[Buffer] = Counter()
        for accesses in kernel.formula.loads, kernel.formula.stores:
            elements.update(_reached(accesses, math.prod(kernel.extents)))
        return sum(count * buffer.dtype.itemsize for buffer, count in elements.items())
    if isinstance(kernel, Branch | Loop):
        return _of_control(kernel, traffic)
    if isinstance(kernel, Scatter):
        return kernel.indices.nbytes + 3 * kernel.updates.nbytes
    return sum(buffer.nbytes for buffer in kernel.reads + kernel.writes)


def _reached(accesses: Iterable[Access], points: int) -> dict[Buffer, int]:
    """A slice or a gather reaches only part of its buffer."""
    counts = Counter(access.buffer for access in accesses if access.buffer.kind != "counting")
    return {buffer: min(buffer.size, count * points) for buffer, count in counts.items()}


def work_by_origin(program: ir.Program) -> Counter[Any]:
    """Roughly how many operations each of the user's ops accounts for."""
    work: Counter[Any] = Counter()
    for value in ir.topological_order(program.roots):
        if blocks := ir.blocks_of(value):
            trips = (value.count or 1) if isinstance(value, ir.While) else 1
            inner = work_by_origin(ir.Program((), tuple(result for block in blocks for result in block.results)))
            work.update({origin: trips * amount for origin, amount in inner.items()})
        elif isinstance(value, ir.Contract):
            work[value.origin] += (
                2 * value.size * math.prod(value.operand.shape[value.operand.rank - value.depth_rank :])
            )
        elif value.operands and not isinstance(value, ir.View | ir.Output):
            work[value.origin] += value.operand.size if isinstance(value, ir.Reduce) else value.size
    return work
