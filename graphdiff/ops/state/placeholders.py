"""Placeholders, and ops that only order other ops."""

from collections.abc import Iterable
from typing import Any

from codegen import ir
from graphdiff.graph import (
    IndexedSlices,
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorShape,
    TensorSpec,
    apply_op,
    as_dims,
    as_dtype,
    convert_to_tensor,
    create_op,
    graph_of,
    merge_dims,
    name_scope,
    register_op,
)
from graphdiff.graph.nest import flatten


@register_op("Placeholder")
class Placeholder(Op):
    """A value that each run must feed. It is never lowered."""

    stateful = True

    def infer(self) -> TensorSpec:
        return TensorSpec(self.dtype, as_dims(self.shape))


@register_op("PlaceholderWithDefault")
class PlaceholderWithDefault(Op):
    """Its input, unless it is fed."""

    input_names = ("input",)
    stateful = True

    def infer(self, default: TensorSpec) -> TensorSpec:
        merge_dims(default.shape, as_dims(self.shape))
        return TensorSpec(default.dtype, as_dims(self.shape))

    def lower(self, default: ir.Value) -> ir.Value:
        return default


@register_op("NoOp")
class NoOp(Op):
    """Does nothing but wait for its control inputs."""

    def infer(self) -> list[TensorSpec]:
        return []


NotDifferentiable("Placeholder")
NotDifferentiable("NoOp")


@RegisterGradient("PlaceholderWithDefault")
def _PlaceholderWithDefaultGrad(op: Operation, grad: Tensor) -> Tensor:
    return grad


def placeholder(dtype: Any, shape: Any = None, name: str | None = None) -> Tensor:
    """A tensor whose value is fed to each run. `None` stands for any extent, or for any shape."""
    return apply_op("Placeholder", name=name, dtype=as_dtype(dtype), shape=TensorShape(shape))


def placeholder_with_default(input: Any, shape: Any, name: str | None = None) -> Tensor:
    """A placeholder that is `input` when it is not fed."""
    default = convert_to_tensor(input)
    return apply_op("PlaceholderWithDefault", [default], name, dtype=default.dtype, shape=TensorShape(shape))


def no_op(name: str | None = None) -> Operation:
    """An op that does nothing, for use with control dependencies."""
    return create_op("NoOp", name=name)


def group(*inputs: Any, name: str | None = None) -> Operation:
    """An op that runs all of `inputs`, which may be nested."""
    members = flatten(inputs)
    graph = graph_of(members)
    with graph.as_default(), graph.control_dependencies(members):
        return no_op(name or "group_deps")


def tuple_(tensors: Iterable[Any], name: str | None = None, control_inputs: Iterable[Any] | None = None) -> list[Any]:
    """The same values, each available only once all of them and `control_inputs` have run."""
    tensors = list(tensors)
    with name_scope(name, "tuple", tensors):
        items = [x if x is None or isinstance(x, Operation | IndexedSlices) else convert_to_tensor(x) for x in tensors]
        gate = group([x for x in items if x is not None], list(control_inputs or ()))
        with gate.graph.control_dependencies([gate]):
            return [None if x is None else _again(x) for x in items]


def _again(x: Tensor | IndexedSlices | Operation) -> Any:
    """`x`, through a new op that takes on the current control dependencies."""
    if isinstance(x, IndexedSlices):
        return IndexedSlices(_again(x.values), x.indices, x.dense_shape)
    return group(x) if isinstance(x, Operation) else apply_op("Identity", [x])
