"""Simplifies a program together with its branches and loops. Each block is visited a fixed number of times."""

from collections.abc import Sequence
from functools import partial

from codegen import ir
from codegen.kernels import Tuning
from codegen.passes.control.batching import batch_across_trips
from codegen.passes.control.branches import simplify_branch
from codegen.passes.control.open_loop import OpenLoop
from codegen.passes.control.pruning import Pruner
from codegen.passes.control.settling import settle, shrink_tapes
from codegen.passes.simplify import RULES, simplify
from codegen.passes.simplify.engine import Rewriter


def simplify_with_control(program: ir.Program, tuning: Tuning) -> ir.Program:
    """As `simplify`. Afterwards no loop or branch has an empty operand or output."""
    if not _has_control(program.roots):
        return simplify(program)
    roots = _simplify_nested(tuning, Pruner()(program.roots))
    # A gradient's loop may turn out not to read a tape, which an earlier loop then need not write.
    return simplify(program.with_roots(Pruner()(roots)))


def _has_control(roots: Sequence[ir.Value]) -> bool:
    return any(isinstance(value, ir.If | ir.While) for value in ir.topological_order(roots))


def _simplify_nested(tuning: Tuning, roots: Sequence[ir.Value]) -> list[ir.Value]:
    """`roots`, with each loop and branch simplified in the light of what is known about its operands."""
    rewriter = Rewriter(RULES)
    new: dict[ir.Value, ir.Value] = {}
    outputs: dict[ir.Value, list[ir.Value]] = {}
    for value in ir.topological_order(roots):
        operands = tuple(new[x] for x in value.operands)
        if isinstance(value, ir.If | ir.While):
            node = value.with_operands([rewriter(x) for x in operands])
            with ir.originating_from(value.origin):
                if isinstance(node, ir.If):
                    new[value], *outputs[value] = simplify_branch(node, partial(_simplify_nested, tuning))
                else:
                    new[value], *outputs[value] = _simplify_loop(node, tuning)
        elif isinstance(value, ir.Output):
            new[value] = outputs[value.operand][value.index]
        else:
            new[value] = value if operands == value.operands else value.with_operands(operands)
    # Operands have been through the rewriter, so the roots must be too, or a loop would exist in two forms.
    return [rewriter(new[root]) for root in roots]


def _simplify_loop(node: ir.While, tuning: Tuning) -> list[ir.Value]:
    """Its count of trips, and its outputs."""
    loop = OpenLoop(node)
    settle(loop)
    if _has_control(loop.roots):
        loop.roots = _simplify_nested(tuning, loop.roots)
        settle(loop)
    shrink_tapes(loop)
    if (loop.count or 0) > 1:
        batch_across_trips(loop, tuning)
    return loop.close()
