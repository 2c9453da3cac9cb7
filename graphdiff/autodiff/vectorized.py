"""`vectorized_map`: ops are built for one example, as the body of a loop, and then restated for the whole batch."""

import copy
import functools
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from graphdiff.autodiff.gradients import input_gradients
from graphdiff.autodiff.paths import can_have_gradient, has_users_gradient, read_places
from graphdiff.graph import (
    GRADIENTS,
    HostOp,
    Operation,
    RegisterGradient,
    Tensor,
    apply_op,
    convert_to_tensor,
    dtypes,
    is_known,
    merge_dims,
    name_scope,
    structures,
)
from graphdiff.graph.definition import static_positions
from graphdiff.ops.batched import batched_definition
from graphdiff.ops.broadcasting import broadcast_dynamic_shape, broadcast_to
from graphdiff.ops.control.composites import require_callable
from graphdiff.ops.control.lists import read
from graphdiff.ops.control.owners import LoopBuilder, export
from graphdiff.ops.demand import needs_gradient, wanting
from graphdiff.ops.fills import arange, zeros
from graphdiff.ops.gathering import gather
from graphdiff.ops.identity import identity
from graphdiff.ops.joining import concat
from graphdiff.ops.shapes import shape_of


def vectorized_map(fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True) -> Any:
    """`fn` of each row of `elems`, stacked, and computed for all rows at once. `fn` may call `gradients`.

    `elems` is a tensor or a structure of tensors, of which one with a single row serves every example. If `fn` needs
    control flow, a write to a variable, a Python callback, strings, or a shape that differs between examples, it runs
    in a loop. That gives a warning if `warn`, and raises `ValueError` unless `fallback_to_while_loop`.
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
    return [_repeated(x, count, 1) for x in stacks]


def _repeated(x: Tensor, count: Any, first_kept_axis: int = 0) -> Tensor:
    dims = shape_of(x)[first_kept_axis:]
    return broadcast_to(x, concat([convert_to_tensor([count], dtypes.int64), dims], 0))


class Batch:
    """The examples are the rows of `model`. Build ops inside `for_one_example`, and pass their results to `finish`."""

    def __init__(self, model: Tensor) -> None:
        self._graph, self._count = model.graph, shape_of(model)[0]
        self._length = model.spec.shape and model.spec.shape[0]
        self._loop = LoopBuilder(self._graph)
        self._rows: dict[Tensor, Tensor] = {}
        self._stacks = {self._loop.trip: arange(self._count)}
        self._shared: dict[Tensor, Tensor] = {}
        """Outside the body, the copy of each tensor that is the same for all examples."""
        self._ops: dict[Operation, Operation] = {}
        self.obstacle: str | None = None
        """Why `finish` made a loop, if it did."""

    def for_one_example(self) -> Any:
        return self._graph._inside(self._loop.body)

    def row(self, stack: Tensor) -> Tensor:
        """The example's row of a tensor from outside."""
        if stack not in self._rows:
            with self.for_one_example():
                self._rows[stack] = gather(stack, self._loop.trip)
            self._stacks[self._rows[stack]] = stack
        return self._rows[stack]

    def follow(self, earlier: "Batch") -> None:
        """Let ops take the tensors of the same example in `earlier`, as a gradient of the user's may."""
        self._loop.body.forward = earlier._loop.body
        self._loop.body.recall = lambda x: self.row(earlier._stacks[x]) if x in earlier._stacks else earlier._shared[x]

    def finish(self, results: Sequence[Any]) -> list[Any]:
        """Each result for all examples, stacked. `None` stays, and an op becomes one that runs it for each."""
        with self.for_one_example():
            rows = [x if x is None or isinstance(x, Operation) else identity(x) for x in results]
        obstacles, varying = self._survey()
        needed = [x.op if isinstance(x, Tensor) else x for x in rows if x is not None]
        self.obstacle = next((obstacles[op] for op in needed if op in obstacles), None)
        if self.obstacle:
            return self._looped(rows)
        for op in self._loop.body.ops:
            if op not in obstacles and not any(y in self._stacks for y in op.outputs):
                self._restate(op, op in varying)
        return [self._stacked(x) if isinstance(x, Tensor) else x and self._ops.get(x, x) for x in rows]

    def _survey(self) -> tuple[dict[Operation, str], set[Operation]]:
        """The ops that need a loop, with the reason, and those whose outputs differ between examples."""
        obstacles: dict[Operation, str] = {}
        varying = {x.op for x in self._stacks}
        for op in self._loop.body.ops:
            if op.definition.is_random or any(op.inputs[place].op in varying for place in read_places(op)):
                varying.add(op)
            earlier = (obstacles[x] for x in (*(x.op for x in op.inputs), *op.control_inputs) if x in obstacles)
            if any(y in self._stacks for y in op.outputs):
                continue
            if reason := _obstacle(op, varying):
                obstacles[op] = f"{op} {reason}\n  created at {op.source}"
            elif inherited := next(earlier, None):
                obstacles[op] = inherited
        return obstacles, varying

    def _looped(self, rows: list[Any]) -> list[Any]:
        # Whatever the loop was asked to give runs when something waits for it.
        token = self._loop.carry(zeros([], dtypes.int32), ())
        with self.for_one_example(), self._graph.control_dependencies(x for x in rows if isinstance(x, Operation)):
            token = identity(token)
        loop = self._loop.finish([token], self._count)

        def taped(row: Tensor) -> Tensor:
            shape = None if row.spec.shape is None else (self._length, *row.spec.shape)
            return read(export(self._loop.body, row), self._stacks[self._loop.trip], shape, is_tape=True)

        return [taped(x) if isinstance(x, Tensor) else x and loop for x in rows]

    def _stacked(self, row: Tensor) -> Tensor:
        return self._stacks[row] if row in self._stacks else _repeated(self._shared[row], self._count)

    def _restate(self, op: Operation, varies: bool) -> None:
        graph, places = self._graph, read_places(op)
        stacks = [x in self._stacks and place in places for place, x in enumerate(op.inputs)]
        awaited = [self._ops.get(x, x) for x in op.control_inputs if x in self._ops or x.block is not op.block]
        with graph.control_dependencies(awaited), graph.name_scope(f"{op.name}/"):
            inputs = [self._stacks[x] if s else self._common(x) for x, s in zip(op.inputs, stacks, strict=True)]
            if not varies:
                new = graph._add_op(op.type, inputs, "shared", op.attrs)
                new.definition, new.gradient_type = op.definition, op.gradient_type
            else:
                if not any(stacks):
                    inputs, stacks = [*inputs, self._stacks[self._loop.trip]], [*stacks, True]
                seeds = {name: op.attrs[name] for name in ("seed", "seed2") if op.definition.is_random}
                new = graph._add_op("Batched", inputs, "batched", {"inner": op, "stacks": tuple(stacks), **seeds})
                new.definition, new.gradient_type = batched_definition(op), _gradient_type(op)
                new.attrs["batch"] = self
        new.source, new.device = op.source, op.device
        new.forward_op, new.derivative_order = self._ops.get(op.forward_op, op.forward_op), op.derivative_order  # type: ignore[arg-type]
        self._ops[op] = new
        for old, y in zip(op.outputs, new.outputs, strict=True):
            known = (None, *old.spec.shape) if varies and old.spec.shape is not None else old.spec.shape
            y.spec.shape = merge_dims(y.spec.shape, known)
            (self._stacks if varies else self._shared)[old] = y

    def _common(self, x: Tensor) -> Tensor:
        """What all examples have in common: the tensor, or else its shape."""
        if x not in self._stacks:
            return self._shared.get(x, x)
        model = zeros(x.spec.shape if is_known(x.spec.shape) else shape_of(self._stacks[x])[1:], x.dtype)
        model.spec.shape = merge_dims(model.spec.shape, x.spec.shape)
        return model


