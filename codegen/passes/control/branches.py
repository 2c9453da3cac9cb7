"""Simplifies an `If`. Nothing is moved out of an arm, unless both arms together are cheaper than a branch."""

from collections.abc import Callable, Sequence

from codegen import ir
from codegen.passes.control.blocks import Arguments, simplify_results

MOST_SPECULATED_VALUES = 24
MOST_SPECULATED_ELEMENTS = 256


def simplify_branch(node: ir.If, simplify_nested: Callable[[Sequence[ir.Value]], list[ir.Value]]) -> list[ir.Value]:
    """Its own value, and its outputs."""
    predicate, arguments = node.operand, Arguments()
    entering = [arguments.inside(x) for x in node.operands[1:]]

    def arm(block: ir.Block) -> list[ir.Value]:
        results = ir.substitute(block.results, dict(zip(block.inputs, entering, strict=True)))
        return simplify_results(simplify_nested(results))

    if isinstance(predicate, ir.Constant):
        return [predicate, *ir.substitute(arm(node.then if predicate.array else node.otherwise), arguments)]
    first, second = arm(node.then), arm(node.otherwise)
    if _is_trifling([*first, *second]):
        first, second = ir.substitute(first, arguments), ir.substitute(second, arguments)
        return [predicate, *(ir.select(predicate, x, y) for x, y in zip(first, second, strict=True))]

    pairs = list(zip(first, second, strict=True))
    differing = list(dict.fromkeys((x, y) for x, y in pairs if not _are_one_leaf(x, y)))
    results = [tuple(pair[side] for pair in differing) for side in (0, 1)]
    inputs = tuple(x for x in ir.topological_order([*results[0], *results[1]]) if isinstance(x, ir.Input))
    branch = ir.branch(predicate, [arguments[x] for x in inputs], *(ir.Block(inputs, side) for side in results))
    chosen = dict(zip(differing, ir.outputs(branch), strict=True))
    return [predicate, *(chosen[x, y] if (x, y) in chosen else arguments.get(x, x) for x, y in pairs)]


def _are_one_leaf(x: ir.Value, y: ir.Value) -> bool:
    if isinstance(x, ir.Constant) and isinstance(y, ir.Constant):
        return x.array.tobytes() == y.array.tobytes()
    return x is y and not x.operands


def _is_trifling(results: Sequence[ir.Value]) -> bool:
    work = [value for value in ir.topological_order(results) if value.operands]
    return (
        len(work) <= MOST_SPECULATED_VALUES
        and all(isinstance(value, ir.Elementwise | ir.View) for value in work)
        and sum(value.size for value in (*work, *results)) <= MOST_SPECULATED_ELEMENTS
    )
