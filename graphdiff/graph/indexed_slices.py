"""A tensor that is zero outside some of its rows."""

from typing import Any, NamedTuple

from graphdiff.graph.build import apply_op
from graphdiff.graph.dtypes import DType
from graphdiff.graph.graph import Graph
from graphdiff.graph.operation import Operation, Tensor, TensorLike
from graphdiff.graph.shapes import TensorShape


class IndexedSlicesValue(NamedTuple):
    """What fetching an `IndexedSlices` gives."""

    values: Any
    indices: Any
    dense_shape: Any


class IndexedSlices(TensorLike):
    """Row `indices[i]` is `values[i]`, and rows that repeat add up. An op that is given one makes it dense."""

    def __init__(self, values: Tensor, indices: Tensor, dense_shape: Tensor | None = None) -> None:
        self.values, self.indices, self.dense_shape = values, indices, dense_shape

    @property
    def dtype(self) -> DType:
        """The dtype of the values."""
        return self.values.dtype

    @property
    def shape(self) -> TensorShape:
        """What is known of the dense shape."""
        return TensorShape(None if self.dense_shape is None else self.dense_shape.spec.partial)

    @property
    def graph(self) -> Graph:
        """The graph of the values."""
        return self.values.graph

    @property
    def op(self) -> Operation:
        """The op that makes the values."""
        return self.values.op

    @property
    def name(self) -> str:
        """The name of the values."""
        return self.values.name

    @property
    def device(self) -> str:
        """The device of the values."""
        return self.values.device

    def _as_tensor(self) -> Tensor:
        if self.dense_shape is None:
            raise ValueError(f"{self!r} has no dense_shape, so it cannot become a tensor")
        return apply_op("UnsortedSegmentSum", [self.values, self.indices, self.dense_shape[0]])

    def _as_graph_element(self) -> Tensor:
        return self.values

    def __neg__(self) -> "IndexedSlices":  # type: ignore[override]
        return IndexedSlices(-self.values, self.indices, self.dense_shape)

    def __repr__(self) -> str:
        return f"IndexedSlices(indices={self.indices}, values={self.values}, dense_shape={self.dense_shape})"
