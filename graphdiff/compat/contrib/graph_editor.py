"""Computing a part of the graph again from other inputs: `tf.contrib.graph_editor`."""

from collections.abc import Iterable, Mapping
from typing import Any

import graphdiff as tf
from graphdiff.graph.nest import flatten, map_leaves

__all__ = ["graph_replace"]


def graph_replace(target_ts: Any, replacement_ts: Mapping[Any, Any], dst_scope: str = "") -> Any:
    """`target_ts`, a tensor or a nest of them, as it would be if each key of `replacement_ts` had its new value.

    The ops between the keys and the targets are copied, under the name scope `dst_scope`. Conditionals, loops and
    custom gradients among them are refused. A variable as a key stands for its value.
    """
    targets = map_leaves(tf.convert_to_tensor, target_ts)
    new: dict[Any, Any] = {}
    for old, replacement in replacement_ts.items():
        new[tf.convert_to_tensor(old)] = tf.convert_to_tensor(replacement, old.dtype)
    given = set(new)
    for op in _ancestors(flatten(targets), given):
        if any(x in new for x in (*op.inputs, *op.control_inputs)):
            new[op] = _copy(op, new, dst_scope)
            new.update((y, copied) for y, copied in zip(op.outputs, new[op].outputs, strict=True) if y not in given)
    if not any(target in new for target in flatten(targets)):
        raise ValueError("graph_replace: no target depends on a tensor that is to be replaced")
    return map_leaves(lambda target: new.get(target, target), targets)


def _ancestors(targets: Iterable[tf.Tensor], given: set[tf.Tensor]) -> list[tf.Operation]:
    """The ops that the targets need besides the given tensors, in order of creation."""
    found: set[tf.Operation] = set()
    waiting = [x.op for x in targets if x not in given]
    while waiting:
        op = waiting.pop()
        if op not in found:
            found.add(op)
            waiting += [x.op for x in op.inputs if x not in given] + op.control_inputs
    return sorted(found, key=lambda op: op.index)


def _copy(op: tf.Operation, new: Mapping[Any, Any], scope: str) -> tf.Operation:
    if op.blocks or op.type == "CustomGradient":  # Their insides would go on using the old tensors.
        raise NotImplementedError(f"graph_replace cannot copy {op}, made at {op.source}: build it again in Python")
    graph, name = op.graph, f"{scope.rstrip('/')}/{op.name}".lstrip("/")
    with (
        graph.name_scope(None),
        graph.control_dependencies([new.get(x, x) for x in op.control_inputs]),
        graph.builder.differentiating(op.forward_op, op.derivative_order),
    ):
        copy = graph.builder.add_op(op.type, [new.get(x, x) for x in op.inputs], name, op.attrs)
    copy.device, copy.gradient_type = op.device, op.gradient_type
    return copy
