"""Time one training step on 512 random rows of tables of several sizes, on the default device."""

import time

import numpy as np

import graphdiff as tf

WIDTH, BATCH, STEPS = 64, 512, 300


def median_seconds(optimizer: tf.train.Optimizer, rows: int) -> float:
    with tf.Graph().as_default(), tf.Session() as session:
        ids = tf.placeholder(tf.int64, [None])
        found = tf.nn.embedding_lookup(tf.get_variable("table", [rows, WIDTH]), ids)
        step = optimizer.minimize(tf.reduce_sum(tf.square(found - 1)))
        session.run(tf.global_variables_initializer())
        times = []
        for batch in np.random.default_rng(0).integers(rows, size=(STEPS, BATCH)):
            start = time.perf_counter()
            session.run(step, {ids: batch})
            times.append(time.perf_counter() - start)
    return float(np.median(times))


if __name__ == "__main__":
    for make in (tf.train.GradientDescentOptimizer, tf.train.AdagradOptimizer):
        for rows in (1_000, 100_000, 2_000_000):
            print(f"{make.__name__:26}{rows:10,} rows{median_seconds(make(0.1), rows) * 1e6:8.0f} µs")
