"""`cond`, `case` and `switch_case`."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from graphdiff.graph import (
    IndexedSlices,
    Operation,
    Tensor,
    constant,
    convert_to_tensor,
    dtypes,
    get_default_graph,
    name_scope,
    structures,
)
from graphdiff.ops.arguments import renamed
from graphdiff.ops.arrays.joining import stack
from graphdiff.ops.control.composites import as_predicate, converted, either, kind_of, parts, rebuilt, require_callable
from graphdiff.ops.control.owners import make_if
from graphdiff.ops.control.tensor_array import TensorArray, array_for_branch
from graphdiff.ops.effects.assertions import Assert
from graphdiff.ops.math.casts import cast
from graphdiff.ops.math.logic import where_v2
from graphdiff.ops.math.reductions import argmax, reduce_sum

Branch = Callable[[], Any]


def cond(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """What `true_fn()` gives if `pred` holds, and otherwise what `false_fn()` gives. Each is called once, now.

    Of the ops that they make, only those of the branch taken run. Unless `strict`, a list of one is unpacked.
    """
    true_fn, false_fn = renamed("true_fn", true_fn, "fn1", fn1), renamed("false_fn", false_fn, "fn2", fn2)
    require_callable(true_fn=true_fn, false_fn=false_fn)
    if isinstance(pred, bool):
        raise TypeError("pred must be a tensor, not a Python bool; use Python's own `if`")
    with name_scope(name, "cond", [pred]):
        return _choose(as_predicate(pred, "pred"), *(_unpacking(function, strict) for function in (true_fn, false_fn)))


def _unpacking(function: Branch, strict: bool) -> Branch:
    def unpacked() -> Any:
        result = function()
        return result[0] if type(result) in (list, tuple) and len(result) == 1 else result

    return function if strict else unpacked


def _as_result(leaf: Any, taken: bool) -> Any:
    """An op becomes the predicate's value, which waits for it."""
    if not isinstance(leaf, Operation):
        return converted(leaf)
    with leaf.graph.control_dependencies([leaf]):
        return constant(taken)


def _choose(predicate: Tensor, *functions: Branch) -> Any:
    graph = get_default_graph()
    blocks, returned, leaves = [graph.builder.new_block(), graph.builder.new_block()], [], []
    for block, function in zip(blocks, functions, strict=True):
        with graph.builder.inside(block):
            returned.append(function())
            leaves.append([_as_result(leaf, block is blocks[0]) for leaf in structures.flatten(returned[-1])])
    structures.assert_same_structure(returned[0], returned[1], check_types=False)

    results: list[list[Tensor]] = [[], []]
    models = []
    for pair in zip(*leaves, strict=True):
        aligned = []
        for block, leaf, other, tensors in zip(blocks, pair, pair[::-1], results, strict=True):
            with graph.builder.inside(block):
                aligned.append(_aligned(leaf, other))
                tensors += parts(aligned[-1])
        if kind_of(aligned[0]) != kind_of(aligned[1]):
            raise ValueError(f"one branch gives {kind_of(aligned[0])} where the other gives {kind_of(aligned[1])}")
        models.append(either(*aligned))
    outputs = iter(make_if(predicate, blocks, results))
    return structures.pack_sequence_as(returned[0], [rebuilt(model, outputs) for model in models])


def _aligned(leaf: Any, other: Any) -> Any:
    """`leaf`, with as many parts as the other branch's."""
    if isinstance(leaf, IndexedSlices) and isinstance(other, Tensor):
        return convert_to_tensor(leaf)
    if isinstance(leaf, TensorArray) and isinstance(other, TensorArray):
        return array_for_branch(leaf, other)
    return leaf


def _select(index: Tensor, functions: Sequence[Branch], first: int = 0) -> Any:
    """The function numbered `index`, by bisection."""
    if len(functions) == 1:
        return structures.map_structure(partial(_as_result, taken=first == 0), functions[0]())
    half = len(functions) // 2
    lower, upper = functions[:half], functions[half:]
    return _choose(
        index < first + half, partial(_select, index, lower, first), partial(_select, index, upper, first + half)
    )


def case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, strict: bool = False, name: str | None = "case"
) -> Any:
    """What the function of the first true predicate gives, or else what `default` gives.

    The run fails if several are true and `exclusive` is set. With no `default`, the last pair is the default.
    """
    if not isinstance(pred_fn_pairs, list | tuple | dict):
        raise TypeError(f"pred_fn_pairs must be a list or a dict of predicates and functions, not {pred_fn_pairs!r}")
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, dict) else pred_fn_pairs)
    if type(pred_fn_pairs) is dict:
        pairs.sort(key=lambda pair: pair[0].name)
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2:
            raise TypeError(f"each entry of pred_fn_pairs must be a tuple of a predicate and a function, not {pair!r}")
        require_callable(**{"the second of each pair": pair[1]})
    functions = [function for _, function in pairs] + ([] if default is None else [default])
    require_callable(default=functions[-1] if functions else None)
    with name_scope(name, "case", [predicate for predicate, _ in pairs]):
        predicates = [as_predicate(predicate, "each predicate") for predicate, _ in pairs][: len(functions) - 1]
        checks, flags = [], cast(stack([*predicates, True]), dtypes.int32)
        if exclusive:
            checks.append(Assert(reduce_sum(flags) <= 2, ["more than one predicate is true:", flags[:-1]], len(pairs)))
        with get_default_graph().control_dependencies(checks):
            return _select(argmax(flags), [_unpacking(function, strict) for function in functions])


def switch_case(branch_index: Any, branch_fns: Any, default: Any = None, name: str | None = "switch_case") -> Any:
    """What the function numbered `branch_index` gives. If there is none, what `default` gives, or else the last one.

    `branch_fns` is a list of functions, or a dict or a list of pairs that numbers them from 0.
    """
    if not isinstance(branch_index, Tensor) or not branch_index.dtype.is_integer:
        raise TypeError(f"branch_index must be an integer tensor, not {branch_index!r}")
    if not isinstance(branch_fns, list | tuple | Mapping):
        raise TypeError(f"branch_fns must be a list or a dict of functions, not {branch_fns!r}")
    entries = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    pairs: list[Any] = list(enumerate(entries)) if all(map(callable, entries)) else entries
    for pair in pairs:
        if not isinstance(pair, tuple) or len(pair) != 2 or not isinstance(pair[0], int) or not callable(pair[1]):
            raise TypeError(f"each of branch_fns must be a function, or a tuple of an int and a function, not {pair!r}")
    numbers = sorted(number for number, _ in pairs)
    if not pairs or numbers != list(range(len(pairs))):
        raise ValueError(f"branch_fns must be numbered 0, 1, 2 and so on, not {numbers}")
    functions = [dict(pairs)[number] for number in numbers] + ([] if default is None else [default])
    require_callable(default=functions[-1])
    with name_scope(name, "switch_case", [branch_index]):
        index = cast(branch_index, dtypes.int64)
        return _select(where_v2(index < 0, convert_to_tensor(len(functions), dtypes.int64), index), functions)
