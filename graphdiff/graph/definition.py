"""How an op is defined: one class with a shape rule and a lowering, registered under TensorFlow's name for it."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np

from codegen import ir
from graphdiff.graph.dtypes import DType
from graphdiff.graph.shapes import Dims, format_dims, is_known

if TYPE_CHECKING:
    from graphdiff.graph.operation import Operation

_KIND_NAMES = {"b": "bool", "i": "integer", "u": "unsigned", "f": "floating", "c": "complex", "O": "string"}

OUT_OF_ROOM = "a list has outgrown its capacity"
"""The message of a check after whose failure the session makes more room, and runs again."""
_MOST_STATIC_ELEMENTS = 2**20


class NeedsHost(Exception):
    """From a lowering: with these shapes the op has no native form, so the session must use its `compute`."""


class TensorSpec:
    """What `infer` knows of a tensor. `shape` is `None` for an unknown rank, and has `None` for an unknown extent."""

    __slots__ = ("dtype", "shape")

    def __init__(self, dtype: DType, shape: Sequence[int | None] | None) -> None:
        self.dtype = dtype
        self.shape: Any = None if shape is None else tuple(shape)

    @property
    def rank(self) -> Any:
        return None if self.shape is None else len(self.shape)

    @property
    def value(self) -> np.ndarray | None:
        """The elements, if all are known."""
        return None

    @property
    def partial(self) -> Any:
        """The elements of a scalar or vector, as a tuple with `None` for each unknown one. `None` if none can be."""
        value = self.value
        return None if value is None else tuple(value.ravel().tolist())

    def __repr__(self) -> str:
        return f"{self.dtype.name} {format_dims(self.shape)}"


class KnownSpec(TensorSpec):
    """The spec of an array."""

    __slots__ = ("_array",)

    def __init__(self, dtype: DType, array: np.ndarray) -> None:
        super().__init__(dtype, array.shape)
        self._array = array

    @property
    def value(self) -> np.ndarray:
        return self._array


class Op:
    """The definition of one type of op. An instance lasts for one use, and has the op's attrs as attributes.

    `infer` runs when the op is built, and again on concrete shapes before `lower`, which therefore checks no shapes.
    Either raises `ValueError` or `TypeError` with a bare reason: the op, its inputs and the user's line are added.
    """

    type: ClassVar[str]
    input_names: ClassVar[tuple[str, ...]] = ()
    """For error messages."""
    static_inputs: ClassVar[tuple[int, ...]] = ()
    """The inputs whose values decide a shape. They reach `lower` as NumPy arrays. Negative indices count back."""
    reads_only_shapes: ClassVar[bool] = False
    """The outputs depend on the shapes of the inputs (static ones aside) and never on their elements."""
    shape_inputs: ClassVar[tuple[int, ...]] = ()
    """The inputs of which only the shape is read, so that no gradient goes to them."""
    updates: ClassVar[tuple[int, ...]] = ()
    """The inputs that are variables to be written. Output `k` is the new value of input `updates[k]`."""
    overwrites: ClassVar[bool] = False
    """The variables in `updates` are not read, so they need not be initialised."""
    is_random: ClassVar[bool] = False
    """`lower` calls `random_bits`, and the op has the attrs `seed` and `seed2`."""
    stateful: ClassVar[bool] = False
    """The outputs are not a function of the inputs, so they are never known before the run."""
    keeps_order: ClassVar[bool] = False
    """For a host op: all such ops of a run happen in order of creation, whatever else the run holds."""
    widens_float16: ClassVar[bool] = True
    """float16 inputs arrive as float32, and outputs are rounded back."""

    def __init__(self, op: Operation) -> None:
        self.__dict__.update(op.attrs)
        self.op = op

    if TYPE_CHECKING:
        inferred: list[TensorSpec]
        """While lowering: what `infer` gave for the concrete inputs."""
        checks: list[ir.Check]
        capacity: int
        """How many elements to make room for, where that depends on data. Guard it with an `OUT_OF_ROOM` check."""
        random_bits: Callable[[Sequence[int]], ir.Value]
        """Fresh uint64 bits in the given shape, different on each call and in each run."""
        infer: Callable[..., Any]
        """`(*inputs: TensorSpec)` to one `TensorSpec`, or a list of them."""
        lower: Callable[..., Any]
        """`(*inputs: ir.Value)` to one `ir.Value`, or a list of them."""

        def __getattr__(self, attr: str) -> Any: ...

    @property
    def result_shape(self) -> ir.Shape:
        """While lowering: the concrete shape of the first output."""
        return self.inferred[0].shape

    def known_elements(self, *inputs: TensorSpec) -> Any:
        """Its first output as a number or a list, with `None` where unknown, though some input's shape is not known."""
        return None

    def check(self, holds: ir.Value, reason: str) -> None:
        """Fail the run with `InvalidArgumentError` unless every element of `holds` is true."""
        self.checks.append(ir.Check(ir.reduce("min", holds), reason, self.op))

    def require_kind(self, x: TensorSpec, kinds: str) -> None:
        """`kinds` are NumPy's letters: b, i, u, f, c, and O for string."""
        if x.dtype.kind not in kinds:
            allowed = " or ".join(_KIND_NAMES[kind] for kind in kinds if kind != "u" or "i" not in kinds)
            raise TypeError(f"it takes {allowed} values, not {x.dtype.name}")

    def require_floating(self, x: TensorSpec) -> None:
        self.require_kind(x, "f")

    def require_same_dtype(self, first: TensorSpec, *others: TensorSpec) -> None:
        for other in others:
            if other.dtype is not first.dtype:
                raise TypeError(f"dtypes differ ({first.dtype.name} and {other.dtype.name})\nConvert one with tf.cast.")

    def require_rank(self, x: TensorSpec, rank: int) -> tuple[Any, ...]:
        """The shape of `x`, with `rank` extents even if its rank was unknown."""
        if x.shape is None:
            return (None,) * rank
        if len(x.shape) != rank:
            raise ValueError(f"shape {format_dims(x.shape)} must have rank {rank}")
        return x.shape

    def shape_from(self, vector: TensorSpec) -> Dims:
        """The shape that an integer vector holds, as far as it is known."""
        self.require_kind(vector, "iu")
        self.require_rank(vector, 1)
        extents = vector.partial
        if extents is not None and any(n is not None and n < 0 for n in extents):
            raise ValueError(f"shape {format_dims(extents)} has a negative extent")
        return extents


