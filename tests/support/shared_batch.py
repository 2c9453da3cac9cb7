"""Small models, trained on a rank's share of one batch."""

import numpy as np

import graphdiff as tf

STEPS = 4
_random = np.random.default_rng(0)
POINTS, WORDS = _random.normal(size=(48, 3)), _random.integers(10, size=48)

OPTIONS = {
    "plain": {},
    "sum": {"op": tf.distributed.Sum, "sparse_as_dense": True},
    "predivided": {"gradient_predivide_factor": 4.0},
    "fp16": {"compression": tf.distributed.Compression.fp16},
    "two passes": {"backward_passes_per_step": 2, "average_aggregated_gradients": True, "sparse_as_dense": True},
}


def train(rank=0, ranks=1, options=None):
    """Every global variable's last value by name. Without `options`, nothing is distributed."""
    random, passes = np.random.default_rng(rank), (options or {}).get("backward_passes_per_step", 1)
    with tf.Graph().as_default(), tf.Session() as session:
        x, words = tf.placeholder(tf.float64, [None, 3]), tf.placeholder(tf.int32, [None])
        table, first = (tf.Variable(random.normal(size=shape)) for shape in [(10, 4), (3, 4)])
        last, gain = tf.Variable(random.normal(size=(4, 1))), tf.Variable(random.normal(), dtype=tf.float32)
        tf.Variable(random.normal(size=2), name="unused")
        u = tf.tanh(x @ first + tf.gather(table, words)) @ last * tf.cast(gain, tf.float64)
        loss = tf.reduce_mean(tf.square(u - 1 + tf.gradients(u, x)[0]))
        # Unlike Adam, it would show a gradient of the wrong scale.
        optimizer = tf.train.MomentumOptimizer(0.05, 0.5)
        if options is not None:
            loss /= ranks if "op" in options else 1
            optimizer = tf.distributed.DistributedOptimizer(optimizer, **options)
        step = optimizer.minimize(loss, tf.train.get_or_create_global_step())
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        if options is not None:
            session.run(tf.distributed.broadcast_global_variables(0))
        for trip in range(STEPS * passes):
            share = slice(rank * passes + trip % passes, None, ranks * passes)
            session.run(step, {x: POINTS[share], words: WORDS[share]})
        return session.run({variable.op.name: variable for variable in tf.global_variables()})
