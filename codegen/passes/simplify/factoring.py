"""Takes a shared factor out of a sum of matrix products: `a @ b + a @ c` becomes `a @ (b + c)`.

A weight's gradient has such terms wherever two sweeps through a network were merged. The sum is treated as one long
product, so its rounding changes. This is not a rule, since it pays only if nothing else uses the products.
"""

from collections import Counter
from itertools import chain
from typing import Any, NamedTuple

from codegen import ir


class _Term(NamedTuple):
    value: Any
    is_negated: bool


def factored_sums(values: list[ir.Value], users: Counter[ir.Value]) -> dict[ir.Value, ir.Value]:
    """A replacement for each sum that can do with fewer products."""
    factored = {}
    for total, additions in _sums(values, users).items():
        if not any(isinstance(x, ir.Contract) for addition in additions for x in addition.operands):
            continue
        terms = _terms(additions)
        uses = Counter(x for addition in additions for x in set(addition.operands))
        private = {x for x, _ in terms if isinstance(x, ir.Contract) and uses[x] == users[x]}
        if len(private) < 2:
            continue
        products = [term for term in terms if term.value in private]
        with ir.originating_from(total.origin):
            fewer = _merge(_merge(products, shared=0), shared=1)
            if len(fewer) < len(private) or len(fewer) == len(private) < len(products):
                factored[total] = _total([*fewer, *(term for term in terms if term.value not in private)])
    return factored


def _sums(values: list[ir.Value], users: Counter[ir.Value]) -> dict[ir.Value, list[ir.Value]]:
    """The additions, subtractions and negations of each largest sum whose partial sums nothing else uses."""
    sums: dict[ir.Value, list[ir.Value]] = {}
    for value in values:
        if isinstance(value, ir.Elementwise) and value.function in ("add", "sub", "neg"):
            once = [x for x in value.operands if value.operands.count(x) == 1]
            parts = [sums.pop(x) for x in once if x in sums and users[x] == 1]
            longest, *others = sorted(parts, key=len, reverse=True) or [[]]
            longest += [*chain.from_iterable(others), value]
            sums[value] = longest
    return sums


def _terms(additions: list[ir.Value]) -> list[_Term]:
    """Of a sum, in the order of its additions, each of which comes after those that it uses."""
    is_negated = {additions[-1]: False}
    inner, terms = set(additions), []
    for addition in reversed(additions):
        last_flips = not ir.is_call(addition, "add")
        for x, flips in zip(reversed(addition.operands), (last_flips, False), strict=False):
            if x in inner:
                is_negated[x] = is_negated[addition] != flips
            else:
                terms.append(_Term(x, is_negated[addition] != flips))
    return terms[::-1]


def _total(terms: list[_Term]) -> ir.Value:
    (total, is_negated), *others = terms
    for value, is_subtracted in others:
        total = total + value if is_subtracted == is_negated else total - value
    return -total if is_negated else total


def _merge(terms: list[_Term], shared: int) -> list[_Term]:
    """One product for each distinct operand on the side `shared`."""
    groups: dict[tuple[ir.Value, int, int], list[_Term]] = {}
    for term in terms:
        product = term.value
        factor = product if _has_windows(product.operands[1 - shared]) else product.operands[shared]
        groups.setdefault((factor, product.batch_rank, product.depth_rank), []).append(term)
    merged = []
    for group in groups.values():
        first, is_negated = group[0]
        operands = list(first.operands)
        operands[1 - shared] = _total([_Term(x.operands[1 - shared], sign != is_negated) for x, sign in group])
        merged.append(_Term(first.with_operands(operands), is_negated))
    return merged


def _has_windows(value: ir.Value) -> bool:
    """A sum of windows would be stored, at many times the size of their images."""
    while isinstance(value, ir.View) and not isinstance(value, ir.Windows):
        value = value.operand
    return isinstance(value, ir.Windows)
