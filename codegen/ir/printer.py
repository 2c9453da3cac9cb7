"""Programs as text, one value to a line."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from codegen.ir import values as v
from codegen.ir.control import Block
from codegen.ir.program import Program

MOST_SHOWN_ELEMENTS = 8


def format_program(program: Program) -> str:
    """Inputs, then values in the order that they are needed, then checks, results and writes."""
    names: dict[v.Value, str] = {x: f"%feed{i}" for i, x in enumerate(program.feeds)}
    names |= {x: f"%state{i}" for i, x in enumerate(program.state)}
    lines = _value_lines(program.roots, names, map("%{}".format, itertools.count()))
    lines += [f"check {names[check.holds]}, {check.message!r}" for check in program.checks]
    lines += [f"result {names[value]}" for value in program.results]
    lines += [f"write {names[variable]} = {names[value]}" for variable, value in program.writes.items()]
    return "".join(f"{line}\n" for line in lines)


def _value_lines(roots: Sequence[v.Value], names: dict[v.Value, str], fresh: Iterator[str]) -> list[str]:
    """Adds to `names`, which start as those of the inputs. A value's blocks follow it, indented."""
    lines = []
    for value in v.topological_order([*names, *roots]):
        if value not in names:
            names[value] = next(fresh)
        line = f"{names[value]}: {value.dtype}{list(value.shape)} = {_definition(value, names)}"
        lines.append(line if value.origin is None else f"{line}  # {' '.join(str(value.origin).split())}")
        for label, block in value.attributes().items():
            if isinstance(block, Block):
                inner: dict[v.Value, str] = {x: next(fresh) for x in block.inputs}
                body = [*_value_lines(block.results, inner, fresh), *(f"result {inner[x]}" for x in block.results)]
                lines += [f"  {label}:", *(f"    {text}" for text in body)]
    return lines


def _definition(value: v.Value, names: dict[v.Value, str]) -> str:
    if isinstance(value, v.Constant):
        return f"constant({_elements(value.array)})"
    attributes = {name: x for name, x in value.attributes().items() if not isinstance(x, Block)}
    function = attributes.pop("function", type(value).__name__.lower())
    settings = (f"{name}={list(x) if isinstance(x, tuple) else x}" for name, x in attributes.items())
    return f"{function}({', '.join([*(names[x] for x in value.operands), *settings])})"


def _elements(array: np.ndarray) -> str:
    shown = [str(element) for element in array.flat[:MOST_SHOWN_ELEMENTS]]
    return ", ".join(shown + ["..."] * (array.size > MOST_SHOWN_ELEMENTS))
