import numpy as np

import graphdiff as tf
from tests.support.derivatives import Case, uniform


def branches(x, w):
    picked = tf.cond(x[0, 0] < 2, lambda: tf.gather(x, [2, 0]) * w, lambda: tf.exp(x[:2]))
    return [picked, tf.switch_case(tf.cast(w[0] > 2, tf.int32) + 1, [lambda: x, lambda: tf.sin(x * w), lambda: -x])]


def loops(x, w):
    power = tf.while_loop(lambda i, h: h < 3, lambda i, h: (i + 1, h * (2 + w[0] * w[1])), (0, tf.cos(w[0])))[1]
    return [power, tf.scan(lambda h, row: tf.sin(h * w) + row, x)]


def expected_loops(x, w):
    power, states = np.cos(w[0]), [x[0]]
    while power < 3:
        power = power * (2 + w[0] * w[1])
    for row in x[1:]:
        states.append(np.sin(states[-1] * w) + row)
    return [power, np.stack(states)]


def arrays(x):
    rows = tf.TensorArray(x.dtype, 4).unstack(x)
    changed = rows.write(1, rows.read(0) * rows.read(1))
    pieces = tf.TensorArray(x.dtype, 3).split(x * x, [1, 1, 1])
    return [changed.gather([1, 3, 1, 2]), pieces.concat(), pieces.read(2)]


def ragged_arrays(x):
    pieces = tf.TensorArray(x.dtype, 2, infer_shape=False).split(x, [1, 2])
    return [pieces.write(0, pieces.read(1) * pieces.read(0)).concat()]


def watched(x):
    return tf.Print(tf.check_numerics(x, "x") * x, [x], first_n=0)


X, W = uniform((3, 2)), uniform(2)
CASES = [
    Case("branches", branches, X, W, expect=lambda x, w: [x[[2, 0]] * w, np.sin(x * w)]),
    Case("loops", loops, X, W, expect=expected_loops, unknown_batch=True),
    Case("arrays", arrays, X, expect=lambda x: [[x[0] * x[1], [0, 0], x[0] * x[1], x[2]], x * x, x[2:] ** 2]),
    Case("ragged_arrays", ragged_arrays, X, expect=lambda x: np.concatenate([x[1:] * x[0], x[1:]])),
    Case("watched", watched, X, expect=np.square),
]
