"""Branches and loops. Like every primitive they are pure: variables, random streams and failures pass as values."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from codegen.ir.build import BOOL, INDEX, TypeMismatch, current_origin
from codegen.ir.values import Constant, Input, Shape, Value


@dataclass(frozen=True, eq=False)
class Block:
    """A closed function: `results` depend on no input but `inputs`."""

    inputs: tuple[Input, ...]
    results: tuple[Value, ...]


@dataclass(eq=False, slots=True, repr=False)
class If(Value):
    """`(predicate, *arguments)`: runs one block on the arguments. Its own value is the predicate."""

    then: Block
    otherwise: Block


@dataclass(eq=False, slots=True, repr=False)
class While(Value):
    """`(limit, go, *initial, *invariants)`: runs `body` while `go` holds, at most `limit` times, and counts the trips.

    The body maps `(trip, *carried, *invariants)` to `(go, *carried, *rows)`, and `trip` counts from 0. The outputs are
    the last `carried` values, and then a tape for each row: `capacity` rows, of which row `t` comes from trip `t`. Rows
    that do not fit are dropped, and those that no trip reaches may hold anything.
    """

    body: Block
    carried: int
    capacity: int

    @property
    def count(self) -> int | None:
        """The number of trips, if it does not depend on data."""
        limit, go = self.operands[:2]
        if isinstance(limit, Constant) and all(isinstance(x, Constant) and x.array for x in (go, self.body.results[0])):
            return max(int(limit.array), 0)
        return None


@dataclass(eq=False, slots=True, repr=False)
class Output(Value):
    """One of the outputs of an `If` or a `While`."""

    index: int


def _types(values: Iterable[Value]) -> list[tuple[object, Shape]]:
    return [(x.dtype, x.shape) for x in values]


def _require_types(what: str, values: Sequence[Value], expected: list[tuple[object, Shape]]) -> None:
    if _types(values) != expected:
        wanted = ", ".join(f"{dtype}{list(shape)}" for dtype, shape in expected)
        raise TypeMismatch(f"{what} must be ({wanted}), not {list(values)}")


def branch(predicate: Value, arguments: Sequence[Value], then: Block, otherwise: Block) -> If:
    _require_types("a branch's predicate", [predicate], [(BOOL, ())])
    for block in then, otherwise:
        _require_types("a branch's inputs", block.inputs, _types(arguments))
    _require_types("the second branch's results", otherwise.results, _types(then.results))
    return If((predicate, *arguments), BOOL, (), then, otherwise, origin=current_origin.get())


def loop(
    limit: Value, go: Value, initial: Sequence[Value], invariants: Sequence[Value], body: Block, capacity: int = 0
) -> While:
    _require_types("a loop's limit and condition", [limit, go], [(INDEX, ()), (BOOL, ())])
    _require_types("a body's inputs", body.inputs, _types([limit, *initial, *invariants]))
    _require_types("a body's first results", body.results[: 1 + len(initial)], _types([go, *initial]))
    operands = (limit, go, *initial, *invariants)
    return While(operands, INDEX, (), body, len(initial), capacity, origin=current_origin.get())


def blocks_of(value: Value) -> tuple[Block, ...]:
    if isinstance(value, If):
        return value.then, value.otherwise
    return (value.body,) if isinstance(value, While) else ()


def output(node: Value, index: int) -> Output:
    rows: Shape
    if isinstance(node, If):
        result, rows = node.then.results[index], ()
    elif isinstance(node, While):
        result, rows = node.body.results[1 + index], (node.capacity,) * (index >= node.carried)
    else:
        raise TypeMismatch(f"{node} has no outputs")
    return Output((node,), result.dtype, (*rows, *result.shape), index, origin=node.origin)


def outputs(node: If | While) -> list[Value]:
    count = len(node.then.results) if isinstance(node, If) else len(node.body.results) - 1
    return [output(node, index) for index in range(count)]


def substitute(roots: Sequence[Value], replacements: Mapping[Value, Value]) -> list[Value]:
    """`roots`, with some of the values that they need replaced by others of the same types."""
    new = dict(replacements)
    pending = list(roots)
    while pending:
        value = pending.pop()
        if value in new:
            continue
        if missing := [x for x in value.operands if x not in new]:
            pending += value, *missing
        else:
            operands = tuple(new[x] for x in value.operands)
            new[value] = value if operands == value.operands else value.with_operands(operands)
    return [new[root] for root in roots]
