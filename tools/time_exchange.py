"""What a step's exchange of gradients costs: `mpiexec -n 2 python tools/time_exchange.py`."""

import statistics
import time

import numpy as np
from mpi4py import MPI

import graphdiff as tf
import graphdiff.distributed as hvd

PARAMETERS = [3_000, 300_000, 3_000_000]
VARIABLES = 20


def microseconds(action, repeats):
    """The median, after a first call."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times[1:])


def measure(count):
    """The time of a step with no exchange, of one with it, and of a bare MPI_Allreduce of the same size."""
    repeats = min(2000, 10**8 // count)
    with tf.Graph().as_default(), tf.Session() as session:
        loss = tf.add_n([tf.nn.l2_loss(tf.Variable(tf.ones([count // VARIABLES]))) for _ in range(VARIABLES)])
        optimizer = tf.train.GradientDescentOptimizer(1e-4)
        steps = [optimizer.minimize(loss), hvd.DistributedOptimizer(optimizer).minimize(loss)]
        session.run(tf.global_variables_initializer())
        local, shared = (microseconds(session.make_callable(step), repeats) for step in steps)
    sent, received = np.ones((2, count), np.float32)
    return local, shared, microseconds(lambda: MPI.COMM_WORLD.Allreduce(sent, received), repeats)


if __name__ == "__main__":
    hvd.init()
    for count in PARAMETERS:
        local, shared, bare = measure(count)
        if hvd.rank() == 0:
            print(f"{count:>9,} parameters: {shared - local:>6,.0f} us a step; MPI_Allreduce alone {bare:,.0f} us")
