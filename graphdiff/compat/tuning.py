"""The parts of `tf.config` that tune TensorFlow's runtime."""

from typing import Any

import graphdiff as tf
from graphdiff.compat.namespaces import Namespace


def set_memory_growth(device: Any, enable: bool) -> None:
    """No effect: device memory is always taken as it is needed."""


def get_memory_growth(device: Any) -> bool:
    """Always true."""
    return True


def set_jit(enabled: bool | str) -> None:
    """No effect: every run is compiled."""


def set_experimental_options(options: dict[str, Any]) -> None:
    """No effect: these choose among TensorFlow's graph rewrites."""


def enable_op_determinism() -> None:
    """No effect: runs are always repeatable."""


experimental = Namespace(
    "config.experimental",
    list_physical_devices=tf.config.list_physical_devices,
    set_memory_growth=set_memory_growth,
    get_memory_growth=get_memory_growth,
    enable_op_determinism=enable_op_determinism,
)
optimizer = Namespace("config.optimizer", set_jit=set_jit, set_experimental_options=set_experimental_options)
