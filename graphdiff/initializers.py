"""Initialisers of variables: `tf.initializers`."""

from graphdiff.ops.state.initializers import Constant as constant
from graphdiff.ops.state.initializers import GlorotNormal as glorot_normal
from graphdiff.ops.state.initializers import GlorotUniform as glorot_uniform
from graphdiff.ops.state.initializers import Identity as identity
from graphdiff.ops.state.initializers import Ones as ones
from graphdiff.ops.state.initializers import Orthogonal as orthogonal
from graphdiff.ops.state.initializers import RandomNormal as random_normal
from graphdiff.ops.state.initializers import RandomUniform as random_uniform
from graphdiff.ops.state.initializers import TruncatedNormal as truncated_normal
from graphdiff.ops.state.initializers import UniformUnitScaling as uniform_unit_scaling
from graphdiff.ops.state.initializers import VarianceScaling as variance_scaling
from graphdiff.ops.state.initializers import Zeros as zeros
from graphdiff.ops.state.initializers import he_normal, he_uniform, lecun_normal, lecun_uniform
from graphdiff.ops.state.variables import global_variables_initializer as global_variables
from graphdiff.ops.state.variables import local_variables_initializer as local_variables
from graphdiff.ops.state.variables import variables_initializer as variables

__all__ = [
    "constant",
    "global_variables",
    "glorot_normal",
    "glorot_uniform",
    "he_normal",
    "he_uniform",
    "identity",
    "lecun_normal",
    "lecun_uniform",
    "local_variables",
    "ones",
    "orthogonal",
    "random_normal",
    "random_uniform",
    "truncated_normal",
    "uniform_unit_scaling",
    "variables",
    "variance_scaling",
    "zeros",
]
