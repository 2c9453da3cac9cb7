import numpy as np

import graphdiff as tf
from tests.support.derivatives import Case, uniform

CASES = [
    Case(
        "shared_weights",
        lambda x, w: tf.vectorized_map(lambda row: tf.tanh(tf.matmul(row, w)), x),
        uniform((3, 2, 4)),
        uniform((4, 2)),
        expect=lambda x, w: np.tanh(x @ w),
        unknown_batch=True,
    ),
    Case(
        "on_the_host",
        lambda a, b: tf.vectorized_map(lambda matrix: tf.linalg.solve(matrix, b), a),
        uniform((3, 2, 2)) + 3 * np.eye(2),
        uniform((2, 1)),
        expect=np.linalg.solve,
    ),
]
