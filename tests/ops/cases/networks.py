import numpy as np
from scipy.special import expit, log_softmax, softmax

import graphdiff as tf
from graphdiff import nn
from tests.support.derivatives import Case, uniform

LOGITS, IMAGES, CLASSES = uniform((3, 4), -2, 2), uniform((2, 3, 2, 4)), np.array([3, 0, 3])
SCALE, OFFSET, MEAN, VARIANCE = uniform(4, 0.5, 1.5), uniform(4), uniform(4, seed=1), uniform(4, 0.5, 2)


def normalised(x, scale, offset, mean, variance):
    return (x - mean) / np.sqrt(variance + 0.1) * scale + offset


def trained(x, scale, offset, mean, variance):
    own, spread = x.mean((0, 1, 2)), x.var((0, 1, 2))
    unbiased = x.var((0, 1, 2), ddof=1)
    return [normalised(x, scale, offset, own, spread), 0.3 * own + 0.7 * mean, 0.3 * unbiased + 0.7 * variance]


def logistic(x, z, weight):
    return -weight * z * np.log(expit(x)) - (1 - z) * np.log(expit(-x))


CASES = [
    Case(
        "softmax",
        lambda x, axis: [nn.softmax(x), nn.log_softmax(x, axis=0), nn.softmax(x, axis), nn.log_softmax(x, axis)],
        LOGITS,
        np.int32(0),
        expect=lambda x, _: [softmax(x, 1), log_softmax(x, 0), softmax(x, 0), log_softmax(x, 0)],
        unknown_batch=True,
    ),
    Case(
        "softmax_cross_entropies",
        lambda x, y: [
            nn.softmax_cross_entropy_with_logits_v2(nn.softmax(y), x),
            nn.sparse_softmax_cross_entropy_with_logits(CLASSES, x),
        ],
        LOGITS,
        uniform((3, 4)),
        expect=lambda x, y: [-(softmax(y, 1) * log_softmax(x, 1)).sum(1), -log_softmax(x, 1)[range(3), CLASSES]],
        unknown_batch=True,
    ),
    Case(
        "logistic_losses_are_smooth_at_zero",
        lambda x, z: [nn.sigmoid_cross_entropy_with_logits(z, x), nn.weighted_cross_entropy_with_logits(z, x, 2.5)],
        [-2.0, 0.0, 0.5],
        uniform(3, 0, 1),
        expect=lambda x, z: [logistic(x, z, 1), logistic(x, z, 2.5)],
    ),
    Case(
        "biases_and_slopes",
        lambda x, b, c: [nn.bias_add(x, b), nn.bias_add(x, c, "NCHW"), nn.prelu(x, b), nn.l2_loss(b)],
        IMAGES,
        OFFSET,
        uniform(3),
        expect=lambda x, b, c: [x + b, x + c[:, None, None], np.where(x > 0, x, x * b), b @ b / 2],
        unknown_batch=True,
    ),
    Case(
        "moments_and_batch_normalization",
        lambda x, scale, offset: nn.batch_normalization(x, *nn.moments(x, [0]), offset, scale, 0.1),
        LOGITS,
        SCALE,
        OFFSET,
        expect=lambda x, scale, offset: normalised(x, scale, offset, x.mean(0), x.var(0)),
        order=2,
    ),
    Case(
        "fused_batch_norm_in_training",
        lambda *inputs: nn.fused_batch_norm(*inputs, 0.1, exponential_avg_factor=0.3),
        *(IMAGES, SCALE, OFFSET, MEAN, VARIANCE),
        expect=trained,
        unknown_batch=True,
    ),
    Case(
        "fused_batch_norm_in_inference",
        lambda x, *vectors: nn.fused_batch_norm(tf.transpose(x, [0, 3, 1, 2]), *vectors, 0.1, "NCHW", False),
        *(IMAGES, SCALE, OFFSET, MEAN, VARIANCE),
        expect=lambda *inputs: [normalised(*inputs).transpose(0, 3, 1, 2), *inputs[3:]],
        order=2,
    ),
    Case(
        "local_response_normalization",
        lambda x: nn.lrn(x, 1, 2.0, 0.5, 0.75),
        IMAGES,
        expect=lambda x: x / (2 + 0.5 * x**2 @ (np.eye(4, k=-1) + np.eye(4) + np.eye(4, k=1))) ** 0.75,
    ),
]
