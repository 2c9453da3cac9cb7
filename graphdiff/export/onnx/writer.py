"""Collects the nodes and constants of an ONNX graph, each once."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper, numpy_helper

from graphdiff import __version__

OPSET = 18
_IR_VERSION = 8


@dataclass(frozen=True)
class Term:
    """A value in the ONNX graph."""

    name: str
    dtype: np.dtype


def value_info(term: Term, shape: Sequence[int | str | None] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(term.name, helper.np_dtype_to_tensor_dtype(term.dtype), shape)


class Writer:
    def __init__(self, reserved: Sequence[str]) -> None:
        self.scope = "graphdiff"
        """What new names start with."""
        self._reserved = set(reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._terms: dict[Hashable, Term] = {}

    def fresh(self, label: str, dtype: DTypeLike) -> Term:
        name = f"{self.scope}/{label}_{len(self._reserved)}"
        while name in self._reserved:
            name += "_"
        self._reserved.add(name)
        return Term(name, np.dtype(dtype))

    def constant(self, value: ArrayLike, dtype: DTypeLike) -> Term:
        array = np.asarray(value, dtype)
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._terms:
            self._terms[key] = self.fresh("constant", dtype)
            self._constants.append(numpy_helper.from_array(array, self._terms[key].name))
        return self._terms[key]

    def node(self, operator: str, *inputs: Term, dtype: DTypeLike | None = None, **attributes: Any) -> Term:
        """The result has `dtype`, or else that of the first input."""
        key = (operator, inputs, *attributes.items())
        if key not in self._terms:
            self._terms[key] = self.fresh(operator, inputs[0].dtype if dtype is None else dtype)
            self.add(operator, inputs, [self._terms[key]], **attributes)
        return self._terms[key]

    def add(self, operator: str, inputs: Sequence[Term], outputs: Sequence[Term], **attributes: Any) -> None:
        names = [term.name for term in outputs]
        self._nodes.append(helper.make_node(operator, [x.name for x in inputs], names, names[0], **attributes))

    def cast(self, x: Term, dtype: DTypeLike) -> Term:
        dtype = np.dtype(dtype)
        return x if dtype == x.dtype else self.node("Cast", x, dtype=dtype, to=helper.np_dtype_to_tensor_dtype(dtype))

    def model(self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]) -> onnx.ModelProto:
        """Leaves out what the outputs do not need."""
        needed, nodes = {output.name for output in outputs}, []
        for node in reversed(self._nodes):
            if not needed.isdisjoint(node.output):
                needed.update(node.input)
                nodes.append(node)
        constants = [constant for constant in self._constants if constant.name in needed]
        graph = helper.make_graph(nodes[::-1], "graphdiff", inputs, outputs, constants)
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(
            graph, producer_name="graphdiff", producer_version=__version__, opset_imports=opsets, ir_version=_IR_VERSION
        )