def _obstacle(op: Operation, varying: set[Operation]) -> str | None:
    kind, types = op.definition, [x.dtype for x in (*op.inputs, *op.outputs)]
    if op.blocks or any(dtype.depth for dtype in types):
        return "is control flow"
    if kind.updates or (kind.stateful and issubclass(kind, HostOp)):
        return "has an effect for each example"
    if dtypes.string in types and any(x.op in varying for x in op.inputs):
        return "works on strings"
    has_own_shape = issubclass(kind, HostOp) and op in varying and not all(is_known(y.spec.shape) for y in op.outputs)
    if has_own_shape or any(op.inputs[place].op in varying for place in static_positions(op)):
        return "may give each example another shape"
    return None


def _gradient_type(inner: Operation) -> str:
    if GRADIENTS.get(inner.gradient_type, LookupError) is None:
        return inner.gradient_type
    return "BatchedByUser" if has_users_gradient(inner) else "Batched"


def batch_sum(stack: Tensor) -> Tensor:
    """The sum over the examples of a result of `Batch.finish`."""
    return apply_op("BatchSum", [stack])


@RegisterGradient("Batched")
@RegisterGradient("BatchedByUser")
def _BatchedGrad(op: Operation, *grads: Tensor | None) -> list[Tensor | None]:
    """The inner op's gradient, for each example. An input that they share gets the sum."""
    stacks = op.attrs["stacks"]
    batch, example = Batch(op.inputs[stacks.index(True)]), copy.copy(op.attrs["inner"])
    batch.follow(op.attrs["batch"])
    example.inputs = tuple(batch.row(x) if is_stack else x for x, is_stack in zip(op.inputs, stacks, strict=True))
    example.outputs = list(map(batch.row, op.outputs))
    wanted = {row for row, x in zip(example.inputs, op.inputs, strict=True) if needs_gradient(x)}
    with batch.for_one_example(), wanting(set(filter(can_have_gradient, wanted))):
        rows = input_gradients(example, [None if grad is None else batch.row(grad) for grad in grads])
    return [
        x if x is None or is_stack else batch_sum(x) for x, is_stack in zip(batch.finish(rows), stacks, strict=True)
    ]
