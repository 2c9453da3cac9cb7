"""What the steps that depend on how often a value is used have in common."""

from collections import Counter
from collections.abc import Mapping

from codegen import ir


def count_users(values: list[ir.Value], roots: list[ir.Value]) -> Counter[ir.Value]:
    return Counter([*roots, *(operand for value in values for operand in set(value.operands))])


def substitute(program: ir.Program, replacements: Mapping[ir.Value, ir.Value]) -> ir.Program:
    """Replacements are built on the program's own values, and those are replaced in them too."""
    new: dict[ir.Value, ir.Value] = {}
    stack = program.roots
    while stack:
        value = stack.pop()
        if value in new:
            continue
        source = replacements.get(value, value)
        if missing := [x for x in source.operands if x not in new]:
            stack += value, *missing
        else:
            operands = tuple(new[x] for x in source.operands)
            new[value] = source if operands == source.operands else source.with_operands(operands)
    return program.map_roots(new.__getitem__)
