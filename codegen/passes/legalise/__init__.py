"""Rewrites what no back end has in terms of what every one has."""

import numpy as np

from codegen import ir
from codegen.passes.legalise.blocks import legalise_around_blocks
from codegen.passes.legalise.halves import remove_halves
from codegen.passes.legalise.integers import remove_integer_products
from codegen.passes.legalise.pairs import remove_complex


def legalise(program: ir.Program) -> ir.Program:
    """An equal program with no float16, no complex numbers and no integer `Contract`.

    Feeds, state and results keep their order and their bytes: a float16 becomes a uint16, and a complex value gains a
    last axis that holds its two parts.
    """
    values = ir.topological_order([*program.feeds, *program.state, *program.roots])
    if any(map(ir.blocks_of, values)):
        return legalise_around_blocks(program, legalise)
    dtypes = {value.dtype for value in values}
    if np.dtype(np.float16) in dtypes:
        program = remove_halves(program)
    if any(dtype.kind == "c" for dtype in dtypes):
        program = remove_complex(program)
    if any(isinstance(value, ir.Contract) and value.dtype.kind in "iu" for value in values):
        program = remove_integer_products(program)
    return program
