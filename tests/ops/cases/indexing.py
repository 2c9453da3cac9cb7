import numpy as np

import graphdiff as tf
from tests.support.derivatives import Case, uniform, uniform_complex

A, CUBE = uniform((4, 5)), uniform((3, 4, 5))
PAIRS = np.int32([[1, 2], [0, 3], [1, 2]])
AMOUNTS = [[1, 3], [4, 0]]


def combined(ufunc, x, pairs, updates):
    result = x.copy()
    ufunc.at(result, tuple(pairs.T), updates)
    return result


CASES = [
    Case(
        "gather",
        lambda x, i: [tf.gather(x, i[:, 0]), tf.gather(x, i, axis=-1), tf.gather(x, i, batch_dims=1, axis=2)],
        CUBE,
        PAIRS,
        expect=lambda x, i: [x[i[:, 0]], x[..., i], np.take_along_axis(x, i[:, None], 2)],
        unknown_batch=True,
    ),
    Case(
        "gather_at_constants",
        lambda z: [tf.gather(z, [[1, 2]], axis=1), tf.gather(z, 2), tf.batch_gather(z, [[0], [3], [1]])],
        uniform_complex((3, 4)),
        expect=lambda z: [z[:, None, 1:3], z[2], z[[0, 1, 2], [0, 3, 1]][:, None]],
    ),
    Case(
        "coordinates",
        lambda x, i: [
            tf.gather_nd(x, i),
            tf.gather_nd(x, i[:, :1]),
            tf.gather_nd(x, i, batch_dims=1),
            tf.scatter_nd(i, x[:, 0, 0], [2, 4]),
        ],
        CUBE,
        PAIRS,
        expect=lambda x, i: [
            x[tuple(i.T)],
            x[i[:, 0]],
            x[range(3), i[:, 0], i[:, 1]],
            combined(np.add, np.zeros((2, 4)), i, x[:, 0, 0]),
        ],
    ),
    Case(
        "tensor_scatter",
        lambda x, i, u: [
            tf.tensor_scatter_nd_update(x, i[:2], u[:2]),
            *(getattr(tf, f"tensor_scatter_nd_{how}")(x, i, u) for how in ["add", "sub", "max", "min"]),
        ],
        A,
        PAIRS,
        [0.9, -0.9, 0.1],
        expect=lambda x, i, u: [
            combined(np.add, x, i[:2], u[:2] - x[tuple(i[:2].T)]),
            *(combined(ufunc, x, i, u) for ufunc in [np.add, np.subtract, np.maximum, np.minimum]),
        ],
    ),
    Case(
        "run_time_offsets",
        lambda x, i: [x[None, ..., -i, 1:], tf.slice(x, [i, 1, i], [1, -1, 2]), tf.roll(x, [i, -9], [-1, 1])],
        CUBE,
        np.int32(2),
        expect=lambda x, i: [x[None, ..., -i, 1:], x[2:3, 1:, 2:4], np.roll(x, [i, -9], [-1, 1])],
        unknown_batch=True,
    ),
    Case(
        "pad",
        lambda x: [tf.pad(x, AMOUNTS, mode, constant_values=0.5) for mode in ["constant", "reflect", "symmetric"]],
        A,
        expect=lambda x: [
            np.pad(x, AMOUNTS, constant_values=0.5),
            np.pad(x, AMOUNTS, "reflect"),
            np.pad(x, AMOUNTS, "symmetric"),
        ],
        unknown_batch=True,
    ),
    Case(
        "copies",
        lambda x: [tf.tile(x, [2, 3]), tf.repeat(x, 2, -1), tf.repeat(x, [2, 0, 1, 3], 0), *tf.meshgrid(x[0], x[:, 1])],
        A,
        expect=lambda x: [np.tile(x, [2, 3]), x.repeat(2, -1), x.repeat([2, 0, 1, 3], 0), *np.meshgrid(x[0], x[:, 1])],
        unknown_batch=True,
    ),
    Case(
        "reverse",
        lambda x: [tf.reverse(x, [-1, 0]), tf.roll(x, 7, 1), tf.reverse_sequence(x, [0, 4, 2, 1, 3], 0, 1)],
        A,
        expect=lambda x: [
            x[::-1, ::-1],
            np.roll(x, 7, 1),
            np.transpose([[*column[:n][::-1], *column[n:]] for column, n in zip(x.T, [0, 4, 2, 1, 3], strict=True)]),
        ],
    ),
    Case(
        "sort",
        lambda x: [*tf.nn.top_k(x, 2), tf.sort(x, 0), tf.argsort(x, direction="DESCENDING")],
        A,
        expect=lambda x: [-np.sort(-x)[:, :2], np.argsort(-x)[:, :2], np.sort(x, 0), np.argsort(-x)],
        unknown_batch=True,
    ),
    Case(
        "selection",
        lambda x, k: [
            tf.boolean_mask(x, x[0] > 0, axis=1),
            *tf.dynamic_partition(x, k, 2),
            tf.dynamic_stitch([[3, 0], 1], [x[:2], x[3]]),
            tf.unique(x[0]).y,
            tf.unique_with_counts(tf.tile(x[1], [2])).y,
        ],
        A,
        np.int32([1, 0, 1, 1]),
        expect=lambda x, k: [x[:, x[0] > 0], x[k == 0], x[k == 1], [x[1], x[3], 0 * x[0], x[0]], x[0], x[1]],
    ),
]
