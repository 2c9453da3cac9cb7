"""Small functions that programs call around their models."""

import threading
from collections.abc import Iterable
from typing import Any

import graphdiff as tf
from graphdiff.compat.namespaces import Namespace

dtypes = Namespace(
    "dtypes",
    DType=tf.DType,
    as_dtype=tf.as_dtype,
    cast=tf.cast,
    complex=tf.complex,
    **{name: value for name, value in vars(tf).items() if isinstance(value, tf.DType)},
)


def tables_initializer(name: str = "init_all_tables") -> tf.Operation:
    """An op that does nothing, since there are no lookup tables."""
    return tf.no_op(name)


def assert_variables_initialized(var_list: Iterable[tf.Variable] | None = None) -> tf.Tensor | None:
    """A tensor that raises `FailedPreconditionError` if one of the variables has no value."""
    variables = tf.global_variables() + tf.local_variables() if var_list is None else list(var_list)
    return tf.stack([tf.count_nonzero(variable) for variable in variables]) if variables else None


def assign_moving_average(
    variable: tf.Variable, value: Any, decay: Any, zero_debias: bool = True, name: str | None = None
) -> tf.Tensor:
    """Move `variable` towards `value` by `1 - decay`. With `zero_debias`, its start at zero leaves no trace."""
    rate = tf.cast(1.0 - decay, variable.dtype)
    if not zero_debias:
        return tf.assign_sub(variable, (variable - value) * rate, name=name)
    with tf.variable_scope(None, variable.op.name):
        zeros: dict[str, Any] = {"dtype": variable.dtype, "initializer": tf.zeros_initializer(), "trainable": False}
        biased, step = tf.get_variable("biased", variable.shape, **zeros), tf.get_variable("local_step", [], **zeros)
    average = tf.assign_sub(biased, (biased - value) * rate)
    return tf.assign(variable, average / (1 - (1 - rate) ** tf.assign_add(step, 1)), name=name)


class Coordinator:
    """Lets threads tell each other to stop."""

    def __init__(self) -> None:
        self._stop, self._errors = threading.Event(), list[BaseException]()

    def should_stop(self) -> bool:
        """Whether `request_stop` has been called."""
        return self._stop.is_set()

    def request_stop(self, ex: BaseException | None = None) -> None:
        """Ask all to stop. `join` raises the first exception that is given, unless it only marks the end of input."""
        if ex is not None and not isinstance(ex, tf.errors.OutOfRangeError):
            self._errors.append(ex)
        self._stop.set()

    def join(self, threads: Iterable[threading.Thread] | None = None) -> None:
        """Wait for the threads to end."""
        for thread in threads or ():
            thread.join()
        if self._errors:
            raise self._errors[0]
