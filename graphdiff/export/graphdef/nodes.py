"""Adding TensorFlow's ops to a GraphDef."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from graphdiff.export.graphdef.signatures import signatures
from graphdiff.formats.attrs import write_attr
from graphdiff.formats.tensors import dtype_number
from graphdiff.graph import DType, Operation, Tensor, as_dtype

_LATER_ATTRS = {
    *("grad_a", "grad_b", "grad_x", "grad_y", "bad_indices_policy", "explicit_paddings", "exponential_avg_factor"),
    *("index_type", "Tk", "Treal", "Tcomplex"),
}
"""TensorFlow 1.15 refuses some ops that have these, so they are written only if they differ from their defaults."""


class Output(NamedTuple):
    """A tensor in the GraphDef, as a node's input names it."""

    name: str
    dtype: DType


def output_of(tensor: Tensor) -> Output:
    return Output(tensor.name.removesuffix(":0"), tensor.dtype)


class Nodes:
    """`nodes.Sum(x, axes, keep_dims=True)` adds a node, and returns its output, or a list if it has not just one.

    The nodes lie in the scope of the `op` that they stand for. Integers and lists of them become int32 constants.
    """

    op: Operation

    def __init__(self, graph_def: Any, names: Iterable[str]) -> None:
        self._nodes, self._names = graph_def.node, set(names)

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        return partial(self.add, op_type)

    def add(self, op_type: str, *inputs: Any, **attrs: Any) -> Any:
        """Raises `ValueError` if TensorFlow's op cannot take these inputs and attrs."""
        signature = signatures()[op_type]
        operands = [x if isinstance(x, Output) else self.constant(x, np.int32) for x in inputs]
        if len(operands) == len(signature.inputs):
            operands = self._matching_indices(signature.inputs, operands)
        attrs = signature.defaults | attrs | signature.bind(signature.inputs, [x.dtype for x in operands])
        if odd := sorted(attrs.keys() ^ signature.kinds.keys()):
            raise ValueError(f"it differs from TensorFlow's op in the attr {odd[0]!r}")
        for name, numbers in signature.allowed.items():
            if dtype_number(attrs[name]) not in numbers:
                raise ValueError(f"TensorFlow's {op_type} does not take {attrs[name].name}")
        node = self.bare(op_type, operands)
        for name, value in attrs.items():
            if name not in _LATER_ATTRS or value != signature.defaults.get(name):
                write_attr(node.attr[name], signature.kinds[name], value)
        dtypes = signature.output_dtypes(attrs)
        outputs = [
            Output(f"{node.name}:{number}" if number else node.name, dtype) for number, dtype in enumerate(dtypes)
        ]
        return outputs[0] if len(outputs) == 1 else outputs

    def _matching_indices(self, arguments: list[str], operands: list[Output]) -> list[Output]:
        """Our ops take shapes and indices in any mixture of integer types."""
        widest = {
            argument: x.dtype
            for argument, x in sorted(zip(arguments, operands, strict=True), key=lambda pair: pair[1].dtype.size)
        }
        wanted = [argument if argument in ("int32", "int64") else widest[argument] for argument in arguments]
        return [self.cast(x, dtype) if x.dtype.is_integer else x for x, dtype in zip(operands, wanted, strict=True)]

    def bare(self, op_type: str, inputs: Sequence[Output]) -> Any:
        """A node with no attrs."""
        name, number = f"{self.op.name}/{op_type}", 0
        while name in self._names:
            number += 1
            name = f"{self.op.name}/{op_type}_{number}"
        self._names.add(name)
        waits = [f"^{earlier.name}" for earlier in self.op.control_inputs]
        return self._nodes.add(name=name, op=op_type, input=[x.name for x in inputs] + waits, device=self.op.device)

    def constant(self, value: Any, dtype: Any) -> Output:
        dtype = as_dtype(dtype)
        return self.add("Const", value=np.asarray(value, dtype.numpy), dtype=dtype)

    def cast(self, x: Output, dtype: Any) -> Output:
        return x if x.dtype == dtype else self.add("Cast", x, DstT=as_dtype(dtype))
