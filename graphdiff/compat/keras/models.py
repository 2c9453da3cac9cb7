"""Layers that are made of layers: `tf.keras.models`. Train them with `tf.train`."""

from collections.abc import Iterable
from typing import Any, NoReturn

import graphdiff as tf
from graphdiff.compat.keras.backend import floatx
from graphdiff.compat.keras.layers import InputLayer, Layer

__all__ = ["Model", "Sequential"]


class Model(Layer):
    """A layer to subclass, whose attributes are other layers."""

    def __init__(self, *tensors: Any, name: str | None = None, **kwargs: Any) -> None:
        if tensors or "inputs" in kwargs:
            raise NotImplementedError("Model(inputs, outputs) is not supported: use a Sequential, or subclass Model")
        super().__init__(name=name, **kwargs)

    def compile(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Refused, as is all of Keras's own training."""
        raise NotImplementedError("compile and fit are not supported: call the model on a tensor, and use tf.train")

    @property
    def layers(self) -> list[Layer]:
        """The layers that it holds itself."""
        return [x for x in dict.fromkeys(super()._held()) if isinstance(x, Layer)]

    def _held(self) -> list[Any]:
        return [*self.layers, *super()._held()]

    @property
    def weights(self) -> list[tf.Variable]:
        """All its variables, layer by layer."""
        return [x for x in self._parts() if isinstance(x, tf.Variable)]

    variables = weights


class Sequential(Model):
    """A chain of layers. If the first has an `input_shape`, it is built at once, from `input` to `output`."""

    def __init__(self, layers: Iterable[Layer] | None = None, name: str | None = None) -> None:
        super().__init__(name=name)
        self._chain: list[Layer] = []
        for layer in layers or ():
            self.add(layer)

    def add(self, layer: Layer) -> None:
        """Put a layer at the end."""
        if not isinstance(layer, Layer):
            raise TypeError(f"a Sequential takes layers, not {layer!r}")
        if not self._chain and layer.batch_input_shape.ndims is not None:
            dtype = layer.dtype or floatx()
            self.input = self.output = tf.placeholder(dtype, layer.batch_input_shape, f"{layer.name}_input")
        if not isinstance(layer, InputLayer):
            self._chain.append(layer)
            if hasattr(self, "output"):
                self.output = layer(self.output)

    def build(self, input_shape: Any) -> None:
        """Make the variables of all the layers now, and not in the first call."""
        self.call(tf.placeholder(self.dtype or floatx(), input_shape))
        self.built = True

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        self.built = True  # The layers build themselves as the input reaches them.
        return super().__call__(inputs, *args, **kwargs)

    def call(self, inputs: Any) -> Any:
        for layer in self._chain:
            inputs = layer(inputs)
        return inputs
