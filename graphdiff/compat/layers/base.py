"""Objects that make their variables when they are first called."""

import inspect
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import graphdiff as tf
from graphdiff.graph.nest import flatten
from graphdiff.graph.scopes import kept_by


class _NameCounts(Counter[str]):
    """How many layers of one graph have taken each default name."""


def _unique_layer_name(base: str) -> str:
    counts = kept_by(tf.get_default_graph(), _NameCounts)
    counts[base] += 1
    return base if counts[base] == 1 else f"{base}_{counts[base] - 1}"


def _snake_case(name: str) -> str:
    words = re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name.lstrip("_"))
    return words.lower().replace("__", "_")


def known_extent(shape: Any, layer: "Layer", axis: int = -1) -> int:
    """An extent of a layer's input that decides the shape of a variable."""
    shape = tf.TensorShape(shape)
    extent = tf.dimension_value(shape[axis]) if shape.ndims else None
    if extent is None:
        raise ValueError(f"layer '{layer.name}' needs to know axis {axis} of its input, whose shape is {shape}")
    return extent


class Layer:
    """A Keras layer. A subclass makes variables in `build`, with `add_weight`, and computes in `call`.

    Layers and variables that are its attributes, also inside lists and dicts, count among its weights.
    """

    def __init__(
        self,
        trainable: bool = True,
        name: Any = None,
        dtype: Any = None,
        activity_regularizer: Any = None,
        input_shape: Any = None,
        input_dim: int | None = None,
    ) -> None:
        self._base_name = getattr(name, "name", name) or _snake_case(type(self).__name__)
        self._name = self._base_name if name else _unique_layer_name(self._base_name)
        self._dtype = None if dtype is None else tf.as_dtype(dtype).name
        self._expected_shape = tf.TensorShape(None)
        if input_shape is not None or input_dim is not None:
            self._expected_shape = tf.TensorShape([None, *(input_shape or [input_dim])])
        self.trainable, self.activity_regularizer, self.built = trainable, activity_regularizer, False
        self._weights: list[tf.Variable] = []
        self._losses: list[tf.Tensor] = []
        self._updates: list[Any] = []

    @property
    def name(self) -> str:
        """The given name, or one made from that of the class."""
        return self._name

    @property
    def dtype(self) -> str | None:
        """The default dtype of its variables: the given one, or that of its first input."""
        return self._dtype

    def build(self, input_shape: Any) -> None:
        """Make the variables."""
        self.built = True

    def call(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the output."""
        return inputs

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        with tf.name_scope(self.name, values=flatten(inputs)):
            return self._build_and_call(inputs, args, kwargs)

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """The same as calling the layer."""
        return self(inputs, *args, **kwargs)

    def _build_and_call(self, inputs: Any, args: Any, kwargs: Any) -> Any:
        inputs = tf.nest.map_structure(lambda x: tf.convert_to_tensor(x) if hasattr(x, "ndim") else x, inputs)
        first = next((x for x in flatten(inputs) if tf.is_tensor(x)), None)
        if first is not None:
            self._dtype = self._dtype or first.dtype.name
            self._expected_shape.assert_is_compatible_with(first.shape)
        if not self.built:
            self.build(tf.nest.map_structure(lambda x: getattr(x, "shape", None), inputs))
            self.built = True
        if "training" in kwargs and not self._call_takes("training"):
            del kwargs["training"]
        outputs = self.call(inputs, *args, **kwargs)
        if self.activity_regularizer is not None:
            for output in flatten(outputs):
                batch = tf.cast(tf.shape(output)[0], output.dtype)
                self.add_loss(self.activity_regularizer(output) / batch)
        return outputs

    def _call_takes(self, keyword: str) -> bool:
        parameters = inspect.signature(self.call).parameters
        return keyword in parameters or (keyword == "training" and "kwargs" in parameters)

    def add_weight(
        self,
        name: str | None = None,
        shape: Any = None,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
    ) -> Any:
        """A variable of this layer. What `regularizer` makes of it joins `losses`."""
        options = {
            "shape": tf.TensorShape(() if shape is None else shape),
            "dtype": tf.as_dtype(dtype or self.dtype or tf.keras.backend.floatx()),
            "initializer": tf.keras.initializers.get(initializer),
            "regularizer": tf.keras.regularizers.get(regularizer),
            "trainable": (trainable is None or trainable) and self.trainable,
            "constraint": constraint,
        }
        self._weights.append(self._make_weight(name or "Variable", **options))
        return self._weights[-1]

    add_variable = add_weight

    def _make_weight(
        self, name: str, shape: Any, dtype: Any, initializer: Any, regularizer: Any, **options: Any
    ) -> Any:
        initializer = initializer or (tf.glorot_uniform_initializer if dtype.is_floating else tf.zeros_initializer)()
        variable = tf.Variable(lambda: initializer(shape.as_list(), dtype=dtype), name=name, dtype=dtype, **options)
        if regularizer is not None:
            with tf.control_dependencies(None):
                self.add_loss(regularizer(variable))
        return variable

    def add_loss(self, losses: Any) -> None:
        """Add to `losses`."""
        self._losses += [loss for loss in flatten(losses) if loss is not None]

    def add_update(self, updates: Any) -> None:
        """Add to `updates`."""
        self._updates += flatten(updates)

    def _parts(self, only_trainable: bool = False) -> list[Any]:
        """This layer, and the layers and variables that it holds at any depth."""
        found: dict[Any, None] = {}
        waiting: list[Any] = [self]
        while waiting:
            part = waiting.pop()
            if part not in found and (part.trainable or not only_trainable):
                found[part] = None
                held = flatten(vars(part)) if isinstance(part, Layer) else []
                waiting += [x for x in reversed(held) if isinstance(x, Layer | tf.Variable)]
        return list(found)

    @property
    def trainable_weights(self) -> list[tf.Variable]:
        """The variables to train. A layer whose `trainable` is false gives none."""
        return [x for x in self._parts(only_trainable=True) if isinstance(x, tf.Variable)]

    @property
    def non_trainable_weights(self) -> list[tf.Variable]:
        """Its other variables."""
        trained = set(self.trainable_weights)
        return [x for x in self._parts() if isinstance(x, tf.Variable) and x not in trained]

    @property
    def weights(self) -> list[tf.Variable]:
        """All its variables."""
        return self.trainable_weights + self.non_trainable_weights

    variables, trainable_variables, non_trainable_variables = weights, trainable_weights, non_trainable_weights

    @property
    def losses(self) -> list[tf.Tensor]:
        """What its regularisers have given."""
        return [loss for x in self._parts() if isinstance(x, Layer) for loss in x._losses]

    @property
    def updates(self) -> list[Any]:
        """The ops to run with each step of training."""
        return [update for x in self._parts() if isinstance(x, Layer) for update in x._updates]


class ScopedLayer(Layer):
    """A layer whose variables come from `tf.get_variable`, and whose losses and updates join the graph's collections.

    It keeps the variable scope of its first call, which is its name made unique unless `scope` is given there.
    """

    def __init__(
        self,
        trainable: bool = True,
        name: Any = None,
        dtype: Any = None,
        _scope: Any = None,
        _reuse: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, dtype, **kwargs)
        self._reuse = _reuse
        self._scope: Any = None
        if _scope:
            self._capture_scope(_scope)

    @property
    def scope_name(self) -> str:
        """The name of its variable scope."""
        if self._scope is None:
            raise ValueError(f"layer '{self.name}' has no scope until it is called")
        return self._scope.name

    def _capture_scope(self, scope: Any) -> None:
        if self._scope is None:
            with tf.variable_scope(scope or (self._base_name if self._reuse else None), self._base_name) as self._scope:
                pass

    @contextmanager
    def _in_scope(self) -> Iterator[Any]:
        with (
            tf.variable_scope(self._scope, reuse=self.built or self._reuse, auxiliary_name_scope=False) as scope,
            tf.name_scope(scope.original_name_scope),
        ):
            yield scope

    def __call__(self, inputs: Any, *args: Any, scope: Any = None, **kwargs: Any) -> Any:
        graph = next((x.graph for x in flatten(inputs) if tf.is_tensor(x)), tf.get_default_graph())
        with graph.as_default():
            self._capture_scope(scope)
            with self._in_scope() as opened:
                return self._build_and_call(
                    inputs, args, kwargs | {"scope": opened} if self._call_takes("scope") else kwargs
                )

    def _make_weight(self, name: str, *args: Any, **options: Any) -> Any:
        self._capture_scope(None)
        collected = tf.get_collection_ref(tf.GraphKeys.REGULARIZATION_LOSSES)
        before = len(collected)
        with self._in_scope():
            variable = tf.get_variable(name, *args, **options)
        self._losses += collected[before:]
        return variable

    def add_loss(self, losses: Any) -> None:
        before = len(self._losses)
        super().add_loss(losses)
        tf.get_collection_ref(tf.GraphKeys.REGULARIZATION_LOSSES).extend(self._losses[before:])

    def add_update(self, updates: Any) -> None:
        super().add_update(updates)
        tf.get_collection_ref(tf.GraphKeys.UPDATE_OPS).extend(flatten(updates))


def as_function(layer_class: type[ScopedLayer]) -> Any:
    """The function that makes such a layer and calls it once: its arguments, between `inputs` and `reuse`."""
    own = list(inspect.signature(layer_class).parameters.values())[:-1]
    if "training" in inspect.signature(layer_class.call).parameters:
        place = next(n for n, parameter in enumerate(own) if parameter.name in ("trainable", "name"))
        own.insert(place, inspect.Parameter("training", own[0].kind, default=False))
    place = 1 + next(n for n, parameter in enumerate(own) if parameter.name == "name")
    own.insert(place, inspect.Parameter("reuse", own[0].kind, default=None))
    signature = inspect.Signature([inspect.Parameter("inputs", own[0].kind), *own])

    def function(*args: Any, **kwargs: Any) -> tf.Tensor:
        given = dict(signature.bind(*args, **kwargs).arguments)
        inputs, training = tf.convert_to_tensor(given.pop("inputs")), given.pop("training", False)
        with inputs.graph.as_default():
            layer = layer_class(_scope=given.get("name"), _reuse=given.pop("reuse", None), **given)
        return layer(inputs, training=training)

    vars(function)["__signature__"], function.__doc__ = signature, layer_class.__doc__
    function.__name__ = function.__qualname__ = _snake_case(layer_class.__name__)
    return function
