"""`while_loop`."""

from collections.abc import Callable, Sequence
from typing import Any

from graphdiff.graph import (
    Dims,
    IndexedSlices,
    Tensor,
    TensorShape,
    constant,
    convert_to_tensor,
    dtypes,
    format_dims,
    get_default_graph,
    name_scope,
    structures,
)
from graphdiff.graph.blocks import Block
from graphdiff.ops.arrays.identity import stop_gradient
from graphdiff.ops.arrays.shapes import ensure_shape
from graphdiff.ops.control.composites import as_predicate, converted, either, kind_of, parts, rebuilt, require_callable
from graphdiff.ops.control.owners import LoopBuilder, results_of
from graphdiff.ops.control.tensor_array import TensorArray, array_for_next_trip


def while_loop(
    cond: Callable[..., Any],
    body: Callable[..., Any],
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """Replaces `loop_vars` by `body(*loop_vars)` while `cond(*loop_vars)` holds, at most `maximum_iterations` times.

    Each variable keeps its static shape, or the looser one in `shape_invariants`. A single variable is returned bare,
    unless `return_same_structure`. `parallel_iterations` and `swap_memory` change nothing: trips run in turn.
    """
    require_callable(cond=cond, body=body)
    if parallel_iterations < 1:
        raise TypeError(f"parallel_iterations must be a positive integer, not {parallel_iterations}")
    if not isinstance(loop_vars, list | tuple):
        raise TypeError(f"loop_vars must be a list or a tuple, not {loop_vars!r}")
    if not loop_vars:
        raise ValueError("loop_vars is empty")
    with name_scope(name, "while", structures.flatten(loop_vars)):
        loop = Loop(loop_vars, shape_invariants)
        limit = _limit(maximum_iterations)
        graph, builder = get_default_graph(), loop.builder
        with graph.builder.inside(builder.condition):
            go = as_predicate(cond(*loop.variables(builder.condition)), "the result of cond")
        with graph.builder.inside(builder.body):
            results = body(*loop.variables(builder.body))
        if not isinstance(results, list | tuple):
            results = [results]
        final = loop.finish(results, limit, go, back_prop)
    return final[0] if len(structures.flatten(loop_vars)) == 1 and not return_same_structure else final


def _limit(maximum_iterations: Any) -> Tensor:
    if maximum_iterations is None:
        return constant(dtypes.int64.max, dtypes.int64, name="no_limit")
    limit = convert_to_tensor(maximum_iterations, name="maximum_iterations")
    if limit.spec.shape not in ((), None):
        raise ValueError(f"maximum_iterations must be a scalar, but is {limit.spec}")
    if not limit.dtype.is_integer:
        raise TypeError(f"maximum_iterations must be an integer, but is {limit.spec}")
    return limit if limit.spec.shape == () else ensure_shape(limit, ())


class Loop:
    """A loop over any nesting of tensors, `IndexedSlices` and `TensorArray`s."""

    def __init__(self, initial: Any, invariants: Any = None) -> None:
        self._structure = initial
        self._leaves = [converted(leaf) for leaf in structures.flatten(initial)]
        if any(leaf is None for leaf in self._leaves):
            raise ValueError("a loop variable cannot be None")
        self.builder = LoopBuilder(get_default_graph())
        shapes = [None] * len(self._leaves) if invariants is None else _flat_shapes(initial, invariants)
        self._starts: list[Tensor] = []
        for leaf, invariant in zip(self._leaves, shapes, strict=True):
            tensors = parts(leaf)
            self._starts += tensors
            for tensor, dims in zip(tensors, _invariant_dims(leaf, tensors, invariant), strict=True):
                if not _is_within(tensor.spec.shape, dims):
                    raise ValueError(
                        f"the shape invariant {format_dims(dims)} does not cover '{tensor.name}', "
                        f"which enters the loop with shape {format_dims(tensor.spec.shape)}"
                    )
                self.builder.carry(tensor, dims)

    def variables(self, block: Block) -> Any:
        """As the ops of the condition or of the body see them."""
        tensors = iter(block.parameters)
        return structures.pack_sequence_as(self._structure, [rebuilt(leaf, tensors) for leaf in self._leaves])

    def finish(self, results: Any, limit: Tensor, go: Tensor | None, back_prop: bool) -> Any:
        """The variables after the last trip, given their values after one."""
        structures.assert_same_structure(self._structure, results, check_types=False)
        body = self.builder.body
        with get_default_graph().builder.inside(body):
            leaves = list(map(_next_value, self._leaves, structures.flatten(results)))
            tensors = [tensor for leaf in leaves for tensor in parts(leaf)]
        for start, before, after in zip(self._starts, body.parameters, tensors, strict=True):
            dims = before.op.attrs["shape"]
            if not _is_within(after.spec.shape, dims):
                raise ValueError(
                    f"'{start.name}' enters the loop with shape {format_dims(dims)}, but has shape "
                    f"{format_dims(after.spec.shape)} after one trip\n  made at {after.op.source}\n"
                    "  To let it vary, give a looser shape in shape_invariants. If it cannot vary, use set_shape."
                )
        outputs = results_of(self.builder.finish(tensors, limit, go))
        remaining = iter(outputs if back_prop else map(stop_gradient, outputs))
        models = map(either, self._leaves, leaves)
        return structures.pack_sequence_as(self._structure, [rebuilt(model, remaining) for model in models])


def _next_value(old: Any, new: Any) -> Any:
    new = converted(new, old.dtype)
    if isinstance(new, IndexedSlices) and isinstance(old, Tensor):
        new = convert_to_tensor(new)
    if kind_of(new) != kind_of(old):
        raise TypeError(f"a loop variable starts as {kind_of(old)}, but the body makes it {kind_of(new)}")
    return array_for_next_trip(new, old) if isinstance(new, TensorArray) else new


def _flat_shapes(structure: Any, invariants: Any) -> list[Any]:
    """One for each leaf of `structure`."""
    if not structures.is_nested(structure) and not structures.is_nested(invariants):
        if not isinstance(invariants, TensorShape | None):
            raise TypeError(f"a shape invariant must be a tf.TensorShape, not {invariants!r}")
        return [invariants]
    if not all(map(structures.is_nested, (structure, invariants))) or len(invariants) != len(structure):
        raise ValueError("shape_invariants must have the structure of loop_vars")
    keys = sorted(structure) if isinstance(structure, dict) else range(len(structure))
    return [shape for key in keys for shape in _flat_shapes(structure[key], invariants[key])]


def _invariant_dims(leaf: Any, tensors: Sequence[Tensor], invariant: TensorShape | None) -> list[Dims]:
    own = [tensor.spec.shape for tensor in tensors]
    if invariant is None or isinstance(leaf, TensorArray):
        return own
    dims = None if invariant.rank is None else tuple(invariant.as_list())
    return [dims, dims and dims[:1], *own[2:]] if isinstance(leaf, IndexedSlices) else [dims]


def _is_within(dims: Dims, invariant: Dims) -> bool:
    if invariant is None or dims is None:
        return invariant is None
    return len(dims) == len(invariant) and all(n in (None, m) for m, n in zip(dims, invariant, strict=True))
