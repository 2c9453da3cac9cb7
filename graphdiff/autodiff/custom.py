"""`custom_gradient`: a Python function that supplies its own gradient."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from codegen import ir
from graphdiff.autodiff.paths import can_have_gradient
from graphdiff.graph import (
    GraphKeys,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorSpec,
    convert_to_tensor,
    create_op,
    graph_of,
    register_op,
)
from graphdiff.graph.structures import flatten, map_structure, pack_sequence_as


@register_op("CustomGradient")
class CustomGradient(Op):
    """The first `N` inputs, which were computed from the rest. The attr `gradient` gives the gradients for the rest."""

    widens_float16 = False

    def infer(self, *inputs: TensorSpec) -> Sequence[TensorSpec]:
        return inputs[: self.N]

    def lower(self, *inputs: ir.Value) -> Sequence[ir.Value]:
        return inputs[: self.N]


@RegisterGradient("CustomGradient")
def _CustomGrad(op: Operation, *grads: Tensor) -> list[Any]:
    return [None] * len(grads) + op.attrs["gradient"](*grads)


def custom_gradient(f: Callable[..., Any] | None = None) -> Any:
    """Decorates `f(*xs)`, which returns `(ys, grad)`, so that `grad(*grad_ys)` gives the gradients for `xs`.

    If `f` reads trainable variables that are not among `xs`, `grad` must take the keyword `variables`, and return
    `(gradients for xs, gradients for variables)`. Higher derivatives differentiate the ops that `grad` builds.
    The values of a dict count in the order of its sorted keys.
    """
    return custom_gradient if f is None else _WithGradient(f)


class _WithGradient:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function

    def __get__(self, instance: Any, owner: type | None = None) -> "_WithGradient":
        """As a method, it binds `self` first, which is not one of the `xs`."""
        return _WithGradient(self._function.__get__(instance, owner))

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if kwargs:
            raise ValueError(f"a function with a custom gradient takes no keyword arguments, such as {min(kwargs)!r}")
        graph = graph_of(flatten(args))
        with graph.as_default():
            arguments = map_structure(convert_to_tensor, args)
            xs = flatten(arguments)
            results, grad = self._function(*arguments)
            ys = [convert_to_tensor(y) for y in flatten(results)]
            variables = _variables_between(xs, ys)
            gradient = _flat_gradient(grad, len(xs), variables)
            op = create_op("CustomGradient", [*ys, *xs, *variables], N=len(ys), gradient=gradient)
        return pack_sequence_as(results, op.outputs)


def _flat_gradient(grad: Callable[..., Any], count: int, variables: list[Any]) -> Callable[..., list[Any]]:
    signature = inspect.getfullargspec(inspect.unwrap(grad))
    if variables and not (signature.varkw or "variables" in signature.args + signature.kwonlyargs):
        names = ", ".join(variable.name for variable in variables)
        raise TypeError(f"the function reads {names}, so its gradient function must take the keyword `variables`")

    def gradient(*grad_ys: Tensor) -> list[Any]:
        for_xs, for_variables = grad(*grad_ys, variables=variables) if variables else (grad(*grad_ys), [])
        for_xs, for_variables = flatten(for_xs), flatten(for_variables)
        if (len(for_xs), len(for_variables)) != (count, len(variables)):
            raise ValueError(
                f"the custom gradient gave {len(for_xs)} gradients for {count} arguments, "
                f"and {len(for_variables)} for {len(variables)} variables"
            )
        return for_xs + for_variables

    return gradient


def _variables_between(xs: list[Tensor], ys: list[Tensor]) -> list[Any]:
    """The trainable variables that `ys` read by another way than through `xs`."""
    seen, pending = set(xs), list(ys)
    while pending:
        tensor = pending.pop()
        if tensor not in seen:
            seen.add(tensor)
            # A comparison or a shape leads to a variable only if it reads one itself.
            pending += [x for x in tensor.op.inputs if can_have_gradient(tensor) or x.op.type == "ReadVariableOp"]
    trainable = graph_of(ys).get_collection(GraphKeys.TRAINABLE_VARIABLES)
    return [variable for variable in trainable if variable.handle in seen]
