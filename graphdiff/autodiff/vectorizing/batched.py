"""Any op, for every example of a batch at once. Its primitives are batched, so no op needs a rule of its own."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from codegen import ir
from codegen.ir.stacking import moved, stacked
from graphdiff.graph import OPS, HostOp, Op, Operation, RegisterGradient, Tensor, TensorSpec, register_op
from graphdiff.graph.definition import as_outputs, static_positions
from graphdiff.graph.lowering import compute_op, lower_op
from graphdiff.ops.arrays.broadcasting import broadcast_like


@register_op("Batched")
class Batched(Op):
    """The op `inner`, for each example. The inputs that are `stacks`, and all outputs, have a row for each."""

    widens_float16 = False

    def infer(self, *inputs: TensorSpec) -> list[TensorSpec]:
        stacks = [x for x, is_stack in zip(inputs, self.stacks, strict=True) if is_stack]
        count = next((x.shape[0] for x in stacks if x.shape and x.shape[0] is not None), None)
        rows = [
            TensorSpec(x.dtype, x.shape and x.shape[1:]) if is_stack else x
            for x, is_stack in zip(self._own(inputs), self.stacks, strict=False)
        ]
        if issubclass(self.inner.definition, HostOp):
            results = [y.spec for y in self.inner.outputs]
        else:
            results = as_outputs(self.inner.definition(self.inner).infer(*rows))
        return [TensorSpec(y.dtype, None if y.shape is None else (count, *y.shape)) for y in results]

    def _own(self, inputs: Sequence[Any]) -> Sequence[Any]:
        """If no input is a stack, a further one tells the size of the batch."""
        return inputs[: len(self.inner.inputs)]

    def lower(self, *inputs: Any) -> list[ir.Value]:
        count = inputs[self.stacks.index(True)].shape[0]
        values: dict[ir.Value, ir.Value] = {x: x for x in inputs if isinstance(x, ir.Value)}

        def row_of(stack: ir.Value) -> ir.Value:
            row = ir.placeholder(stack.dtype, stack.shape[1:])
            values[row] = stack
            return row

        def random_bits(shape: Sequence[int]) -> ir.Value:
            return row_of(self.random_bits((count, *shape)))

        checks: list[ir.Check] = []
        rows = [row_of(x) if is_stack else x for x, is_stack in zip(self._own(inputs), self.stacks, strict=False)]
        results = lower_op(self.inner, rows, checks, random_bits)
        for check in checks:
            holds, *details = (_stack(x, values, count) for x in (check.holds, *check.details))
            first_failure = ir.reduce("min", ir.select(holds, count, ir.iota([count])))
            shown = tuple(ir.gather(x, first_failure) for x in details)
            self.checks.append(replace(check, holds=ir.reduce("min", holds), details=shown))
        return [_stack(result, values, count) for result in results]

    def compute(self, *inputs: np.ndarray) -> list[np.ndarray]:
        results = [np.empty(y.shape, y.dtype.numpy) for y in self.inferred]
        for place in range(len(inputs[self.stacks.index(True)])):
            rows = [x[place, ...] if is_stack else x for x, is_stack in zip(inputs, self.stacks, strict=True)]
            for result, row in zip(results, compute_op(self.inner, self._own(rows)), strict=True):
                result[place] = row
        return results


def _stack(root: ir.Value, values: dict[ir.Value, ir.Value], count: int) -> ir.Value:
    """`root` for every example. `values` maps each value to its stack, or to itself if all examples share it."""
    pending = [root]
    while pending:
        value = pending.pop()
        if missing := [x for x in value.operands if x not in values and value not in values]:
            pending += value, *missing
        elif value not in values:
            operands = tuple(values[x] for x in value.operands)
            values[value] = value if operands == value.operands else stacked(value, operands, count)
    return ir.broadcast_to(values[root], (count, *root.shape))


def batched_definition(inner: Operation) -> type[Op]:
    """`Batched`, with all that a session and `gradients` need to know of `inner`."""
    kind = inner.definition
    return _definition(
        issubclass(kind, HostOp),
        static_inputs=tuple(static_positions(inner)),
        shape_inputs=kind.shape_inputs,
        is_random=kind.is_random,
        stateful=kind.stateful,
    )


@cache
def _definition(is_host: bool, **members: Any) -> type[Op]:
    return type("Batched", (OPS["Batched"], *[HostOp] * is_host), members)


@register_op("BatchSum")
class BatchSum(Op):
    """The sum over the first axis. A product for each example becomes one deeper product."""

    def infer(self, x: TensorSpec) -> TensorSpec:
        return TensorSpec(x.dtype, x.shape and x.shape[1:])

    def lower(self, x: ir.Value) -> ir.Value:
        return _summed(x)


def _summed(x: ir.Value) -> ir.Value:
    match x:
        case ir.Reshape(operands=(source,)) if source.shape[:1] == x.shape[:1]:
            return ir.reshape(_summed(source), x.shape[1:])
        case ir.Transpose(operands=(source,), perm=(0, *perm)):
            return ir.transpose(_summed(source), [axis - 1 for axis in perm])
        case ir.Contract(operands=(left, right), batch_rank=batch, depth_rank=depth) if batch:
            return ir.contract(moved(left, 0, left.rank - 1 - depth), moved(right, 0, batch - 1), batch - 1, depth + 1)
    return ir.reduce("add", x, [0])


@RegisterGradient("BatchSum")
def _BatchSumGrad(op: Operation, grad: Tensor) -> Tensor:
    return broadcast_like(grad, op.inputs[0])
