"""Solve Burgers' equation as burgers.py does, but with Adam, and with the points shared out among MPI processes.

    mpiexec -n 2 python samples/burgers_mpi.py

Without mpiexec, one process takes all the points.
"""

import argparse
import time
from pathlib import Path

import numpy as np
from burgers import Network, build_loss, collocation_points, compare
from tqdm import trange

import graphdiff as tf
import graphdiff.distributed as hvd


def train(session: tf.Session, network: Network, points: np.ndarray, steps: int) -> None:
    loss, feeds = build_loss(network, points[hvd.rank() :: hvd.size()])
    count = tf.train.get_or_create_global_step()
    adam = tf.train.AdamOptimizer(tf.train.cosine_decay(0.01, count, steps), beta2=0.99)
    step = hvd.DistributedOptimizer(adam).minimize(loss, count)
    mean_loss = hvd.allreduce(loss)

    session.run(tf.global_variables_initializer())
    session.run(hvd.broadcast_global_variables(0))
    for _ in trange(steps, desc="Adam", unit=" steps", disable=hvd.rank() > 0):
        session.run(step, feeds)
    final_loss = session.run(mean_loss, feeds)  # Every rank runs a collective, though only one prints it.
    if hvd.rank() == 0:
        print(f"Loss: {final_loss:.4e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=24_000, help="collocation points, in all (%(default)s)")
    parser.add_argument("--steps", type=int, default=3000, help="steps of Adam (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the points (%(default)s)")
    parser.add_argument("--plot", type=Path, default=Path("burgers.png"), help="where to save it (%(default)s)")
    args = parser.parse_args()

    hvd.init()
    with tf.Graph().as_default(), tf.Session() as session:
        start = time.perf_counter()
        tf.set_random_seed(args.seed)
        network = Network()
        train(session, network, collocation_points(args.points, args.seed), args.steps)
        if hvd.rank() == 0:
            print(f"Trained in {time.perf_counter() - start:.1f} s on {hvd.size()} rank(s)")
            compare(session, network, args.plot)


if __name__ == "__main__":
    main()
