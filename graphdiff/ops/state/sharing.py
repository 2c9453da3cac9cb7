"""Variables that are made once and then found by name: `get_variable` and templates."""

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from graphdiff.graph import (
    DType,
    GraphKeys,
    Tensor,
    TensorShape,
    add_to_collection,
    as_dtype,
    control_dependencies,
    convert_to_tensor,
    dtypes,
    get_collection,
    get_default_graph,
    name_scope,
)
from graphdiff.graph.scopes import kept_by
from graphdiff.ops.state.initializers import GlorotUniform, Zeros
from graphdiff.ops.state.scopes import (
    AUTO_REUSE,
    VariableScope,
    full_name,
    get_variable_scope,
    refuse_partitioner,
    unique_scope_name,
    variable_scope,
)
from graphdiff.ops.state.variables import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    is_trainable,
    trainable_variables,
)


class _Shared(dict[str, Variable]):
    """The variables that `get_variable` has made in one graph."""


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Iterable[Any] | None = None,
    caching_device: Any = None,
    partitioner: None = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """The variable `name` of the current variable scope: a new one, or under `reuse` the one that exists.

    `initializer` is a function of the shape and dtype, or else the initial value, and then no shape is given. What
    `regularizer` makes of the variable joins `GraphKeys.REGULARIZATION_LOSSES`. The scope supplies what is `None`.
    """
    if not isinstance(name, str):
        raise TypeError(f"a variable's name must be a string, not {name!r}")
    scope = get_variable_scope()
    if dtype is not None and initializer is not None and not callable(initializer):
        given = convert_to_tensor(initializer).dtype
        if given is not as_dtype(dtype):
            raise ValueError(f"the initializer of '{name}' is {given.name}, but its dtype is {as_dtype(dtype).name}")
    inheritable = {
        "dtype": dtype,
        "initializer": initializer,
        "regularizer": regularizer,
        "caching_device": caching_device,
        "use_resource": use_resource,
        "constraint": constraint,
        "custom_getter": custom_getter,
    }
    options = {key: getattr(scope, key) if value is None else value for key, value in inheritable.items()}
    getter = options.pop("custom_getter")
    if getter is not None and not callable(getter):
        raise ValueError(f"custom_getter must be a function, not {getter!r}")
    if getter is not None and not _takes(getter, "constraint"):
        del options["constraint"]  # The getter is older than this argument.
    with name_scope(None):
        return (_find_or_make if getter is None else partial(getter, _find_or_make))(
            name=full_name(scope, name),
            shape=shape,
            reuse=scope.reuse,
            trainable=is_trainable(trainable, synchronization),
            collections=collections,
            partitioner=partitioner,
            validate_shape=validate_shape,
            synchronization=synchronization,
            aggregation=aggregation,
            **options,
        )


def _takes(function: Any, keyword: str) -> bool:
    parameters = inspect.signature(function).parameters.values()
    return any(x.name == keyword or x.kind is x.VAR_KEYWORD for x in parameters)


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = False,
    collections: Iterable[Any] | None = None,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """`get_variable` for a variable in `GraphKeys.LOCAL_VARIABLES`. As in TensorFlow, it is never trainable."""
    keys = [*(collections or ()), GraphKeys.LOCAL_VARIABLES]
    return get_variable(name, shape, dtype, initializer, regularizer, False, keys, *args, **kwargs)


def no_regularizer(_: Any) -> None:
    """A regulariser that adds no loss, to override that of a scope."""


def _find_or_make(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: bool | None = None,
    collections: Iterable[Any] | None = None,
    caching_device: Any = None,
    partitioner: None = None,
    validate_shape: bool = True,
    **options: Any,
) -> Variable:
    """What a custom getter receives as its `getter`."""
    refuse_partitioner(partitioner)
    is_value = initializer is not None and not callable(initializer)
    if is_value and shape is not None:
        raise ValueError(f"variable '{name}': If initializer is a constant, do not specify shape")
    shape, dtype, shared = TensorShape(shape), as_dtype(dtype), kept_by(get_default_graph(), _Shared)
    if name in shared:
        return _checked(shared[name], name, shape, dtype, reuse)
    if reuse and reuse is not AUTO_REUSE:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with tf.get_variable().\n"
            "  Did you mean to set reuse=tf.AUTO_REUSE in its variable_scope?"
        )
    start, dtype = (initializer, None) if is_value else _initial_value(name, initializer, shape, dtype)
    variable = shared[name] = Variable(
        start, trainable, collections, validate_shape, caching_device, name, dtype=dtype, shape=shape, **options
    )
    if regularizer is not None:
        with control_dependencies(None), name_scope(f"{variable.op.name}/Regularizer/"):
            loss = regularizer(variable)
        if loss is not None:
            add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _checked(found: Variable, name: str, shape: TensorShape, dtype: DType, reuse: Any) -> Variable:
    origin = f"\n  created at {found.op.source}"
    if reuse is False:
        hint = "Did you mean to set reuse=True or reuse=tf.AUTO_REUSE in its variable_scope?"
        raise ValueError(f"Variable {name} already exists, disallowed.{origin}\n  {hint}")
    if not shape.is_compatible_with(found.shape):
        raise ValueError(f"Trying to share variable {name} with shape {shape}, but it has {found.shape}.{origin}")
    if dtype is not found.dtype:
        raise ValueError(f"Trying to share variable {name} as {dtype.name}, but it is {found.dtype.name}.{origin}")
    return found


