"""`vectorized_map`, and the gradient of what it builds."""

import copy
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from graphdiff.autodiff.sweep import input_gradients
from graphdiff.autodiff.vectorizing.restating import Restatement, repeated
from graphdiff.autodiff.vectorizing.survey import Survey
from graphdiff.graph import (
    Operation,
    RegisterGradient,
    Tensor,
    apply_op,
    convert_to_tensor,
    dtypes,
    name_scope,
    structures,
)
from graphdiff.ops.arrays.broadcasting import broadcast_dynamic_shape
from graphdiff.ops.arrays.fills import arange, zeros
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.identity import identity
from graphdiff.ops.arrays.shapes import shape_of
from graphdiff.ops.control.composites import require_callable
from graphdiff.ops.control.lists import read
from graphdiff.ops.control.owners import LoopBuilder, export
from graphdiff.ops.demand import needs_gradient, wanting


def vectorized_map(fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True) -> Any:
    """`fn` of each row of `elems`, stacked, and computed for all rows at once. `fn` may call `gradients`.

    `elems` is a tensor or a structure of tensors, of which one with a single row serves every example. If `fn` writes
    to a variable, calls Python, uses strings, or has a shape or path that differs between examples, it runs in a loop.
    That gives a warning if `warn`, and raises `ValueError` unless `fallback_to_while_loop`.
    """
    require_callable(fn=fn)
    with name_scope(None, "vectorized_map", structures.flatten(elems)):
        stacks = _with_equal_rows([convert_to_tensor(x) for x in structures.flatten(elems)])
        batch = Batch(stacks[0])
        with batch.for_one_example():
            results = fn(structures.pack_sequence_as(elems, list(map(batch.row, stacks))))
        leaves = batch.finish(structures.flatten(results))
    if obstacle := batch.obstacle:
        message = f"vectorized_map has to loop, because {obstacle}"
        if not fallback_to_while_loop:
            raise ValueError(message)
        if warn:
            warnings.warn(message, stacklevel=2)
    return structures.pack_sequence_as(results, leaves)


def _with_equal_rows(stacks: list[Tensor]) -> list[Tensor]:
    if not stacks:
        raise ValueError("elems is empty")
    for x in stacks:
        if x.spec.shape == ():
            raise ValueError(f"elems must have rank 1 or more, but '{x.name}' is a scalar; a list is a structure here")
    counts = {x.spec.shape and x.spec.shape[0] for x in stacks}
    if len(known := counts - {None, 1}) > 1:
        raise ValueError(f"elems must have one number of rows, not {' and '.join(map(str, sorted(known)))}")
    if len(stacks) == 1 or (len(counts) == 1 and None not in counts):
        return stacks
    count = known.pop() if known else functools.reduce(broadcast_dynamic_shape, (shape_of(x)[:1] for x in stacks))[0]
    return [repeated(x, count, 1) for x in stacks]


class Batch:
    """The examples are the rows of `model`. Build ops inside `for_one_example`, and pass their results to `finish`."""

    def __init__(self, model: Tensor) -> None:
        self._graph, self._count = model.graph, shape_of(model)[0]
        self._loop = LoopBuilder(self._graph)
        self._numbers = arange(self._count)
        self._numbers.set_shape(model.spec.shape and model.spec.shape[:1])
        self._rows = {self._numbers: self._loop.trip}
        self.obstacle: str | None = None
        """Why `finish` made a loop, if it did."""

    def for_one_example(self) -> Any:
        return self._graph.builder.inside(self._loop.body)

    def row(self, stack: Tensor) -> Tensor:
        """The example's row of a tensor from outside."""
        if stack not in self._rows:
            with self.for_one_example():
                self._rows[stack] = gather(stack, self._loop.trip)
        return self._rows[stack]

    def follow(self, earlier: Restatement) -> None:
        """Let ops take the tensors of the same example in `earlier`, as a gradient of the user's may."""
        self._loop.body.forward = earlier.body
        self._loop.body.recall = lambda x: self.row(earlier.stacks[x]) if x in earlier.stacks else earlier.shared[x]

    def finish(self, results: Sequence[Any]) -> list[Any]:
        """Each result for all examples, stacked. `None` stays, and an op becomes one that runs it for each."""
        with self.for_one_example():
            rows = [x if x is None or isinstance(x, Operation) else identity(x) for x in results]
        stacks = {row: stack for stack, row in self._rows.items()}
        survey = Survey(self._loop.body, stacks)
        needed = [x.op if isinstance(x, Tensor) else x for x in rows if x is not None]
        self.obstacle = next((survey.obstacles[op] for op in needed if op in survey.obstacles), None)
        if self.obstacle:
            return self._looped(rows)
        whole = Restatement(self._loop.body, stacks, self._count, survey)
        return [whole.stack_of(x) if isinstance(x, Tensor) else x and whole.ops.get(x, x) for x in rows]

    def _looped(self, rows: list[Any]) -> list[Any]:
        # Whatever the loop was asked to give runs when something waits for it.
        token = self._loop.carry(zeros([], dtypes.int32), ())
        with self.for_one_example(), self._graph.control_dependencies(x for x in rows if isinstance(x, Operation)):
            token = identity(token)
        loop = self._loop.finish([token], self._count)

        def taped(row: Tensor) -> Tensor:
            shape = None if row.spec.shape is None else (*self._numbers.spec.shape, *row.spec.shape)
            return read(export(self._loop.body, row), self._numbers, shape, is_tape=True)

        return [taped(x) if isinstance(x, Tensor) else x and loop for x in rows]


def batch_sum(stack: Tensor) -> Tensor:
    """The sum over the examples of a result of `Batch.finish`."""
    return apply_op("BatchSum", [stack])


@RegisterGradient("Batched")
@RegisterGradient("BatchedByUser")
def _BatchedGrad(op: Operation, *grads: Tensor | None) -> list[Tensor | None]:
    """The inner op's gradient, for each example. An input that they share gets the sum."""
    stacks = op.attrs["stacks"]
    batch, example = Batch(op.inputs[stacks.index(True)]), copy.copy(op.attrs["inner"])
    batch.follow(op.attrs["restatement"])
    inputs = op.inputs[: len(example.inputs)]
    example.inputs = tuple(batch.row(x) if is_stack else x for x, is_stack in zip(inputs, stacks, strict=False))
    example.outputs = list(map(batch.row, op.outputs))
    wanted = {row for row, x in zip(example.inputs, inputs, strict=True) if needs_gradient(x)}
    with batch.for_one_example(), wanting(wanted):
        rows = input_gradients(example, [None if grad is None else batch.row(grad) for grad in grads])
    totals = [x if x is None or s else batch_sum(x) for x, s in zip(batch.finish(rows), stacks, strict=False)]
    return totals + [None] * (len(op.inputs) - len(inputs))
