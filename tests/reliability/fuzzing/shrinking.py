"""Makes a failing program smaller."""

import re
from dataclasses import replace

from tests.reliability.fuzzing.programs import NAME


def shrink(program, fails):
    """A program for which `fails` still holds, and no longer does after any one simplification."""
    while smaller := next(filter(fails, _simplifications(program)), None):
        program = smaller
    return program


def _simplifications(program):
    fetches, lines = program.fetches, {line.name: line for line in program.lines}
    choices = [(x,) for x in fetches] + [tuple(y for y in fetches if y != x) for x in fetches]
    for fewer in dict.fromkeys(choices if len(fetches) > 1 else ()):
        yield replace(program, fetches=fewer).pruned()
    for line in reversed(program.lines):
        operands = [lines[name] for name in dict.fromkeys(NAME.findall(line.text)) if name in lines]
        if line.shape is None or not operands:
            continue
        for operand in operands:
            if operand.shape is not None and (line.name in fetches or operand[2:] == line[2:]):
                yield _bypassed(program, line, operand)
        fed = line._replace(text=f"feed({line.dtype!r}, {line.shape}, {line.name[1:]})")
        yield replace(program, lines=tuple(fed if x is line else x for x in program.lines)).pruned()


def _bypassed(program, line, operand):
    def renamed(text):
        return re.sub(rf"\b{line.name}\b", operand.name, text)

    lines = tuple(x._replace(text=renamed(x.text)) for x in program.lines if x is not line)
    return replace(program, lines=lines, fetches=tuple(dict.fromkeys(map(renamed, program.fetches)))).pruned()
