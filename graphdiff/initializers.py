"""Initialisers of variables: `tf.initializers`."""

from graphdiff.ops.initializers import Constant as constant
from graphdiff.ops.initializers import GlorotNormal as glorot_normal
from graphdiff.ops.initializers import GlorotUniform as glorot_uniform
from graphdiff.ops.initializers import Identity as identity
from graphdiff.ops.initializers import Ones as ones
from graphdiff.ops.initializers import Orthogonal as orthogonal
from graphdiff.ops.initializers import RandomNormal as random_normal
from graphdiff.ops.initializers import RandomUniform as random_uniform
from graphdiff.ops.initializers import TruncatedNormal as truncated_normal
from graphdiff.ops.initializers import UniformUnitScaling as uniform_unit_scaling
from graphdiff.ops.initializers import VarianceScaling as variance_scaling
from graphdiff.ops.initializers import Zeros as zeros
from graphdiff.ops.initializers import he_normal, he_uniform, lecun_normal, lecun_uniform
from graphdiff.ops.state_variables import global_variables_initializer as global_variables
from graphdiff.ops.state_variables import local_variables_initializer as local_variables
from graphdiff.ops.state_variables import variables_initializer as variables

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
