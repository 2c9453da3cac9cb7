"""`tf.nn.rnn_cell`."""

from graphdiff.compat.rnn.cells import BasicLSTMCell, BasicRNNCell, GRUCell, LSTMCell, LSTMStateTuple, RNNCell
from graphdiff.compat.rnn.wrappers import DropoutWrapper, MultiRNNCell, ResidualWrapper

__all__ = ["BasicLSTMCell", "BasicRNNCell", "DropoutWrapper", "GRUCell", "LSTMCell", "LSTMStateTuple"]
__all__ += ["MultiRNNCell", "RNNCell", "ResidualWrapper"]