def _initial_value(name: str, initializer: Any, shape: TensorShape, dtype: DType) -> tuple[Callable[[], Tensor], Any]:
    """A function that gives the value, and the dtype that it must have."""
    if initializer is None:
        if dtype.is_complex:
            raise ValueError(f"variable '{name}' needs an initializer: {dtype.name} has no default one")
        initializer = GlorotUniform if dtype.is_floating else Zeros
    if isinstance(initializer, type):
        initializer = initializer()
    signature = inspect.signature(initializer)
    if shape.is_fully_defined():
        whole = {"partition_info": None} if "partition_info" in signature.parameters else {}
        return partial(initializer, shape.as_list(), dtype=dtype, **whole), dtype
    try:
        signature.bind()
    except TypeError:
        raise ValueError(f"the shape of the new variable '{name}' must be fully defined, not {shape}") from None
    return initializer, None


class Template:
    """What `make_template` gives: a function that makes its variables in the first call, and shares them after."""

    def __init__(self, name: str, func: Any, create_scope_now: bool, unique_name: str | None, getter: Any) -> None:
        if name is None:
            raise ValueError("a template needs a name")
        self.name, self.func = name, func
        self._unique_name, self._getter, self._has_run = unique_name, getter, False
        self.variable_scope: VariableScope | None = None
        if create_scope_now:
            name = unique_name or unique_scope_name(name)
            with variable_scope(name, custom_getter=getter, auxiliary_name_scope=False) as self.variable_scope:
                pass

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.variable_scope is None:
            with variable_scope(self._unique_name, self.name, custom_getter=self._getter) as self.variable_scope:
                return self._call(args, kwargs)
        with variable_scope(self.variable_scope, reuse=self._has_run):
            return self._call(args, kwargs)

    def _call(self, args: Any, kwargs: Any) -> Any:
        is_repeat, count, self._has_run = self._has_run, len(trainable_variables()), True
        try:
            result = self.func(*args, **kwargs)
        except BaseException:
            self._has_run = is_repeat
            raise
        if is_repeat and (made := trainable_variables()[count:]):
            raise ValueError(
                f"template '{self.name}' made trainable variables after its first call: {made}\n"
                "  Use tf.get_variable, not tf.Variable."
            )
        return result

    @property
    def variable_scope_name(self) -> str | None:
        """The name of its scope, with a slash at the end, once it has one."""
        scope = self.variable_scope
        return None if scope is None else scope.name and scope.name.removesuffix("/") + "/"

    def _collected(self, key: str) -> list[Variable]:
        return get_collection(key, self.variable_scope_name) if self._has_run else []

    @property
    def global_variables(self) -> list[Variable]:
        """Its global variables."""
        return self._collected(GraphKeys.GLOBAL_VARIABLES)

    @property
    def local_variables(self) -> list[Variable]:
        """Its local variables."""
        return self._collected(GraphKeys.LOCAL_VARIABLES)

    @property
    def trainable_variables(self) -> list[Variable]:
        """Its trainable variables."""
        return self._collected(GraphKeys.TRAINABLE_VARIABLES)

    @property
    def non_trainable_variables(self) -> list[Variable]:
        """Its global variables that are not trainable."""
        return [variable for variable in self.global_variables if not variable.trainable]

    @property
    def variables(self) -> list[Variable]:
        """Its global and local variables."""
        return self.global_variables + self.local_variables


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """`func_`, wrapped so that all its calls share the variables that it asks `get_variable` for.

    Its scope is `name_` made unique, or exactly `unique_name_`. It opens where the first call is, or here with
    `create_scope_now_`. `kwargs` go to every call.
    """
    return Template(
        name_, partial(func_, **kwargs) if kwargs else func_, create_scope_now_, unique_name_, custom_getter_
    )
