"""`tf.contrib.slim`: the names of `contrib.layers` and of `contrib.framework` together."""

from graphdiff.compat.contrib import layers  # noqa: F401
from graphdiff.compat.contrib.framework import *  # noqa: F403
from graphdiff.compat.contrib.layers import *  # noqa: F403
