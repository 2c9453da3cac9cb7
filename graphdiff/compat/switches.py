"""TensorFlow's switches between its two generations. graphdiff always builds graphs, with one kind of each thing."""

from contextlib import AbstractContextManager
from typing import Any

import graphdiff as tf


def disable_v2_behavior() -> None:
    """Make shapes give `Dimension`s again. Everything else already behaves as in TensorFlow 1."""
    tf.disable_v2_tensorshape()


def executing_eagerly() -> bool:
    """Always false."""
    return False


def disable_eager_execution() -> None:
    """No effect: there is no eager mode."""


def disable_tensor_equality() -> None:
    """No effect: `==` on tensors is always identity."""


def enable_resource_variables() -> None:
    """No effect: there is one kind of variable."""


def enable_control_flow_v2() -> None:
    """No effect: there is one kind of `cond` and `while_loop`."""


disable_resource_variables, disable_control_flow_v2 = enable_resource_variables, enable_control_flow_v2


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    """New ops ask for the device that `op`, a tensor, variable or op, asks for."""
    return tf.get_default_graph().colocate_with(op, ignore_existing)
