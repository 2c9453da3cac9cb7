"""Initialisers and regularisers, and the variables of `contrib`'s layers."""

import math
from collections.abc import Callable
from typing import Any

import graphdiff as tf

_TRUNCATION_ALLOWANCE = 1.3 * 0.87962566103423978**2
"""`contrib` widens a truncated normal's variance by 1.3, where `variance_scaling` corrects it exactly."""


def variance_scaling_initializer(
    factor: float = 2.0, mode: str = "FAN_IN", uniform: bool = False, seed: int | None = None, dtype: Any = tf.float32
) -> Any:
    """Values with a variance of `factor` over the fan. `mode` is "FAN_IN", "FAN_OUT" or "FAN_AVG"."""
    scale, distribution = (factor, "uniform") if uniform else (factor * _TRUNCATION_ALLOWANCE, "truncated_normal")
    return tf.variance_scaling_initializer(scale, mode.lower(), distribution, seed, dtype)


def xavier_initializer(uniform: bool = True, seed: int | None = None, dtype: Any = tf.float32) -> Any:
    """Glorot's initialiser."""
    return variance_scaling_initializer(1.0, "FAN_AVG", uniform, seed, dtype)


def _regularizer(scale: Any, scope: str | None, size: Callable[[Any], tf.Tensor]) -> Callable[[Any], Any]:
    if not tf.is_tensor(scale) and not 0 <= scale < math.inf:
        raise ValueError(f"a regulariser's scale must be finite and at least 0, not {scale}")

    def penalty(weights: Any) -> tf.Tensor | None:
        with tf.name_scope(scope, "regularizer", [weights]):
            return scale * size(weights) if tf.is_tensor(scale) or scale else None

    return penalty


def l1_regularizer(scale: Any, scope: str | None = None) -> Callable[[Any], Any]:
    """`scale * sum(abs(weights))`."""
    return _regularizer(scale, scope, lambda weights: tf.reduce_sum(tf.abs(weights)))


def l2_regularizer(scale: Any, scope: str | None = None) -> Callable[[Any], Any]:
    """`scale * sum(weights**2) / 2`."""
    return _regularizer(scale, scope, tf.nn.l2_loss)


def l1_l2_regularizer(scale_l1: Any = 1.0, scale_l2: Any = 1.0, scope: str | None = None) -> Callable[[Any], Any]:
    """Both penalties."""
    return sum_regularizer([l1_regularizer(scale_l1), l2_regularizer(scale_l2)], scope)


def sum_regularizer(regularizer_list: list[Any], scope: str | None = None) -> Callable[[Any], Any]:
    """The sum of several penalties, of which any may be `None`."""

    def penalty(weights: Any) -> tf.Tensor | None:
        terms = [regularizer(weights) for regularizer in regularizer_list if regularizer is not None]
        terms = [term for term in terms if term is not None]
        return tf.add_n(terms, scope) if terms else None

    return penalty


def apply_regularization(regularizer: Callable[[Any], Any], weights_list: list[Any] | None = None) -> tf.Tensor:
    """The sum of the penalties on these weights, or on `GraphKeys.WEIGHTS`. It joins the regularisation losses."""
    weights = weights_list or tf.get_collection(tf.GraphKeys.WEIGHTS)
    if not weights:
        raise ValueError("there are no weights to regularise")
    penalties = [penalty for penalty in map(regularizer, weights) if penalty is not None]
    total = tf.add_n(penalties or [tf.zeros([], weights[0].dtype)])
    tf.add_to_collection(tf.GraphKeys.REGULARIZATION_LOSSES, total)
    return total


def model_collections(name: str, variables_collections: Any) -> list[Any]:
    """`variables_collections` is a list of further collections, or a dict with one for each name."""
    extra = variables_collections.get(name) if isinstance(variables_collections, dict) else variables_collections
    return [tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.MODEL_VARIABLES, *(extra or ())]


def model_variable(name: str, shape: Any, dtype: Any, variables_collections: Any, **options: Any) -> Any:
    """`get_variable`, for one that also joins `model_collections`."""
    return tf.get_variable(name, shape, dtype, collections=model_collections(name, variables_collections), **options)


def finish(outputs: tf.Tensor, activation_fn: Any, outputs_collections: Any) -> tf.Tensor:
    """How every layer ends: it applies the activation, and collects the result."""
    outputs = outputs if activation_fn is None else activation_fn(outputs)
    tf.add_to_collections(outputs_collections or (), outputs)
    return outputs
