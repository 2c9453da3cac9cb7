"""What turns a Keras layer into one of `tf.layers`: variable scopes, collections, and a function to call it by."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import graphdiff as tf
from graphdiff.compat.keras.layers.base import Layer, snake_case
from graphdiff.graph.nest import flatten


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

    def _default_training(self) -> Any:
        return False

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
                if "scope" in inspect.signature(self.call).parameters:
                    kwargs["scope"] = opened
                return self._build_and_call(inputs, args, kwargs)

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


def _function_signature(layer_class: type[ScopedLayer]) -> inspect.Signature:
    """A layer's arguments, with `inputs`, `training` and `reuse` where TensorFlow's function has them."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter("inputs", kind)]
    needs_training = "training" in inspect.signature(layer_class.call).parameters
    for name, parameter in inspect.signature(layer_class).parameters.items():
        if needs_training and name in ("trainable", "name"):
            parameters.append(inspect.Parameter("training", kind, default=False))
            needs_training = False
        if parameter.kind is kind:
            parameters.append(parameter)
        if name == "name":
            parameters.append(inspect.Parameter("reuse", kind, default=None))
    return inspect.Signature(parameters)


def scoped(keras_class: type[Layer]) -> Any:
    """The class in `tf.layers` that computes what a Keras layer does."""
    members = {"__doc__": keras_class.__doc__, "__module__": "graphdiff.compat.layers"}
    return type(keras_class.__name__, (keras_class, ScopedLayer), members)


def class_and_function(keras_class: type[Layer]) -> tuple[Any, Any]:
    """The scoped class, and the function that makes such a layer and calls it once."""
    layer_class = scoped(keras_class)
    signature = _function_signature(layer_class)

    def function(*args: Any, **kwargs: Any) -> tf.Tensor:
        given = dict(signature.bind(*args, **kwargs).arguments)
        inputs, training = tf.convert_to_tensor(given.pop("inputs")), given.pop("training", False)
        with inputs.graph.as_default():
            layer = layer_class(_scope=given.get("name"), _reuse=given.pop("reuse", None), **given)
        return layer(inputs, training=False if training is None else training)

    vars(function)["__signature__"], function.__doc__ = signature, layer_class.__doc__
    function.__name__ = function.__qualname__ = snake_case(layer_class.__name__)
    return layer_class, function
