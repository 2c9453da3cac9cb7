"""Penalties on weights: `tf.keras.regularizers`."""

import math
from typing import Any

import graphdiff as tf
from graphdiff.compat.keras.lookup import look_up

__all__ = ["L1", "L1L2", "L2", "get", "l1", "l1_l2", "l2"]


class L1L2:
    """`l1 * sum(abs(x)) + l2 * sum(x**2)`."""

    def __init__(self, l1: float | None = 0.0, l2: float | None = 0.0) -> None:
        self.l1, self.l2 = float(l1 or 0), float(l2 or 0)
        if not math.isfinite(self.l1 + self.l2):
            raise ValueError(f"a regulariser's factors must be finite, not {l1} and {l2}")

    def __call__(self, x: Any) -> tf.Tensor:
        x = tf.convert_to_tensor(x)
        terms = [
            factor * tf.reduce_sum(size(x)) for factor, size in [(self.l1, tf.abs), (self.l2, tf.square)] if factor
        ]
        return tf.add_n(terms) if terms else tf.zeros([], x.dtype)


class L1(L1L2):
    """`l1 * sum(abs(x))`. `l` is an older name for `l1`."""

    def __init__(self, l1: float = 0.01, *, l: float | None = None) -> None:  # noqa: E741
        super().__init__(l1=l1 if l is None else l)


class L2(L1L2):
    """`l2 * sum(x**2)`. `l` is an older name for `l2`."""

    def __init__(self, l2: float = 0.01, *, l: float | None = None) -> None:  # noqa: E741
        super().__init__(l2=l2 if l is None else l)


l1, l2 = L1, L2


def l1_l2(l1: float = 0.01, l2: float = 0.01) -> L1L2:
    """Both penalties."""
    return L1L2(l1, l2)


def get(identifier: Any) -> Any:
    """A regulariser from its name, itself or `None`."""
    return look_up(identifier, globals(), "regularizer")() if isinstance(identifier, str) else identifier
