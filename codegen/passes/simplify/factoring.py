"""Takes a shared factor out of a sum of matrix products: `a @ b + a @ c` becomes `a @ (b + c)`.

A weight's gradient has such terms wherever two sweeps through a network were merged. The sum is treated as one long
product, so its rounding changes. This is not a rule, since it pays only if nothing else uses the products.
"""

from collections import Counter
from functools import reduce
from operator import add

from codegen import ir
from codegen.passes.simplify.matching import is_call


def factor_products(program: ir.Program) -> ir.Program:
    """The program itself, if it has nothing to factor."""
    values = ir.topological_order(program.roots)
    factored = {}
    for total, terms in _sums_of_products(values, program.roots).items():
        with ir.originating_from(total.origin):
            fewer = _merge(_merge(terms, shared=0), shared=1)
            if len(fewer) < len(terms):
                factored[total] = reduce(add, fewer)
    if not factored:
        return program
    new: dict[ir.Value, ir.Value] = {}
    for value in values:
        _rebuild(factored.get(value, value), new)
        new[value] = new[factored.get(value, value)]
    return program.map_roots(new.__getitem__)


def _rebuild(root: ir.Value, new: dict[ir.Value, ir.Value]) -> None:
    stack = [root]
    while stack:
        value = stack.pop()
        if missing := [x for x in value.operands if x not in new]:
            stack += value, *missing
        else:
            operands = tuple(new[x] for x in value.operands)
            new[value] = value if operands == value.operands else value.with_operands(operands)


def _sums_of_products(values: list[ir.Value], roots: list[ir.Value]) -> dict[ir.Value, list[ir.Contract]]:
    """The largest sums whose terms are all products that nothing else uses."""
    uses = Counter([*roots, *(operand for value in values for operand in value.operands)])
    sums: dict[ir.Value, list[ir.Contract]] = {}
    for value in values:
        if isinstance(value, ir.Contract):
            sums[value] = [value]
        elif is_call(value, "add") and all(x in sums and uses[x] == 1 for x in value.operands):
            longer, shorter = sorted(map(sums.pop, value.operands), key=len, reverse=True)
            longer += shorter
            sums[value] = longer
    return {total: terms for total, terms in sums.items() if len(terms) > 1}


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
