"""Variables: tensors whose values a session keeps from one run to the next."""

import enum
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from graphdiff.graph import (
    DType,
    Graph,
    GraphKeys,
    HostOp,
    IndexedSlices,
    NotDifferentiable,
    Op,
    Operation,
    RegisterGradient,
    Tensor,
    TensorLike,
    TensorShape,
    TensorSpec,
    apply_op,
    are_compatible,
    as_dims,
    constant,
    convert_to_tensor,
    dtypes,
    format_dims,
    get_collection,
    graph_of,
    is_known,
    merge_dims,
    register_op,
)
from graphdiff.ops.arrays.broadcasting import broadcast_like
from graphdiff.ops.arrays.fills import arange
from graphdiff.ops.arrays.gathering import gather
from graphdiff.ops.arrays.shapes import reshape
from graphdiff.ops.arrays.slicing import getitem
from graphdiff.ops.state import updates
from graphdiff.ops.state.placeholders import group
from graphdiff.ops.state.updates import assign, assign_add, assign_sub, variable_handle


@register_op("VariableV2")
class VariableV2(Op):
    """The variable itself. The session keeps its value."""

    stateful = True

    def infer(self) -> TensorSpec:
        if self.dtype is dtypes.string:
            raise TypeError("a variable cannot hold strings")
        return TensorSpec(self.dtype, as_dims(self.shape))


@register_op("ReadVariableOp")
class ReadVariable(Op):
    """A variable's value after the latest write that this op waits for, or else at the start of the run.

    It is never lowered: the session hands that value to its consumers.
    """

    input_names = ("resource",)
    stateful = True

    def infer(self, variable: TensorSpec) -> TensorSpec:
        return variable


@register_op("IsVariableInitialized")
class IsVariableInitialized(HostOp):
    """Whether a variable has a value. The session answers it."""

    input_names = ("ref",)

    def infer(self, variable: TensorSpec) -> TensorSpec:
        return TensorSpec(dtypes.bool, ())


@register_op("UninitializedNames")
class UninitializedNames(HostOp):
    """The names whose flags are false."""

    def infer(self, names: TensorSpec, *flags: TensorSpec) -> TensorSpec:
        return TensorSpec(dtypes.string, [None])

    def compute(self, names: np.ndarray, *flags: np.ndarray) -> np.ndarray:
        return names[~np.array(flags, bool)]


for _type in ["VariableV2", "IsVariableInitialized", "UninitializedNames"]:
    NotDifferentiable(_type)


@RegisterGradient("ReadVariableOp")
def _ReadVariableGrad(op: Operation, grad: Any) -> Any:
    return grad


class VariableSynchronization(enum.Enum):
    """When the replicas of a variable are brought in step. There is only ever one replica."""

    AUTO, NONE, ON_WRITE, ON_READ = range(4)


class VariableAggregation(enum.Enum):
    """How the updates of a variable's replicas are combined. There is only ever one replica."""

    NONE, SUM, MEAN, ONLY_FIRST_REPLICA = range(4)


def is_trainable(trainable: bool | None, synchronization: VariableSynchronization | None) -> bool:
    return synchronization is not VariableSynchronization.ON_READ if trainable is None else bool(trainable)


def _row_method(scatter: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: "Variable", sparse_delta: Any, use_locking: bool = False, name: str | None = None) -> Tensor:
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"sparse_delta must be a tf.IndexedSlices, not {sparse_delta!r}")
        return scatter(self, sparse_delta.indices, sparse_delta.values, name=name)

    method.__doc__ = scatter.__doc__
    return method


