"""Optimizers: `tf.train`."""

from graphdiff.train.adam import AdamOptimizer
from graphdiff.train.global_step import get_global_step, get_or_create_global_step
from graphdiff.train.gradient_descent import GradientDescentOptimizer
from graphdiff.train.optimizer import Optimizer
