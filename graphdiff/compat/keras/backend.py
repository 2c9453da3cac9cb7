"""What Keras's layers take as their defaults: `tf.keras.backend`."""

import graphdiff as tf
from graphdiff.graph.scopes import kept_by

__all__ = ["clear_session", "epsilon", "floatx", "learning_phase", "set_floatx", "set_learning_phase"]

_settings = {"floatx": "float32"}


class _Phase:
    """One graph's learning phase."""

    value: tf.Tensor | int | None = None


def learning_phase() -> tf.Tensor | int:
    """Whether layers that are given no `training` train: a tensor to feed, false by default, unless it was set."""
    phase = kept_by(tf.get_default_graph(), _Phase)
    if phase.value is None:
        with tf.init_scope(), tf.name_scope(""):
            phase.value = tf.placeholder_with_default(False, [], "keras_learning_phase")
    return phase.value


def set_learning_phase(value: int) -> None:
    """Fix `learning_phase` at 0 or 1, for the layers of this graph that are called from now on."""
    if value not in (0, 1):
        raise ValueError(f"the learning phase must be 0 or 1, not {value!r}")
    kept_by(tf.get_default_graph(), _Phase).value = value


def clear_session() -> None:
    """Start again with an empty default graph."""
    tf.reset_default_graph()


def floatx() -> str:
    """The dtype of the variables of a layer that has neither a dtype nor an input yet."""
    return _settings["floatx"]


def set_floatx(value: str) -> None:
    """Set `floatx` to "float16", "float32" or "float64"."""
    if value not in ("float16", "float32", "float64"):
        raise ValueError(f"floatx must be 'float16', 'float32' or 'float64', not {value!r}")
    _settings["floatx"] = str(value)


def epsilon() -> float:
    """What the losses keep divisors and probabilities away from zero by."""
    return 1e-7
