"""Programs as text, one value to a line."""

import numpy as np

from codegen.ir import values as v
from codegen.ir.program import Program

MOST_SHOWN_ELEMENTS = 8


def format_program(program: Program) -> str:
    """Inputs, then values in the order that they are needed, then checks, results and writes."""
    names: dict[v.Value, str] = {x: f"%feed{i}" for i, x in enumerate(program.feeds)}
    names |= {x: f"%state{i}" for i, x in enumerate(program.state)}
    inputs, lines = len(names), []
    for value in v.topological_order([*names, *program.roots]):
        name = names.setdefault(value, f"%{len(names) - inputs}")
        line = f"{name}: {value.dtype}{list(value.shape)} = {_definition(value, names)}"
        lines.append(line if value.origin is None else f"{line}  # {' '.join(str(value.origin).split())}")
    lines += [f"check {names[check.holds]}, {check.message!r}" for check in program.checks]
    lines += [f"result {names[value]}" for value in program.results]
    lines += [f"write {names[variable]} = {names[value]}" for variable, value in program.writes.items()]
    return "".join(f"{line}\n" for line in lines)


def _definition(value: v.Value, names: dict[v.Value, str]) -> str:
    if isinstance(value, v.Constant):
        return f"constant({_elements(value.array)})"
    attributes = value.attributes()
    function = attributes.pop("function", type(value).__name__.lower())
    settings = (f"{name}={list(x) if isinstance(x, tuple) else x}" for name, x in attributes.items())
    return f"{function}({', '.join([*(names[x] for x in value.operands), *settings])})"


def _elements(array: np.ndarray) -> str:
    shown = [str(element) for element in array.flat[:MOST_SHOWN_ELEMENTS]]
    return ", ".join(shown + ["..."] * (array.size > MOST_SHOWN_ELEMENTS))
