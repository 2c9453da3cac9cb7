"""`tf.contrib.rnn`: other names for what is in `tf.nn`."""

from graphdiff.compat.rnn.rnn_cell import *  # noqa: F403
from graphdiff.compat.rnn.unrolling import static_bidirectional_rnn, static_rnn  # noqa: F401
