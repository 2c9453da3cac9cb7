"""Ops by their type names, with keyword arguments: the gradient ops, for gradient functions of your own."""

from collections.abc import Callable
from typing import Any

from graphdiff.graph import OPS, Tensor, apply_op, convert_matching


def _raw(op_type: str, **default_attrs: Any) -> Callable[..., Tensor]:
    def function(*, name: str | None = None, **arguments: Any) -> Tensor:
        input_names = OPS[op_type].input_names
        if arguments.keys() - default_attrs.keys() != set(input_names):
            raise TypeError(f"{op_type} takes {', '.join([*input_names, *default_attrs])}, not {', '.join(arguments)}")
        inputs = convert_matching(*(arguments.pop(key) for key in input_names))
        return apply_op(op_type, inputs, name, **(default_attrs | arguments))

    function.__name__ = function.__qualname__ = op_type
    function.__doc__ = f"The gradient of {op_type.removesuffix('Grad')}, as one op."
    return function


TanhGrad = _raw("TanhGrad")
SigmoidGrad = _raw("SigmoidGrad")
SqrtGrad = _raw("SqrtGrad")
RsqrtGrad = _raw("RsqrtGrad")
ReciprocalGrad = _raw("ReciprocalGrad")
ReluGrad = _raw("ReluGrad")
Relu6Grad = _raw("Relu6Grad")
LeakyReluGrad = _raw("LeakyReluGrad", alpha=0.2)
EluGrad = _raw("EluGrad")
SeluGrad = _raw("SeluGrad")
SoftplusGrad = _raw("SoftplusGrad")
SoftsignGrad = _raw("SoftsignGrad")

__all__ = [name for name in globals() if name.endswith("Grad")]
