"""Solve the Kuramoto-Sivashinsky equation with a physics-informed network, taking its derivatives in Taylor mode.

    u_t + u u_x + u_xx + u_xxxx = 0    for x in [-10, 10] and t in [0, 4]

The network is given u and u_x at t = 0 and at the two ends. It is then compared with the exact solution, a front that
travels to the right.
"""

import argparse
import itertools
import time

import numpy as np
from tqdm import tqdm

import graphdiff as tf

LOW, HIGH = np.float32([-10, 0]), np.float32([10, 4])
ALONG_X, ALONG_T = [1, 0], [0, 1]
WIDTHS = [2, 32, 32, 32, 1]
SPEED = 1.0
EDGE_POINTS = 100


class Network:
    """u for rows of (x, t), as tanh layers."""

    def __init__(self) -> None:
        self.layers = [
            (tf.Variable(tf.truncated_normal([m, n], stddev=np.sqrt(2 / (m + n)))), tf.Variable(tf.zeros([n])))
            for m, n in itertools.pairwise(WIDTHS)
        ]

    def __call__(self, xt: tf.Tensor) -> tf.Tensor:
        h = (xt - (LOW + HIGH) / 2) / 2
        for weights, bias in self.layers[:-1]:
            h = tf.tanh(tf.matmul(h, weights) + bias)
        weights, bias = self.layers[-1]
        return tf.matmul(h, weights) + bias


def exact_solution(xt: tf.Tensor) -> tf.Tensor:
    """The travelling front, which is a cubic in one tanh."""
    steepness = np.sqrt(11 / 19)
    front = tf.tanh(steepness / 2 * (xt[:, :1] - SPEED * xt[:, 1:] + 2))
    return SPEED + 15 / 19 * steepness * (11 * front**3 - 9 * front)


def residual(u: tf.Tensor, xt: tf.Tensor) -> tf.Tensor:
    """How far `u` is from satisfying the equation."""
    u_x, u_xx, _, u_xxxx = tf.derivatives(u, xt, 4, ALONG_X)
    (u_t,) = tf.jvp(u, xt, ALONG_T)
    return u_t + u * u_x + u_xx + u_xxxx


def points_at(fractions: np.ndarray) -> tf.Tensor:
    """Rows of (x, t), from rows in the unit square."""
    return tf.constant(LOW + fractions * (HIGH - LOW), tf.float32)


def build_loss(network: Network, inside: tf.Tensor) -> tf.Tensor:
    """The error in the equation at the points `inside`, plus the error in u and u_x on the edges."""
    along, ones = np.linspace(0, 1, EDGE_POINTS), np.ones(EDGE_POINTS)
    edges = points_at(np.hstack([[along, 0 * ones], [0 * ones, along], [ones, along]]).T)
    misfit = network(edges) - exact_solution(edges)
    errors = [residual(network(inside), inside), misfit, *tf.jvp(misfit, edges, ALONG_X)]
    return tf.add_n([tf.reduce_mean(tf.square(error)) for error in errors])


def train(session: tf.Session, loss: tf.Tensor, evaluations: int) -> None:
    """With L-BFGS."""
    options = {"maxfun": evaluations, "maxiter": evaluations, "maxcor": 50, "maxls": 50, "ftol": 0, "gtol": 0}
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(loss, method="L-BFGS-B", options=options)
    session.run(tf.global_variables_initializer())
    with tqdm(total=evaluations, desc="L-BFGS", unit=" evaluations") as bar:

        def report(value: float) -> None:
            bar.set_postfix_str(f"loss {value:.2e}", refresh=False)
            bar.update(bar.n < evaluations)  # SciPy finishes its last line search.

        optimizer.minimize(session, fetches=[loss], loss_callback=report)


def compare(session: tf.Session, network: Network) -> None:
    """Print the network's error on a grid."""
    grid = points_at(np.array(list(itertools.product(np.linspace(0, 1, 201), np.linspace(0, 1, 41)))))
    learned, exact = session.run([network(grid), exact_solution(grid)])
    print(f"Relative L2 error: {np.linalg.norm(learned - exact) / np.linalg.norm(exact):.2e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=4000, help="collocation points (%(default)s)")
    parser.add_argument("--evaluations", type=int, default=2000, help="evaluations of the loss (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the points (%(default)s)")
    args = parser.parse_args()

    with tf.Graph().as_default(), tf.Session() as session:
        start = time.perf_counter()
        tf.set_random_seed(args.seed)
        network = Network()
        inside = points_at(np.random.default_rng(args.seed).random((args.points, 2)))
        train(session, build_loss(network, inside), args.evaluations)
        print(f"Trained in {time.perf_counter() - start:.1f} s")
        compare(session, network)


if __name__ == "__main__":
    main()
