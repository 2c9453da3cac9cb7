"""The nodes of a graph, and the values that flow between them."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from graphdiff.graph import defaults
from graphdiff.graph.definition import Op, TensorSpec
from graphdiff.graph.dtypes import DType
from graphdiff.graph.shapes import TensorShape, as_dims, format_dims, merge_dims
from graphdiff.graph.source import SourceLine
from graphdiff.graph.static_values import GraphSpec

if TYPE_CHECKING:
    from graphdiff.graph.blocks import Block
    from graphdiff.graph.graph import Graph

Operator = Callable[..., "Tensor"]


class Operation:
    """One node of a graph. Ops are made by functions such as `tf.matmul`, and never change what they compute.

    `source` is the user's line. An op made by `gradients` has the op that it differentiates as `forward_op`, shares
    that op's line, and has a `derivative_order` above 0. `definition` and the members after it are the compiler's.
    """

    graph: Graph
    type: str
    name: str
    inputs: tuple[Tensor, ...]
    outputs: list[Tensor]
    control_inputs: list[Operation]
    device: str
    source: SourceLine
    forward_op: Operation | None
    derivative_order: int
    definition: builtins.type[Op]
    attrs: dict[str, Any]
    index: int
    """Its place in the order of creation, which is a topological order."""
    gradient_type: str
    """The name under which its gradient is looked up: its type, unless that was overridden."""
    block: Block | None = None
    """The branch or body that it is in."""
    blocks: tuple[Block, ...] = ()
    """Those that it owns."""

    def get_attr(self, name: str) -> Any:
        """The value of one of the op's attributes. Strings come back as bytes."""
        if name in self.attrs:
            value = self.attrs[name]
            return value.encode() if isinstance(value, str) else list(value) if isinstance(value, tuple) else value
        if name == "_gradient_op_type" and self.gradient_type != self.type:
            return self.gradient_type.encode()
        if name == "T" and self.inputs:
            return self._data_type()
        raise ValueError(f"{self.type} '{self.name}' has no attr named {name!r}")

    def _data_type(self) -> DType:
        """The type of the input that is worked on, which may come after a shape, an axis or a condition."""
        types = [x.dtype for x in self.inputs]
        inexact = [dtype for dtype in types if dtype.kind in "fc"]
        passed_on = [y.dtype for y in self.outputs if y.dtype in types]
        return [*inexact, *passed_on, *types][0]

    def values(self) -> tuple[Tensor, ...]:
        """The outputs."""
        return tuple(self.outputs)

    def run(self, feed_dict: Mapping[Any, Any] | None = None, session: Any = None) -> None:
        """Run this op in `session`, or in the default session."""
        defaults.session_or_default(session).run(self, feed_dict)

    def __str__(self) -> str:
        return f"{self.type} '{self.name}'"

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


class _NoValueError(NotImplementedError, TypeError):
    """TensorFlow raises the first of these, and NumPy's callers expect the second."""


class Reference:
    """What `ref()` gives. Two are equal if they stand for the same tensor or variable."""

    def __init__(self, target: TensorLike) -> None:
        self._target = target

    def deref(self) -> Any:
        """The tensor or variable."""
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._target is other._target

    def __hash__(self) -> int:
        return hash(self._target)


