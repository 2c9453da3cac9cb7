"""Legalises a program that has loops or branches. Their operands and outputs are stored as feeds and results are."""

from collections.abc import Callable
from dataclasses import replace

from codegen import ir
from codegen.passes.legalise.translation import retyped
from codegen.passes.simplify.substitution import substitute


def legalise_around_blocks(program: ir.Program, legalise: Callable[[ir.Program], ir.Program]) -> ir.Program:
    """The program is cut at each loop and branch, legalised in parts, and joined again."""
    values = ir.topological_order(program.roots)
    nodes = [value for value in values if ir.blocks_of(value)]
    cut = [value for value in values if ir.blocks_of(value) or isinstance(value, ir.Output)]
    inputs = {value: ir.Input((), value.dtype, value.shape, origin=value.origin) for value in cut}
    operands = [x for node in nodes for x in node.operands]
    whole = replace(program, feeds=(*program.feeds, *inputs.values()), results=(*program.results, *operands))
    legal = legalise(whole.with_roots(ir.substitute(whole.roots, inputs)))

    def legal_block(block: ir.Block) -> ir.Block:
        body = legalise(ir.Program(block.inputs, block.results))
        return ir.Block(body.feeds, body.results)

    feeds, results = len(program.feeds), len(program.results)
    pending, stand_ins = iter(legal.results[results:]), dict(zip(cut, legal.feeds[feeds:], strict=True))
    joined: dict[ir.Value, ir.Value] = {}
    for value, stand_in in stand_ins.items():
        if isinstance(value, ir.Output):
            joined[stand_in] = retyped(replace(value, shape=stand_in.shape), [stand_ins[value.operand]], stand_in.dtype)
        else:
            blocks = {name: legal_block(x) for name, x in value.attributes().items() if isinstance(x, ir.Block)}
            own = tuple(next(pending) for _ in value.operands)
            joined[stand_in] = replace(value, operands=own, **blocks)  # type: ignore[arg-type]
    return substitute(replace(legal, feeds=legal.feeds[:feeds], results=legal.results[:results]), joined)
