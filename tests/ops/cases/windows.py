import numpy as np

import graphdiff as tf
from graphdiff import nn
from tests.support.derivatives import Case, uniform
from tests.support.sliding_windows import convolve, depthwise, dilate, pool, transposed

IMAGES, VOLUMES, SIGNALS = uniform((2, 5, 4, 2)), uniform((1, 3, 4, 3, 2)), uniform((2, 7, 2))
FILTER = uniform((3, 2, 2, 3), -0.5, 0.5)


def blocks_to_depth(x):
    return np.concatenate([x[:, i::2, j::2] for i in range(2) for j in range(2)], -1)


def blocks_to_batch(x):
    padded = np.pad(x, [(0, 0), (1, 0), (0, 2), (0, 0)])
    return np.concatenate([padded[:, i::2, j::3] for i in range(2) for j in range(3)])


CASES = [
    Case(
        "conv2d",
        lambda x, w: nn.conv2d(x, w, [1, 2, 1, 1], "SAME", dilations=[1, 1, 2, 1]),
        IMAGES,
        FILTER,
        expect=lambda x, w: convolve(x, w, (2, 1), "SAME", (1, 2)),
        unknown_batch=True,
    ),
    Case(
        "conv2d_transpose",
        lambda y, w: nn.conv2d_transpose(y, w, [-1, 5, 4, 2], 2),
        uniform((2, 3, 2, 3)),
        FILTER,
        expect=lambda y, w: transposed(lambda x: convolve(x, w, 2, "SAME"), IMAGES.shape, y),
        order=2,
    ),
    Case(
        "conv2d_backprop_filter",
        lambda x, y: nn.conv2d_backprop_filter(x, FILTER.shape, y, 1, "VALID"),
        IMAGES,
        uniform((2, 3, 3, 3), -0.3, 0.3),
        expect=lambda x, y: transposed(lambda w: convolve(x, w), FILTER.shape, y),
        order=2,
    ),
    Case(
        "conv1d_and_transpose",
        lambda x, w: nn.conv1d_transpose(nn.conv1d(x, w, 2, "SAME"), w, SIGNALS.shape, 2),
        SIGNALS,
        FILTER[:, 0],
        expect=lambda x, w: transposed(lambda z: convolve(z, w, 2, "SAME"), x.shape, convolve(x, w, 2, "SAME")),
        order=2,
    ),
    Case(
        "conv3d",
        lambda x, w: nn.conv3d(x, w, [1, 1, 2, 1, 1], "VALID"),
        VOLUMES,
        uniform((2, 2, 2, 2, 2), -0.5, 0.5),
        expect=lambda x, w: convolve(x, w, (1, 2, 1)),
    ),
    Case(
        "separable",
        lambda x, w, mixer: nn.separable_conv2d(x, w, mixer, 1, "SAME"),
        IMAGES,
        FILTER,
        uniform((1, 1, 6, 2)),
        expect=lambda x, w, mixer: convolve(depthwise(x, w, 1, "SAME"), mixer),
    ),
    Case(
        "pools",
        lambda x: [nn.avg_pool(x, 3, 2, "SAME"), nn.max_pool(x, [3, 2], [2, 1], "SAME")],
        IMAGES,
        expect=lambda x: [pool(np.nanmean, x, (3, 3), 2, "SAME"), pool(np.nanmax, x, (3, 2), (2, 1), "SAME")],
        order=4,
        unknown_batch=True,
    ),
    Case(
        "pools3d",
        lambda x: [nn.avg_pool3d(x, 2, 2, "SAME"), nn.max_pool3d(x, 2, 2, "SAME")],
        VOLUMES,
        expect=lambda x: [pool(reduce, x, (2, 2, 2), 2, "SAME") for reduce in (np.nanmean, np.nanmax)],
        order=4,
    ),
    Case(
        "dilation2d",
        lambda x, w: nn.dilation2d(x, w, [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        IMAGES,
        uniform((2, 2, 2)),
        expect=lambda x, w: dilate(x, w, (2, 1), "SAME", (1, 2)),
        order=4,
    ),
    Case(
        "depth_blocks",
        lambda x: [tf.space_to_depth(x, 2), tf.depth_to_space(tf.space_to_depth(x, 2), 2)],
        uniform((2, 4, 6, 3)),
        expect=lambda x: [blocks_to_depth(x), x],
        unknown_batch=True,
    ),
    Case(
        "batch_blocks",
        lambda x: [
            y := tf.space_to_batch_nd(x, [2, 3], [[1, 0], [0, 2]]),
            tf.batch_to_space_nd(y, [2, 3], [[1, 1], [0, 2]]),
        ],
        IMAGES,
        expect=lambda x: [blocks_to_batch(x), x[:, :-1]],
        unknown_batch=True,
    ),
]
