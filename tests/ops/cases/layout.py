import numpy as np

import graphdiff as tf
from graphdiff.graph import apply_op
from tests.support.derivatives import Case, uniform, uniform_complex

A, B, CUBE = uniform((3, 5)), uniform((3, 5), seed=1), uniform((4, 3, 5))
KEYS = [np.s_[1], np.s_[-1, :, 2], np.s_[::-2, None, 1:], np.s_[..., 1::3], np.s_[2:2], np.s_[-9:9, 2:0:-1, ::-3]]

CASES = [
    Case("identities", lambda x, y: [tf.identity(x), *tf.identity_n([x, y]), tf.ensure_shape(y, [3, None])], A, B),
    Case("placeholder_with_default", lambda x: tf.placeholder_with_default(x, [None, 5]), A, expect=lambda x: x),
    Case("variable_read", lambda x: apply_op("ReadVariableOp", [x]), A, expect=lambda x: x),
    Case(
        "reshape",
        lambda x: [tf.reshape(x, [tf.shape(x)[0], -1]), tf.squeeze(tf.expand_dims(x[:, :1], -1), [1])],
        CUBE,
        expect=lambda x: [x.reshape(4, 15), x[:, 0, :, None]],
        unknown_batch=True,
    ),
    Case(
        "transpose",
        lambda z: [tf.transpose(z, [1, -1, 0]), tf.transpose(z, conjugate=True)],
        uniform_complex((2, 3, 4)),
        expect=lambda z: [z.transpose(1, 2, 0), z.T.conj()],
    ),
    Case(
        "broadcast",
        lambda x, value: [tf.broadcast_to(x[:, :1], [2, 3, 4]), tf.fill(tf.shape(x), value)],
        A,
        0.7,
        expect=lambda x, value: [np.broadcast_to(x[:, :1], (2, 3, 4)), np.full((3, 5), value)],
        unknown_batch=True,
    ),
    Case("getitem", lambda x: [x[key] for key in KEYS], CUBE, expect=lambda x: [x[key] for key in KEYS]),
    Case(
        "getitem_with_tensors",
        lambda x, i: [x[i], x[i - 1 :, ::-i]],
        CUBE,
        np.int32(2),
        expect=lambda x, i: [x[i], x[i - 1 :, ::-i]],
        unknown_batch=True,
    ),
    Case(
        "slice", lambda x: tf.slice(x, [1, 0, 2], [-1, 2, 2]), CUBE, expect=lambda x: x[1:, :2, 2:4], unknown_batch=True
    ),
    Case(
        "concat",
        lambda x, y: [tf.concat([x, y[:2], x], 0), tf.concat([x[:, :0], x, y], -1)],
        A,
        B,
        expect=lambda x, y: [np.vstack([x, y[:2], x]), np.hstack([x, y])],
        unknown_batch=True,
    ),
    Case(
        "split",
        lambda x: [tf.split(x, 2)[1], *tf.split(x, [1, -1, 2], -1)[:2]],
        CUBE,
        expect=lambda x: [x[2:], x[..., :1], x[..., 1:3]],
        unknown_batch=True,
    ),
    Case(
        "stack",
        lambda x, y: [tf.stack([x, y, x], -1), *tf.unstack(x, axis=1)[::2]],
        A,
        B,
        expect=lambda x, y: [np.stack([x, y, x], -1), *x.T[::2]],
    ),
    Case(
        "linspace",
        lambda start, stop: [
            tf.linspace(start, stop, 4),
            tf.linspace(start, stop, 3, axis=-1),
            tf.linspace(stop, stop, 1),
        ],
        A[0],
        2.0,
        expect=lambda start, stop: [np.linspace(start, stop, 4), np.linspace(start, stop, 3, axis=-1), [stop]],
    ),
]
