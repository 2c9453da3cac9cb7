"""Probability distributions whose parameters are tensors: `tf.distributions`."""

from graphdiff import _surface
from graphdiff.compat.distributions.base import Distribution, kl_divergence
from graphdiff.compat.distributions.continuous import Laplace, Normal, Uniform
from graphdiff.compat.distributions.discrete import Bernoulli, Categorical

__all__ = _surface.exported(globals())
