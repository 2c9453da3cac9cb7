"""What the steps that depend on how often a value is used have in common."""

from collections import Counter
from collections.abc import Callable, Mapping

from codegen import ir


def count_users(values: list[ir.Value], roots: list[ir.Value]) -> Counter[ir.Value]:
    return Counter([*roots, *(operand for value in values for operand in set(value.operands))])


def substitute(
    program: ir.Program, replacements: Mapping[ir.Value, ir.Value], finish: Callable[[ir.Value], ir.Value] = lambda x: x
) -> ir.Program:
    """Replacements are built on the program's own values, and those are replaced in them too.

    Every value goes through `finish` before its users are built.
    """
    new: dict[ir.Value, ir.Value] = {}
    stack = program.roots[::-1]
    while stack:
        value = stack.pop()
        if value in new:
            continue
        source = replacements.get(value, value)
        if missing := [x for x in source.operands if x not in new]:
            stack += value, *reversed(missing)
        else:
            operands = tuple(map(new.__getitem__, source.operands))
            new[value] = finish(source if operands == source.operands else source.with_operands(operands))
    return program.map_roots(new.__getitem__)
