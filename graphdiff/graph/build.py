"""Adding ops to a graph, and turning values into tensors."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from codegen import ir
from graphdiff.graph.arrays import as_array
from graphdiff.graph.definition import Op, TensorSpec, register_op
from graphdiff.graph.dtypes import DType, as_dtype
from graphdiff.graph.graph import Graph
from graphdiff.graph.operation import Operation, Tensor, TensorLike
from graphdiff.graph.scopes import get_default_graph, graph_of
from graphdiff.graph.shapes import as_dims, format_dims, is_known


def create_op(op_type: str, inputs: Iterable[Any] = (), name: str | None = None, **attrs: Any) -> Operation:
    """Add an op to the graph of its inputs, which are converted to tensors."""
    inputs = list(inputs)
    graph = graph_of(inputs)
    tensors = [x if type(x) is Tensor else _convert(x, None, None, graph) for x in inputs]
    return (tensors[0].op.graph if tensors else graph).builder.add_op(op_type, tensors, name, attrs)


def apply_op(op_type: str, inputs: Iterable[Any] = (), name: str | None = None, **attrs: Any) -> Tensor:
    """Add an op, and return its first output."""
    return create_op(op_type, inputs, name, **attrs).outputs[0]


@register_op("Const")
class Const(Op):
    """A value that is fixed when the graph is built."""

    def infer(self) -> TensorSpec:
        return TensorSpec(self.dtype, self.value.shape)

    def lower(self) -> ir.Value:
        if self.value.size > 1 and not any(self.value.strides):
            return ir.full(self.value.shape, self.value.flat[0], self.value.dtype)
        return ir.constant(self.value)


def _add_constant(graph: Graph, array: np.ndarray, name: str | None) -> Tensor:
    array.flags.writeable = False
    return graph.builder.add_op("Const", (), name, {"value": array, "dtype": as_dtype(array.dtype)}).outputs[0]


def constant(
    value: Any, dtype: Any = None, shape: Any = None, name: str | None = "Const", verify_shape: bool = False
) -> Tensor:
    """A tensor with a fixed value. With `shape`, the value is reshaped, and its last element fills what is left."""
    if _find_tensor(value) is not None:
        raise TypeError("tf.constant takes numbers and arrays, not tensors; use tf.convert_to_tensor")
    array = as_array(value, None if dtype is None else as_dtype(dtype))
    if isinstance(shape, list | tuple):
        # As in TensorFlow: programs from Python 2 divide extents with `/`.
        shape = [int(extent) if isinstance(extent, float) else extent for extent in shape]
    dims: Any = array.shape if shape is None else as_dims(shape)
    if dims != array.shape:
        if verify_shape:
            raise TypeError(f"expected a value of shape {format_dims(dims)}, not {format_dims(array.shape)}")
        if not is_known(dims) or array.size > max(math.prod(dims), 1):
            raise ValueError(f"a value of shape {format_dims(array.shape)} does not fit shape {format_dims(dims)}")
        array = _filled(array.ravel(), dims)
    return _add_constant(get_default_graph(), array, name)


def _filled(elements: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if elements.size == 0:
        elements = np.array(b"" if elements.dtype == object else 0, elements.dtype)
    if elements.size == 1:
        return np.broadcast_to(elements.reshape(()), shape)
    return np.pad(elements, (0, math.prod(shape) - elements.size), "edge").reshape(shape)


def convert_to_tensor(
    value: Any, dtype: Any = None, name: str | None = None, preferred_dtype: Any = None, dtype_hint: Any = None
) -> Tensor:
    """A tensor from a tensor, variable, number, array or nested list of them.

    The result has `dtype`, or else this raises. It has `preferred_dtype` (also spelled `dtype_hint`) if it can.
    """
    if type(value) is Tensor and dtype is None:
        return value
    hint = dtype_hint if preferred_dtype is None else preferred_dtype
    if dtype is None and hint is not None and _find_tensor(value) is None:
        try:
            return _convert(value, as_dtype(hint), name, get_default_graph())
        except TypeError:
            pass
    return _convert(value, None if dtype is None else as_dtype(dtype), name, get_default_graph())


def convert_matching(*values: Any) -> list[Tensor]:
    """Tensors for the operands of one op. Numbers and arrays take the dtype and the graph of the first tensor."""
    model = _find_tensor([x for x in values if isinstance(x, TensorLike)] or values)
    if model is None:
        model = convert_to_tensor(values[0])
        values = (model, *values[1:])
    return [
        x._as_tensor() if isinstance(x, TensorLike) else _convert(x, model.dtype, None, model.graph) for x in values
    ]


def _find_tensor(value: Any) -> TensorLike | None:
    if isinstance(value, TensorLike):
        return value
    if isinstance(value, list | tuple):
        for item in value:
            if type(item) not in (int, float) and (found := _find_tensor(item)) is not None:
                return found
    return None


def _convert(value: Any, dtype: DType | None, name: str | None, graph: Graph) -> Tensor:
    if isinstance(value, TensorLike):
        tensor = value._as_tensor()
        if dtype is not None and tensor.dtype is not dtype:
            raise ValueError(f"expected {dtype.name}, but '{tensor.name}' is {tensor.dtype.name}; use tf.cast")
        return tensor
    model = _find_tensor(value)
    return _add_constant(graph, as_array(value, dtype), name) if model is None else _packed(value, dtype, name, model)


def _packed(items: Iterable[Any], dtype: DType | None, name: str | None, model: TensorLike) -> Tensor:
    """A list that holds tensors, `model` first. They are cast to `dtype` if it is given, and integers always are."""
    wanted, tensors = dtype or model.dtype, []
    for item in items:
        x = _convert(item, wanted if _find_tensor(item) is None else None, None, model.graph)
        if x.dtype is not wanted and (dtype is not None or (x.dtype.is_integer and wanted.is_integer)):
            x = apply_op("Cast", [x], SrcT=x.dtype, DstT=wanted)
        tensors.append(x)
    return apply_op("Pack", tensors, name or "packed", axis=0, N=len(tensors))


def is_tensor(x: Any) -> bool:
    """Whether `x` is a tensor, a variable or an `IndexedSlices`."""
    return isinstance(x, TensorLike)


def get_static_value(tensor: Any, partial: bool = False) -> Any:
    """The value of a tensor if it is known before a run, or else `None`. Such a tensor can no longer be fed.

    With `partial`, a vector that is only partly known comes back with `None` for its unknown elements.
    """
    if not isinstance(tensor, TensorLike):
        return tensor
    if not isinstance(tensor, Tensor):
        return None
    value = tensor.spec.value
    if value is None:
        known = tensor.spec.partial if partial and tensor.spec.rank == 1 else None
        return None if known is None else np.array(known, object)
    tensor.graph.prevent_feeding(tensor)
    return value.copy()[()]
