"""Running graphs: prune, order the effects, cut into stages, lower, compile and call."""

from graphdiff.session.config import ConfigProto, GPUOptions, GraphOptions, OptimizerOptions
from graphdiff.session.session import InteractiveSession, Session
