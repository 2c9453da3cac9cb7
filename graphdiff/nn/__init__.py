"""The layers and activations of neural networks: `tf.nn`."""

from graphdiff import _lazy, _surface
from graphdiff.ops.arrays.sorting import in_top_k, top_k
from graphdiff.ops.image.blocks import depth_to_space, space_to_depth
from graphdiff.ops.linalg.norms import l2_normalize
from graphdiff.ops.nn.activations import (
    elu,
    leaky_relu,
    relu,
    relu6,
    selu,
    sigmoid,
    silu,
    softplus,
    softsign,
    tanh,
)
from graphdiff.ops.nn.activations import silu as swish
from graphdiff.ops.nn.batch_norm import fused_batch_norm
from graphdiff.ops.nn.bias import bias_add, xw_plus_b
from graphdiff.ops.nn.convolution import (
    atrous_conv2d,
    conv1d,
    conv1d_transpose,
    conv2d,
    conv2d_backprop_filter,
    conv2d_backprop_input,
    conv2d_transpose,
    conv3d,
    conv3d_transpose,
    convolution,
    depthwise_conv2d,
    separable_conv2d,
)
from graphdiff.ops.nn.cross_entropy import (
    sigmoid_cross_entropy_with_logits,
    sparse_softmax_cross_entropy_with_logits,
    weighted_cross_entropy_with_logits,
)
from graphdiff.ops.nn.dropout import dropout
from graphdiff.ops.nn.embedding import embedding_lookup
from graphdiff.ops.nn.morphology import dilation2d
from graphdiff.ops.nn.normalization import (
    batch_normalization,
    l2_loss,
    local_response_normalization,
    moments,
)
from graphdiff.ops.nn.normalization import local_response_normalization as lrn
from graphdiff.ops.nn.pooling import (
    avg_pool,
    avg_pool1d,
    avg_pool3d,
    max_pool,
    max_pool1d,
    max_pool2d,
    max_pool3d,
    pool,
)
from graphdiff.ops.nn.pooling import avg_pool as avg_pool2d
from graphdiff.ops.nn.prelu import prelu
from graphdiff.ops.nn.softmax import (
    log_softmax,
    softmax,
    softmax_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits_v2,
)

__all__ = _surface.exported(globals())
__getattr__, __dir__ = _lazy.lazy_names(
    globals(),
    {
        "compat.composites": "crelu zero_fraction",
        "compat.rnn": "rnn_cell",
        "compat.rnn.unrolling": "bidirectional_dynamic_rnn dynamic_rnn static_bidirectional_rnn static_rnn",
    },
)
