"""The sums over all trips of what a loop adds to its accumulators, as a few deep products. This regroups those sums."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from codegen import ir
from codegen.ir.stacking import moved
from codegen.passes.simplify.matching import unstretched

MOST_TAPED_FOR_EACH_SUMMED = 4
"""Beyond, as with a large batch and small weights, adding in every trip moves less memory than tapes do."""


def is_sum(term: ir.Value) -> bool:
    """Whether it is made of products and sums."""
    return all(_is_product(x) or (isinstance(x, ir.Reduce) and x.combiner == "add") for x in _pieces([term]))


def are_thin(terms: Iterable[ir.Value]) -> bool:
    """Whether they have products, and those have little depth, as the gradient of a weight does for a small batch."""
    products = list(filter(_is_product, _pieces(terms)))
    taped = sum(x.size for x in set(factors_of(products)))
    return 0 < taped <= MOST_TAPED_FOR_EACH_SUMMED * sum(x.size for x in products)


def factors_of(terms: Iterable[ir.Value]) -> list[ir.Value]:
    """The values whose stacks `summed` needs."""
    return [
        x for piece in _pieces(terms) for x in _outer_factors(piece) or (piece.operands if is_sum(piece) else [piece])
    ]


def summed(terms: Sequence[ir.Value], stack: Callable[[ir.Value], ir.Value]) -> list[ir.Value]:
    """Each term, summed over the trips. `stack` gives a value of the body for all the trips."""
    totals: dict[ir.Value, ir.Value] = {}
    for piece in _pieces(terms):
        with ir.originating_from(piece.origin):
            if not is_sum(piece):
                totals[piece] = ir.reduce("add", stack(piece), [0])
            elif isinstance(piece, ir.Reduce):
                totals[piece] = ir.reduce("add", stack(piece.operand), [0, *(axis + 1 for axis in piece.axes)])
            else:
                left, right = map(stack, _outer_factors(piece) or piece.operands)
                depth = piece.depth_rank if isinstance(piece, ir.Contract) else 1
                totals[piece] = ir.contract(moved(left, 0, left.rank - 1 - depth), right, 0, depth + 1)
    return ir.substitute(terms, totals)


def _pieces(terms: Iterable[ir.Value]) -> Iterator[ir.Value]:
    """What is left of the terms without the rearrangements and negations, which can as well follow the sum."""
    pending, seen = list(terms), set()
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value, ir.Reshape | ir.Transpose | ir.Pad | ir.Concat) or ir.is_call(value, "neg"):
            pending += value.operands
        else:
            yield value


def _is_product(value: ir.Value) -> bool:
    return (isinstance(value, ir.Contract) and not value.batch_rank) or bool(_outer_factors(value))


def _outer_factors(value: ir.Value) -> list[ir.Value] | None:
    """The column and the row of a product of depth 1, which the simplifier has made elementwise."""
    if not ir.is_call(value, "mul") or value.rank != 2 or 1 in value.shape:
        return None
    factors = sorted(map(unstretched, value.operands), key=lambda x: x.shape[1])
    return factors if [x.shape for x in factors] == [(value.shape[0], 1), (1, value.shape[1])] else None