class TensorLike:
    """What ops accept as a tensor. The ops package installs the operators here."""

    __array_ufunc__ = None  # NumPy then leaves `array * tensor` to the reflected operator.

    if TYPE_CHECKING:
        __add__: ClassVar[Operator]
        __radd__: ClassVar[Operator]
        __sub__: ClassVar[Operator]
        __rsub__: ClassVar[Operator]
        __mul__: ClassVar[Operator]
        __rmul__: ClassVar[Operator]
        __truediv__: ClassVar[Operator]
        __rtruediv__: ClassVar[Operator]
        __floordiv__: ClassVar[Operator]
        __mod__: ClassVar[Operator]
        __pow__: ClassVar[Operator]
        __rpow__: ClassVar[Operator]
        __matmul__: ClassVar[Operator]
        __neg__: ClassVar[Operator]
        __abs__: ClassVar[Operator]
        __lt__: ClassVar[Operator]
        __le__: ClassVar[Operator]
        __gt__: ClassVar[Operator]
        __ge__: ClassVar[Operator]
        __and__: ClassVar[Operator]
        __or__: ClassVar[Operator]
        __xor__: ClassVar[Operator]
        __invert__: ClassVar[Operator]
        __getitem__: ClassVar[Operator]

        @property
        def dtype(self) -> DType: ...

        @property
        def graph(self) -> Graph: ...

    def ref(self) -> Reference:
        """A key that stands for this object in sets and dicts, and gives it back from `deref()`."""
        return Reference(self)

    experimental_ref = ref

    def _as_tensor(self) -> Tensor:
        """The tensor that an op takes as its input."""
        raise NotImplementedError

    def _as_graph_element(self) -> Tensor:
        """The tensor that is fetched, fed or waited for. Adds nothing to the graph."""
        raise NotImplementedError

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise _NoValueError(f"{self!r} has no value until it is run, so it cannot become a NumPy array")


class Tensor(TensorLike):
    """An output of an op. It has a value only during a run."""

    dtype: DType = None  # type: ignore[assignment]

    def __init__(self, op: Operation, value_index: int, inferred: TensorSpec) -> None:
        self.op, self.value_index, self.dtype = op, value_index, inferred.dtype
        self.spec = GraphSpec(self, inferred)
        self._consumers: list[Operation] = []

    @property
    def graph(self) -> Graph:
        """The graph that holds this tensor."""
        return self.op.graph

    @property
    def name(self) -> str:
        """The op's name and the output's index, as in `layer/Tanh:0`."""
        return f"{self.op.name}:{self.value_index}"

    @property
    def device(self) -> str:
        """The device that was asked for, or an empty string."""
        return self.op.device

    @property
    def shape(self) -> TensorShape:
        """What is known of the shape before a run."""
        return TensorShape(self.spec.shape)

    @property
    def ndim(self) -> int | None:
        """The rank, if it is known."""
        return self.spec.rank

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Add to what is known of the shape. Raises `ValueError` if the two disagree."""
        try:
            self.spec.shape = merge_dims(self.spec.shape, as_dims(shape))
        except ValueError as error:
            raise ValueError(f"cannot set the shape of '{self.name}': {error}") from None

    def consumers(self) -> list[Operation]:
        """The ops that take this tensor as an input, once for each time that they do."""
        return list(self._consumers)

    def eval(self, feed_dict: Mapping[Any, Any] | None = None, session: Any = None) -> Any:
        """This tensor's value in `session`, or in the default session."""
        return defaults.session_or_default(session).run(self, feed_dict)

    def _as_tensor(self) -> Tensor:
        return self

    _as_graph_element = _as_tensor

    def __bool__(self) -> NoReturn:
        raise TypeError(f"'{self.name}' has no truth value until it is run; test `is not None`, or use tf.cond")

    def __index__(self) -> int:
        """An integer scalar whose value is known serves as an `int`, and can then no longer be fed."""
        value = self.spec.value if self.dtype.is_integer and self.spec.shape == () else None
        if value is None:
            raise TypeError(f"{self!r} is not an integer that is known before the run")
        self.graph.prevent_feeding(self)
        return int(value)

    def __iter__(self) -> Iterator[Tensor]:
        shape = self.spec.shape
        if not shape or shape[0] is None:
            raise TypeError(f"cannot iterate over '{self.name}', whose shape is {format_dims(shape)}")
        return (self[index] for index in range(shape[0]))

    def __copy__(self) -> Tensor:
        return self

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = "" if self.spec.shape is None else f", shape={self.shape}"
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name})'


def note_consumer(op: Operation) -> None:
    """Add a new op to the `consumers()` of its inputs."""
    for tensor in op.inputs:
        tensor._consumers.append(op)
