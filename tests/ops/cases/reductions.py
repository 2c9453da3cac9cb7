import numpy as np
import scipy.special

import graphdiff as tf
from tests.support.derivatives import Case, uniform, uniform_complex

A, CUBE, Z = uniform((5, 3)), uniform((2, 3, 4)), uniform_complex((3, 5))
WITH_ZEROS = np.array([[2, 0, 0.5, -1, 0.3], [0, 1.5, 0, 0.5, 1], [1, -0.5, 0.7, 1.2, -2]])
IDS, SORTED_IDS = np.array([2, 0, -1, 2, 0]), np.array([0, 0, 2, 3, 3])


def over_axes(reduce):
    return lambda x: [reduce(x), reduce(x, (0, 2)), reduce(x, -2, keepdims=True)]


def of_rows(*reductions):
    return lambda x: [reduce(x, axis=1) for reduce in reductions]


def norms(norm):
    return lambda x: [norm(x), norm(x, 3, -1), norm(x, np.inf, 0, True), norm(x, 1, (0, 1))]


def row_lengths(x):
    return np.linalg.norm(x, axis=1, keepdims=True)


def scans(function):
    return lambda x: [function(x, 1), function(x, -1, exclusive=True, reverse=True)]


def numpy_scans(function, empty):
    return lambda x: [function(x, 1), function(np.insert(x[:, :0:-1], 0, empty, 1), 1)[:, ::-1]]


def by_segment(reduce, count):
    return lambda x, ids: np.array([reduce(x[ids == k], 0) if k in ids else np.zeros(3) for k in range(count)])


REDUCTIONS = {"sum": np.sum, "mean": np.mean, "prod": np.prod, "max": np.max, "min": np.min}
SEGMENTS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min}

CASES = [
    *(
        Case(name, over_axes(getattr(tf.math, f"reduce_{name}")), CUBE, expect=over_axes(expect), unknown_batch=True)
        for name, expect in REDUCTIONS.items()
    ),
    Case("prod_with_zeros", lambda x: tf.reduce_prod(x, 1), WITH_ZEROS, expect=lambda x: x.prod(1)),
    Case("complex_prod", lambda z: tf.reduce_prod(z, 0), Z, expect=lambda z: z.prod(0), order=2),
    Case(
        "statistics",
        of_rows(tf.math.reduce_variance, tf.math.reduce_std, tf.reduce_logsumexp),
        A,
        expect=of_rows(np.var, np.std, scipy.special.logsumexp),
        unknown_batch=True,
    ),
    Case("norms", norms(tf.norm), A, expect=norms(np.linalg.norm)),
    Case("complex_norm", lambda z: tf.norm(z, axis=0), Z, expect=lambda z: np.linalg.norm(z, axis=0), order=2),
    Case("l2_normalize", lambda x: tf.math.l2_normalize(x, 1), A, expect=lambda x: x / row_lengths(x)),
    Case(
        "clip_norms",
        lambda x, limit: [tf.clip_by_norm(x, limit, [1]), *tf.clip_by_global_norm([x, x[0]], limit)[0]],
        A,
        1.0,
        expect=lambda x, limit: [
            x * np.minimum(limit / row_lengths(x), 1),
            *(t * limit / np.linalg.norm([*x, x[0]]) for t in (x, x[0])),
        ],
    ),
    Case("cumsum", scans(tf.cumsum), A, expect=numpy_scans(np.cumsum, 0)),
    Case("cumprod_with_zeros", scans(tf.cumprod), WITH_ZEROS, expect=numpy_scans(np.cumprod, 1)),
    Case("complex_cumprod", scans(tf.cumprod), Z[:, :3], expect=numpy_scans(np.cumprod, 1), order=2),
    *(
        Case(f"segment_{name}", getattr(tf, f"segment_{name}"), A, SORTED_IDS, expect=by_segment(expect, 4))
        for name, expect in SEGMENTS.items()
    ),
    Case(
        "unsorted_segments",
        lambda x, ids: [tf.unsorted_segment_sum(x, ids, 4), tf.unsorted_segment_mean(x, ids, 4)],
        A,
        IDS,
        expect=lambda x, ids: [by_segment(np.sum, 4)(x, ids), by_segment(np.mean, 4)(x, ids)],
        unknown_batch=True,
    ),
    Case(
        "unsorted_segment_extremes",
        lambda x, ids: [tf.unsorted_segment_max(x, ids, 2), tf.unsorted_segment_min(x, ids, 2)],
        A,
        IDS // 2,
        expect=lambda x, ids: [by_segment(np.max, 2)(x, ids), by_segment(np.min, 2)(x, ids)],
    ),
    Case(
        "bincount",
        lambda weights, values: tf.bincount(values, weights, minlength=2, maxlength=3),
        A[:, 0],
        SORTED_IDS,
        expect=lambda weights, values: np.bincount(values, weights)[:3],
    ),
    Case(
        "softmax",
        lambda x: [tf.nn.softmax(x), tf.nn.log_softmax(x, 1)],
        CUBE,
        expect=lambda x: [scipy.special.softmax(x, -1), scipy.special.log_softmax(x, 1)],
    ),
    Case(
        "softmax_cross_entropy",
        lambda x, y: tf.nn.softmax_cross_entropy_with_logits_v2(tf.nn.softmax(y), x),
        A,
        uniform((5, 3), seed=1),
        expect=lambda x, y: -(scipy.special.softmax(y, 1) * scipy.special.log_softmax(x, 1)).sum(1),
        unknown_batch=True,
    ),
]
