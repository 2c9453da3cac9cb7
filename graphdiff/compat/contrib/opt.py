"""More optimizers: `tf.contrib.opt`."""

from typing import Any

import graphdiff as tf
from graphdiff.train.scipy_interface import ScipyOptimizerInterface

__all__ = ["AdamWOptimizer", "NadamOptimizer", "ScipyOptimizerInterface"]


class NadamOptimizer(tf.train.AdamOptimizer):
    """Adam with Nesterov's momentum. A sparse gradient is made dense."""

    def _apply_rule(self, grad: Any, var: tf.Variable) -> tf.Tensor:
        grad = tf.convert_to_tensor(grad)
        step_size, beta1, beta2, epsilon = self._scalars_in(var.dtype)
        _, mean, square = self._with_slots(var, "m", "v")
        m = mean.assign_add((grad - mean) * (1 - beta1))
        v = square.assign_add((grad * grad - square) * (1 - beta2))
        return var.assign_sub(step_size * (beta1 * m + (1 - beta1) * grad) / (tf.sqrt(v) + epsilon))


class AdamWOptimizer(tf.train.AdamOptimizer):
    """Adam, after each variable has lost the share `weight_decay` of itself. The learning rate does not scale that.

    With a sparse gradient, only its rows decay.
    """

    def __init__(
        self,
        weight_decay: Any,
        learning_rate: Any = 0.001,
        beta1: Any = 0.9,
        beta2: Any = 0.999,
        epsilon: Any = 1e-8,
        use_locking: bool = False,
        name: str = "AdamW",
    ) -> None:
        super().__init__(learning_rate, beta1, beta2, epsilon, use_locking, name)
        self._weight_decay = weight_decay

    def _apply_rule(self, grad: Any, var: tf.Variable) -> tf.Tensor:
        decay = var * tf.cast(self._as_scalar(self._weight_decay), var.dtype)
        if isinstance(grad, tf.IndexedSlices):
            is_named = tf.unsorted_segment_sum(tf.ones_like(grad.indices), grad.indices, var.shape[0]) > 0
            decay = tf.where(is_named, decay, tf.zeros_like(decay))
        with tf.control_dependencies([var.assign_sub(decay)]):
            return super()._apply_rule(grad, var)
