"""Loops over the rows of tensors: `map_fn`, `scan`, `foldl` and `foldr`."""

from collections.abc import Callable
from typing import Any

from graphdiff.graph import (
    Tensor,
    as_dtype,
    convert_to_tensor,
    format_dims,
    get_default_graph,
    merge_dims,
    name_scope,
    structures,
)
from graphdiff.graph.errors import InvalidArgumentError
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.fills import arange, zeros
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.identity import identity, stop_gradient
from graphdiff.ops.arrays.joining import concat
from graphdiff.ops.arrays.reordering import reverse as reversed_along
from graphdiff.ops.arrays.shapes import expand_dims, shape_of
from graphdiff.ops.control.composites import require_callable
from graphdiff.ops.control.lists import read
from graphdiff.ops.control.loops import Loop
from graphdiff.ops.control.owners import export
from graphdiff.ops.effects.assertions import assert_equal

Step = Callable[[Any, Any], tuple[Any, Any]]
"""From a state and a row, the next state and what to stack."""


def _tensors(structure: Any) -> Any:
    return structures.map_structure(convert_to_tensor, structure)


def _rows_of(elems: Any) -> Any:
    """Through `identity`, so that a variable's gradient is dense: every row of it is read."""
    elems = structures.map_structure(identity, elems)
    if not structures.flatten(elems):
        raise ValueError("elems is empty")
    for x in structures.flatten(elems):
        if x.spec.shape == ():
            raise ValueError(f"elems must have rank 1 or more, but '{x.name}' is a scalar; a list is a structure here")
    return elems


def _sweep(step: Step, elems: Any, state: Any, backwards: bool, back_prop: bool, models: Any = None) -> tuple[Any, Any]:
    """The last state, and the stacked results in the order of the rows. With no rows, `models` give their shapes."""
    graph, (first, *others) = get_default_graph(), structures.flatten(elems)
    count, length = shape_of(first)[0], first.spec.shape and first.spec.shape[:1]
    checks = []
    for other in others:
        own = other.spec.shape and other.spec.shape[:1]
        if length in (None, (None,)) or own != length:
            message = f"'{first.name}' and '{other.name}' must have the same number of rows"
            try:
                length = merge_dims(length, own)
            except ValueError:
                raise ValueError(f"{message}, not {format_dims(length)} and {format_dims(own)}") from None
            checks.append(assert_equal(count, shape_of(other)[0], message=message))
    with graph.control_dependencies(checks), graph.name_scope("while"):
        loop = Loop(state)
        body, trip = loop.builder.body, loop.builder.trip
        with graph.builder.inside(body):
            index = count - 1 - trip if backwards else trip
            state, results = step(loop.variables(body), structures.map_structure(lambda x: gather(x, index), elems))
            results = structures.map_structure(identity, results)
        state = loop.finish(state, count, None, back_prop)

    def stacked(row: Tensor, model: Tensor | None = None) -> Tensor:
        shape = None if row.spec.shape is None else (*(length or (None,)), *row.spec.shape)
        like = None if model is None else zeros(concat([[count], shape_of(model)], 0), model.dtype)
        rows = read(export(body, row), arange(count), shape, is_tape=True, like=like, is_fallback=True)
        rows = reversed_along(rows, [0]) if backwards else rows
        return rows if back_prop else stop_gradient(rows)

    return state, structures.map_structure(stacked, results, *([] if models is None else [models]))


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each row of `elems`, stacked. `elems` is a tensor, or a structure of tensors with as many rows.

    `dtype` gives the structure and the types of the results, where they differ from those of `elems`.
    """
    require_callable(fn=fn)
    signature = renamed("fn_output_signature", fn_output_signature, "dtype", dtype)
    with name_scope(name, "map", structures.flatten(elems)):
        elems = _rows_of(elems)
        types = structures.map_structure(lambda x: x.dtype, elems) if signature is None else signature

        def step(state: Any, row: Any) -> tuple[Any, Any]:
            results = fn(row)
            structures.assert_same_structure(types, results, check_types=False)
            return state, structures.map_structure(_of_type, types, results, check_types=False)

        return _sweep(step, elems, (), False, back_prop)[1]


def _of_type(dtype: Any, value: Any) -> Tensor:
    result = convert_to_tensor(value, preferred_dtype=dtype)
    if result.dtype is not as_dtype(dtype):
        reason = f"map_fn expects {as_dtype(dtype).name} from fn, not {result.dtype.name}\nPass that as dtype."
        raise InvalidArgumentError.at(result.op, reason)
    return result


def _first_and_rest(elems: Any, backwards: bool) -> tuple[Any, Any]:
    first = structures.map_structure(lambda x: x[-1 if backwards else 0], elems)
    return first, structures.map_structure(lambda x: x[:-1] if backwards else x[1:], elems)


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Each value that `state = fn(state, row)` takes over the rows of `elems`, stacked in the order of the rows.

    With no `initializer`, the first state is the first row, or the last with `reverse`.
    """
    require_callable(fn=fn)
    with name_scope(name, "scan", structures.flatten(elems)):
        elems = _rows_of(elems)
        start, rest = _first_and_rest(elems, reverse) if initializer is None else (_tensors(initializer), elems)

        def step(state: Any, row: Any) -> tuple[Any, Any]:
            new = structures.map_structure(_like, state, fn(state, row), check_types=False)
            return new, new

        def joined(first: Tensor, others: Tensor) -> Tensor:
            whole = concat([expand_dims(first, 0), others][:: -1 if reverse else 1], 0)
            return whole if back_prop else stop_gradient(whole)

        states = _sweep(step, rest, start, reverse, back_prop, start)[1]
        return structures.map_structure(joined, start, states) if initializer is None else states


def _like(old: Tensor, new: Any) -> Tensor:
    return convert_to_tensor(new, preferred_dtype=old.dtype)


def _fold(fn: Any, elems: Any, initializer: Any, back_prop: bool, name: str, backwards: bool) -> Any:
    require_callable(fn=fn)
    with name_scope(name, None, structures.flatten(elems)):
        elems = _rows_of(elems)
        start, rest = _first_and_rest(elems, backwards) if initializer is None else (initializer, elems)
        return _sweep(lambda state, row: (fn(state, row), ()), rest, start, backwards, back_prop)[0]


def foldl(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `state = fn(state, row)` over the rows of `elems`. By default it starts as the first row."""
    return _fold(fn, elems, initializer, back_prop, name or "foldl", False)


def foldr(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The same as `foldl`, from the last row to the first."""
    return _fold(fn, elems, initializer, back_prop, name or "foldr", True)
