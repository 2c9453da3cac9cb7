"""Takes a shared factor out of a sum of matrix products: `a @ b + a @ c` becomes `a @ (b + c)`.

A weight's gradient has such terms wherever two sweeps through a network were merged. The sum is treated as one long
product, so its rounding changes. This is not a rule, since it pays only if nothing else uses the products.
"""

from collections import Counter
from functools import reduce
from itertools import chain
from operator import add

from codegen import ir


def factored_sums(values: list[ir.Value], users: Counter[ir.Value]) -> dict[ir.Value, ir.Value]:
    """A replacement for each sum that can do with fewer products."""
    factored = {}
    for total, additions in _sums(values, users).items():
        if not any(isinstance(x, ir.Contract) for addition in additions for x in addition.operands):
            continue
        inner = set(additions)
        terms = [x for addition in additions for x in addition.operands if x not in inner]
        uses = Counter(x for addition in additions for x in set(addition.operands))
        products = [x for x in terms if isinstance(x, ir.Contract) and uses[x] == users[x]]
        if len(private := set(products)) < 2:
            continue
        with ir.originating_from(total.origin):
            fewer = _merge(_merge(products, shared=0), shared=1)
            if len(fewer) < len(private) or len(fewer) == len(private) < len(products):
                factored[total] = reduce(add, [*fewer, *(x for x in terms if x not in private)])
    return factored


def _sums(values: list[ir.Value], users: Counter[ir.Value]) -> dict[ir.Value, list[ir.Value]]:
    """The additions of each largest sum whose partial sums nothing else uses."""
    sums: dict[ir.Value, list[ir.Value]] = {}
    for value in values:
        if ir.is_call(value, "add"):
            left, right = value.operands
            parts = [sums.pop(x) for x in value.operands if x in sums and users[x] == 1 and left is not right]
            longest, *others = sorted(parts, key=len, reverse=True) or [[]]
            longest += [*chain.from_iterable(others), value]
            sums[value] = longest
    return sums


def _merge(terms: list[ir.Contract], shared: int) -> list[ir.Contract]:
    """One product for each distinct operand on the side `shared`."""
    groups: dict[tuple[ir.Value, int, int], list[ir.Contract]] = {}
    for term in terms:
        factor = term if _has_windows(term.operands[1 - shared]) else term.operands[shared]
        groups.setdefault((factor, term.batch_rank, term.depth_rank), []).append(term)
    merged = []
    for first, *others in groups.values():
        operands = list(first.operands)
        operands[1 - shared] = reduce(add, (term.operands[1 - shared] for term in others), operands[1 - shared])
        merged.append(first.with_operands(operands))
    return merged


def _has_windows(value: ir.Value) -> bool:
    """A sum of windows would be stored, at many times the size of their images."""
    while isinstance(value, ir.View) and not isinstance(value, ir.Windows):
        value = value.operand
    return isinstance(value, ir.Windows)
