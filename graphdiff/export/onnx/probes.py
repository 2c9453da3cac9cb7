"""A function with free extents, lowered for many sizes at once.

Primitives have concrete shapes, so a function is lowered once for each *probe*: a choice of sizes for its free extents.
The programs match value for value, and each number that differs between them is then given a formula.
"""

from collections import Counter
from collections.abc import Hashable
from typing import NamedTuple

from codegen import ir
from codegen.passes.legalise.pairs import remove_complex
from graphdiff.export.pure import PureFunction
from graphdiff.export.refusals import refuse_ops
from graphdiff.export.selection import ancestry
from graphdiff.graph import Operation
from graphdiff.graph.errors import InvalidArgumentError

UNEXPRESSED = "it depends on a free extent in a way that has no formula, so pass batch_size or use set_shape"

# They have every remainder by the usual strides, and enough of them can be split into two, three or four.
_SIZES = (4, 5, 6, 7, 11, 12, 13, 24, 32, 60, 99)
_LARGE = 131_040
"""Shows up what only looks like the batch size in small batches, such as the length of `x[:1000]`."""
_FEWEST_PROBES = 4
_VARYING = ("array", "starts", "before")

Place = tuple[int, int]
"""An input's position, and one of its axes."""
Twins = tuple[ir.Value, ...]
"""One value, in each probe."""


class Probes(NamedTuple):
    symbols: dict[Place, int]
    """Free extents with the same number must be equal."""
    programs: list[ir.Program]
    values: list[Twins]
    """The feeds, and then each value after its operands."""


def probe(function: PureFunction) -> Probes:
    places = [(i, axis) for i, shape in enumerate(function.shapes) for axis, n in enumerate(shape) if n is None]
    symbols = {place: number for number, place in enumerate(places)}
    while True:
        programs, failures = _lower_all(function, symbols)
        if len(programs) >= (_FEWEST_PROBES if places else 1):
            return _aligned(function, symbols, programs)
        if not _tie(function, symbols, failures[0].op):
            hint = "no free size fits this graph, so pass batch_size or use set_shape.\n" if places else ""
            raise ValueError(f"{hint}{failures[0]}")


def _lower_all(
    function: PureFunction, symbols: dict[Place, int]
) -> tuple[list[ir.Program], list[InvalidArgumentError]]:
    """Sizes that the graph does not accept are left out."""
    numbers = sorted(set(symbols.values()))
    sizes = [*_SIZES, *range(100, 100 + len(numbers) - len(_SIZES))]
    choices = [dict(zip(numbers, sizes[shift:] + sizes[:shift], strict=False)) for shift in range(len(sizes))]
    choices += [choices[0] | {number: _LARGE} for number in numbers]
    programs, failures = [], []
    for choice in choices if numbers else [{}]:
        shapes = [
            tuple(choice[symbols[i, axis]] if n is None else n for axis, n in enumerate(shape))
            for i, shape in enumerate(function.shapes)
        ]
        try:
            programs.append(remove_complex(function.lower(shapes)))
        except InvalidArgumentError as failure:
            failures.append(failure)
    return programs, failures


def _tie(function: PureFunction, symbols: dict[Place, int], failed: Operation | None) -> bool:
    """Make some free extents that reach an op equal: those of one axis, or else all. Returns whether any were not."""
    inputs = list(function.inputs.values())
    reached = {x for op in ancestry(filter(None, [failed]), set(inputs)) for x in op.inputs}
    places = [place for place in symbols if inputs[place[0]] in reached]
    groups = [[place for place in places if place[1] == axis] for axis in sorted({axis for _, axis in places})]
    for group in [*groups, places]:
        if len(numbers := {symbols[place] for place in group}) > 1:
            symbols.update({place: min(numbers) for place, number in symbols.items() if number in numbers})
            return True
    return False


def _aligned(function: PureFunction, symbols: dict[Place, int], programs: list[ir.Program]) -> Probes:
    orders = [ir.topological_order([*program.feeds, *program.results]) for program in programs]
    outlines = [_outline(program, order) for program, order in zip(programs, orders, strict=True)]
    usual, count = Counter(outlines).most_common(1)[0]
    # One size may equal some fixed extent by chance, which can make a view unnecessary.
    if count < len(programs) - 1 or outlines[-1] != usual:
        odd = max(i for i, outline in enumerate(outlines) if outline != usual)
        refuse_ops(
            function.headline, dict.fromkeys(_differing(orders[outlines.index(usual)], orders[odd]), UNEXPRESSED)
        )
    kept = [i for i, outline in enumerate(outlines) if outline == usual]
    return Probes(symbols, [programs[i] for i in kept], list(zip(*(orders[i] for i in kept), strict=True)))


def _differing(first: list[ir.Value], second: list[ir.Value]) -> list[Operation]:
    """The ops that were lowered differently. If none shows it, all are suspect."""
    counts = [Counter((x.origin, type(x), x.rank, _fixed_attributes(x)) for x in order) for order in (first, second)]
    differences = (counts[0] - counts[1]) + (counts[1] - counts[0])
    return [origin for origin, *_ in differences or counts[0] if origin is not None]


def _fixed_attributes(value: ir.Value) -> Hashable:
    return tuple(attribute for name, attribute in value.attributes().items() if name not in _VARYING)


def _outline(program: ir.Program, order: list[ir.Value]) -> tuple[Hashable, ...]:
    """All that must not depend on the sizes."""
    numbers = {value: number for number, value in enumerate(order)}
    lines: list[Hashable] = [
        (type(x), x.dtype, x.rank, _fixed_attributes(x), *map(numbers.get, x.operands)) for x in order
    ]
    return (*lines, *map(numbers.get, program.results))