class HostOp(Op):
    """An op that NumPy runs between native stages. It has `compute` in place of `lower`.

    `infer` sees the value of every input first, and may leave extents unknown. A `ValueError` from `compute`, which
    NumPy's `LinAlgError` is, becomes an `InvalidArgumentError`.
    """

    if TYPE_CHECKING:
        compute: Callable[..., Any]
        """`(*inputs: np.ndarray)` to one array, or a list of them. It must not change its inputs."""


OPS: dict[str, type[Op]] = {}
Definition = TypeVar("Definition", bound=type[Op])


def register_op(op_type: str, **members: Any) -> Callable[[Definition], Definition]:
    """Register a class under `op_type`. One class can serve a table of types, each with its own `members`."""

    def register(definition: Definition) -> Definition:
        if op_type in OPS:
            raise KeyError(f"op type {op_type} is already registered")
        unbound = {name: staticmethod(member) if callable(member) else member for name, member in members.items()}
        OPS[op_type] = type(op_type, (definition,), {"type": op_type, "__doc__": definition.__doc__, **unbound})
        return definition

    return register


def as_outputs(results: Any) -> list[Any]:
    """What `infer`, `lower` or `compute` returned, as a list."""
    if isinstance(results, list | tuple):
        return list(results)
    return [] if results is None else [results]


def check_static_sizes(op: Operation, specs: Sequence[TensorSpec]) -> None:
    """Python walks a static input's elements, and a few bytes can describe a constant with billions of them."""
    for position in static_positions(op) if specs else ():
        shape = specs[position].shape
        if is_known(shape) and math.prod(shape) > _MOST_STATIC_ELEMENTS:
            raise ValueError(
                f"input {position} decides a shape, so it may have {_MOST_STATIC_ELEMENTS:,} elements at most"
            )


def static_positions(op: Operation) -> list[int]:
    indices = op.definition.static_inputs
    return [index % len(op.inputs) for index in indices] if indices else []
