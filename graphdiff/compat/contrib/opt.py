"""Optimizers that are driven from Python: `tf.contrib.opt`."""

from graphdiff.train.scipy_interface import ScipyOptimizerInterface

__all__ = ["ScipyOptimizerInterface"]
