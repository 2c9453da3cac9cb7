"""Objects that make their variables when they are first called."""

import inspect
import re
from collections import Counter
from contextvars import ContextVar
from typing import Any

import graphdiff as tf
from graphdiff.compat.keras import backend, initializers, regularizers
from graphdiff.graph.nest import flatten
from graphdiff.graph.scopes import kept_by

_training: ContextVar[Any] = ContextVar("training", default=None)
"""The `training` of the layer that is being called, which the layers inside it inherit."""


class _NameCounts(Counter[str]):
    """How many layers of one graph have taken each default name."""


def _unique_layer_name(base: str) -> str:
    counts = kept_by(tf.get_default_graph(), _NameCounts)
    counts[base] += 1
    return base if counts[base] == 1 else f"{base}_{counts[base] - 1}"


def snake_case(name: str) -> str:
    """A class's name as Keras spells it: `Conv2DTranspose` gives `conv2d_transpose`."""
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
        batch_input_shape: Any = None,
    ) -> None:
        self._base_name = getattr(name, "name", name) or snake_case(type(self).__name__)
        self._name = self._base_name if name else _unique_layer_name(self._base_name)
        self._dtype = None if dtype is None else tf.as_dtype(dtype).name
        if input_shape is not None or input_dim is not None:
            batch_input_shape = [None, *([input_dim] if input_shape is None else input_shape)]
        self.batch_input_shape = tf.TensorShape(batch_input_shape)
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
            self.batch_input_shape.assert_is_compatible_with(first.shape)
        if not self.built:
            self.build(tf.nest.map_structure(lambda x: getattr(x, "shape", None), inputs))
            self.built = True
        outputs = self._call_with_training(inputs, *args, **kwargs)
        if self.activity_regularizer is not None:
            for output in flatten(outputs):
                batch = tf.cast(tf.shape(output)[0], output.dtype)
                self.add_loss(self.activity_regularizer(output) / batch)
        return outputs

    def _call_with_training(self, *args: Any, training: Any = None, **kwargs: Any) -> Any:
        """`call`, which gets `training` if it takes it: the given value, or else that of the enclosing layer."""
        signature = inspect.signature(self.call)
        given = signature.bind_partial(*args, **kwargs).arguments
        training = given.get("training", _training.get() if training is None else training)
        takes_training = "training" in signature.parameters or "kwargs" in signature.parameters
        if training is not None and takes_training and "training" not in given:
            kwargs["training"] = training
        token = _training.set(training)
        try:
            return self.call(*args, **kwargs)
        finally:
            _training.reset(token)

    def _default_training(self) -> Any:
        """What `training` is when no caller gives it."""
        return backend.learning_phase()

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
            "dtype": tf.as_dtype(dtype or self.dtype or backend.floatx()),
            "initializer": initializers.get(initializer),
            "regularizer": regularizers.get(regularizer),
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

    def _held(self) -> list[Any]:
        """The variables among its attributes, and then the layers."""
        members = flatten(vars(self))
        return [x for x in members if isinstance(x, tf.Variable)] + [x for x in members if isinstance(x, Layer)]

    def _parts(self, only_trainable: bool = False) -> list[Any]:
        """This layer, and the layers and variables that it holds at any depth."""
        found: dict[Any, None] = {}
        waiting: list[Any] = [self]
        while waiting:
            part = waiting.pop()
            if part not in found and (part.trainable or not only_trainable):
                found[part] = None
                waiting += reversed(part._held()) if isinstance(part, Layer) else []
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

    def count_params(self) -> int:
        """The number of elements in all its variables."""
        return sum(weight.shape.num_elements() or 0 for weight in self.weights)

    @property
    def losses(self) -> list[tf.Tensor]:
        """What its regularisers have given."""
        return [loss for x in self._parts() if isinstance(x, Layer) for loss in x._losses]

    @property
    def updates(self) -> list[Any]:
        """The ops to run with each step of training."""
        return [update for x in self._parts() if isinstance(x, Layer) for update in x._updates]