def _slice_method(scatter: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def method(self: "Variable", indices: Any, updates: Any, name: str | None = None) -> Tensor:
        return scatter(self, indices, updates, name=name)

    method.__doc__ = scatter.__doc__
    return method


class Variable(TensorLike):
    """A tensor of fixed shape that each session stores, and that ops such as `assign` change.

    `initial_value` is a value, a tensor or a function that gives one. Run `initializer` before reading the variable.
    `constraint` is a function that optimizers apply after each step. `use_resource` and `caching_device` change
    nothing: there is one kind of variable, and each device that reads it keeps a copy.
    """

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Iterable[Any] | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: None = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        if variable_def is not None or import_scope is not None:
            raise NotImplementedError("variable_def and import_scope are not supported: give an initial_value")
        if initial_value is None:
            raise ValueError("a variable needs an initial_value")
        if isinstance(collections, str):
            raise ValueError(f"collections must be a list of names, not {collections!r}")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"constraint must be a function, not {constraint!r}")
        self.trainable, self.constraint = is_trainable(trainable, synchronization), constraint
        self.synchronization, self.aggregation = synchronization, aggregation
        graph = graph_of([initial_value])
        with graph.as_default(), graph.control_dependencies(None), graph.name_scope(name or "Variable") as scope:
            value = initial_value
            if callable(value):
                with graph.name_scope("Initializer"):
                    value = value()
            self.initial_value = convert_to_tensor(value, dtype, "initial_value")
            given, wanted = self.initial_value.spec.shape, as_dims(expected_shape if shape is None else shape)
            if not are_compatible(given, wanted):
                shapes = f"{format_dims(wanted)}, but its initial value has {format_dims(given)}"
                raise ValueError(f"variable '{scope[:-1]}' is to have shape {shapes}")
            dims = merge_dims(given, wanted)
            if not is_known(dims):
                refused = "" if validate_shape else ", even with validate_shape=False"
                raise ValueError(f"variable '{scope[:-1]}' needs a fully known shape{refused}, not {format_dims(dims)}")
            self.handle = apply_op("VariableV2", name=scope, dtype=self.initial_value.dtype, shape=TensorShape(dims))
            self.initializer = assign(self.handle, self.initial_value).op
            graph.builder.initializers[self.handle] = self.initializer
            self._snapshot = apply_op("ReadVariableOp", [self.handle], "read")
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        graph.add_to_collections(keys + [GraphKeys.TRAINABLE_VARIABLES] * self.trainable, self)

    @property
    def op(self) -> Operation:
        """The op that stands for the variable."""
        return self.handle.op

    @property
    def name(self) -> str:
        """A name such as `layer/weights:0`."""
        return self.handle.name

    @property
    def dtype(self) -> DType:
        """The type of the elements."""
        return self.handle.dtype

    @property
    def graph(self) -> Graph:
        """The graph that holds the variable."""
        return self.handle.graph

    @property
    def device(self) -> str:
        """The device that was asked for, or an empty string."""
        return self.handle.device

    @property
    def shape(self) -> TensorShape:
        """The shape, which is fully known."""
        return self.handle.shape

    def get_shape(self) -> TensorShape:
        """The same as `shape`."""
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Raise `ValueError` unless the variable has this shape."""
        self.handle.set_shape(shape)

    def value(self) -> Tensor:
        """The tensor that ops see: one shared read, but a new one under control dependencies or in a block."""
        scopes = self.graph.builder.scopes
        return self.read_value() if scopes.controls or scopes.block else self._snapshot

    def read_value(self) -> Tensor:
        """A new read, which sees the writes that the current control dependencies wait for."""
        return apply_op("ReadVariableOp", [self.handle], "read")

    def initialized_value(self) -> Tensor:
        """The value for another variable's `initial_value` to use."""
        return self._snapshot

    def assign(self, value: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True) -> Any:
        """Set the variable. Gives the new value, or only the op if `read_value` is false."""
        return _value_or_op(assign(self, value, name=name), read_value)

    def assign_add(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Add to the variable. Gives the new value, or only the op if `read_value` is false."""
        return _value_or_op(assign_add(self, delta, name=name), read_value)

    def assign_sub(
        self, delta: Any, use_locking: bool = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Subtract from the variable. Gives the new value, or only the op if `read_value` is false."""
        return _value_or_op(assign_sub(self, delta, name=name), read_value)

    scatter_update = _row_method(updates.scatter_update)
    scatter_add = _row_method(updates.scatter_add)
    scatter_sub = _row_method(updates.scatter_sub)
    scatter_mul = _row_method(updates.scatter_mul)
    scatter_min = _row_method(updates.scatter_min)
    scatter_max = _row_method(updates.scatter_max)
    scatter_nd_update = _slice_method(updates.scatter_nd_update)
    scatter_nd_add = _slice_method(updates.scatter_nd_add)
    scatter_nd_sub = _slice_method(updates.scatter_nd_sub)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """Some rows of the variable, as `gather` gives them."""
        return gather(self, indices, name=name)

    def eval(self, session: Any = None) -> Any:
        """The variable's value in `session`, or in the default session."""
        return self.handle.eval(session=session)

    def load(self, value: Any, session: Any = None) -> None:
        """Set the variable in a session, without adding to the graph."""
        self.initializer.run({self.initial_value: value}, session)

    def _as_tensor(self) -> Tensor:
        return self.value()

    def _as_graph_element(self) -> Tensor:
        return self.handle

    def __getitem__(self, key: Any) -> Tensor:
        """A part of the value, whose `assign` sets that part of the variable to anything that broadcasts to it."""
        part: Any = getitem(self, key)
        part.assign = partial(self._assign_part, key)
        return part

    def _assign_part(self, key: Any, value: Any, name: str | None = None) -> Tensor:
        with self.graph.as_default():
            places = reshape(arange(self.shape.num_elements(), dtype=dtypes.int64), self.shape)[key]
            values = broadcast_like(convert_to_tensor(value, self.dtype), places)
            return apply_op("AssignElements", [self.handle, places, values], name)

    def __iter__(self) -> Any:
        return iter(self.value())

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"


def _value_or_op(written: Tensor, read_value: bool) -> Tensor | Operation:
    return written if read_value else written.op


def global_variables(scope: str | None = None) -> list[Variable]:
    """The variables in `GraphKeys.GLOBAL_VARIABLES`, where they go by default."""
    return get_collection(GraphKeys.GLOBAL_VARIABLES, scope)


def local_variables(scope: str | None = None) -> list[Variable]:
    """The variables in `GraphKeys.LOCAL_VARIABLES`."""
    return get_collection(GraphKeys.LOCAL_VARIABLES, scope)


def trainable_variables(scope: str | None = None) -> list[Variable]:
    """The variables that optimizers train by default."""
    return get_collection(GraphKeys.TRAINABLE_VARIABLES, scope)


def model_variables(scope: str | None = None) -> list[Variable]:
    """The variables in `GraphKeys.MODEL_VARIABLES`."""
    return get_collection(GraphKeys.MODEL_VARIABLES, scope)


def moving_average_variables(scope: str | None = None) -> list[Variable]:
    """The variables of which an `ExponentialMovingAverage` is kept."""
    return get_collection(GraphKeys.MOVING_AVERAGE_VARIABLES, scope)


def variables_initializer(var_list: Iterable[Variable], name: str = "init") -> Operation:
    """An op that gives these variables their initial values."""
    return group([variable.initializer for variable in var_list], name=name)


def global_variables_initializer() -> Operation:
    """An op that initialises the global variables that exist now."""
    return variables_initializer(global_variables())


def local_variables_initializer() -> Operation:
    """An op that initialises the local variables that exist now."""
    return variables_initializer(local_variables())


def is_variable_initialized(variable: Variable) -> Tensor:
    """Whether the variable has a value, as a scalar bool."""
    return apply_op("IsVariableInitialized", [variable_handle(variable)])


def report_uninitialized_variables(
    var_list: Iterable[Variable] | None = None, name: str = "report_uninitialized_variables"
) -> Tensor:
    """The names of the variables that have no value, among `var_list` or all global and local ones."""
    variables = global_variables() + local_variables() if var_list is None else list(var_list)
    with graph_of(variables).as_default():
        names = constant([variable.op.name for variable in variables], dtypes.string)
        return apply_op("UninitializedNames", [names, *map(is_variable_initialized, variables)], name)
