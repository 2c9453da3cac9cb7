"""What simplifying the block of a branch and that of a loop have in common."""

from collections.abc import Sequence

from codegen import ir
from codegen.passes.simplify import simplify
from codegen.passes.simplify.engine import Rewriter, rewrite
from codegen.passes.simplify.matching import uniform_number

_LONGEST_CHAIN = 8


class Arguments(dict[ir.Value, ir.Value]):
    """The value outside a block that each input stands for."""

    def __init__(self) -> None:
        super().__init__()
        self._inputs: dict[ir.Value, ir.Value] = {}

    def inside(self, value: ir.Value) -> ir.Value:
        """What stands for a value in the block. Constants and broadcasts go in as they are, where rules see them."""
        if isinstance(value, ir.Constant | ir.Iota):
            return value
        if isinstance(value, ir.Broadcast):
            return value.with_operands([self.inside(value.operand)])
        if value not in self._inputs:
            self._inputs[value] = stand_in(value)
            self[self._inputs[value]] = value
        return self._inputs[value]


def stand_in(value: ir.Value) -> ir.Input:
    return ir.Input((), value.dtype, value.shape, origin=value.origin)


def unreshaped(value: ir.Value) -> ir.Value:
    while isinstance(value, ir.Reshape):
        value = value.operand
    return value


def simplify_results(results: Sequence[ir.Value]) -> list[ir.Value]:
    return list(simplify(ir.Program((), tuple(map(Rewriter([scatter_into_sum]), results)))).results)


@rewrite("add")
def scatter_into_sum(total: ir.Elementwise) -> ir.Value | None:
    """`x + scatter(zeros)` is `scatter(x)`, which costs only its rows. Updates of one row join `x` one by one."""
    for base, term in total.operands, total.operands[::-1]:
        scatters, term = list[ir.Scatter](), unreshaped(term)
        while isinstance(term, ir.Scatter) and term.combiner == "add" and len(scatters) < _LONGEST_CHAIN:
            scatters.append(term)
            term = unreshaped(term.operand)
        if scatters and uniform_number(term) == 0:
            for scatter in reversed(scatters):
                base = scatter.with_operands([ir.reshape(base, scatter.shape), *scatter.operands[1:]])
            return ir.reshape(base, total.shape)
    return None
