"""The walk that the legalising passes share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from codegen import ir

Form = TypeVar("Form")
"""What stands for a value inside the new program."""


def translate(
    program: ir.Program,
    enter: Callable[[ir.Input], tuple[ir.Input, Form]],
    convert: Callable[[ir.Value, list[Form]], Form],
    leave: Callable[[ir.Value, Form], ir.Value],
) -> ir.Program:
    """`enter` gives an input's stand-in and form, `convert` a value's form, and `leave` a root's stored value."""
    inputs: dict[ir.Input, ir.Input] = {}
    forms: dict[ir.Value, Form] = {}
    for value in ir.topological_order([*program.feeds, *program.state, *program.roots]):
        with ir.originating_from(value.origin):
            if isinstance(value, ir.Input):
                inputs[value], forms[value] = enter(value)
            else:
                forms[value] = convert(value, [forms[x] for x in value.operands])

    def stored(root: ir.Value) -> ir.Value:
        with ir.originating_from(root.origin):
            return inputs[root] if isinstance(root, ir.Input) else leave(root, forms[root])

    program = program.map_roots(stored)
    return replace(
        program,
        feeds=tuple(inputs[x] for x in program.feeds),
        state=tuple(inputs[x] for x in program.state),
        writes={inputs[variable]: value for variable, value in program.writes.items()},
    )


def retyped(value: ir.Value, operands: Sequence[ir.Value], dtype: np.dtype) -> ir.Value:
    """The same primitive on other operands, with another dtype."""
    return replace(value, operands=tuple(operands), dtype=dtype)
