"""Solve Burgers' equation with a physics-informed network (Raissi, Perdikaris and Karniadakis, 2019).

    u_t + u u_x = (0.01 / pi) u_xx    for x in [-1, 1] and t in [0, 1]
    u(x, 0) = -sin(pi x),  u(-1, t) = u(1, t) = 0

The network is trained on the equation alone, and is then compared with the exact solution.
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import qmc
from tqdm import tqdm

import graphdiff as tf

VISCOSITY = 0.01 / np.pi
WIDTHS = [2, *[20] * 8, 1]
EDGE_POINTS = 100
"""On each of the three edges where u is given."""


class Network:
    """u(x, t), as tanh layers."""

    def __init__(self) -> None:
        self.layers = [
            (tf.Variable(tf.truncated_normal([m, n], stddev=np.sqrt(2 / (m + n)))), tf.Variable(tf.zeros([n])))
            for m, n in itertools.pairwise(WIDTHS)
        ]

    def __call__(self, x: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
        h = tf.concat([x, 2 * t - 1], 1)
        for weights, bias in self.layers[:-1]:
            h = tf.tanh(tf.matmul(h, weights) + bias)
        weights, bias = self.layers[-1]
        return tf.matmul(h, weights) + bias


def residual(network: Network, x: tf.Tensor, t: tf.Tensor) -> tf.Tensor:
    """How far the network is from satisfying the equation."""
    u = network(x, t)
    u_x, u_t = tf.gradients(u, [x, t])
    (u_xx,) = tf.gradients(u_x, x)
    return u_t + u * u_x - VISCOSITY * u_xx


def known_values() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Columns of x, t and u along t = 0 and the two ends."""
    along, ones = np.linspace(0, 1, EDGE_POINTS)[:, None], np.ones((EDGE_POINTS, 1))
    x, t = np.vstack([2 * along - 1, -ones, ones]), np.vstack([0 * ones, along, along])
    return x, t, -np.sin(np.pi * x)


def exact_solution(x: np.ndarray, t: np.ndarray) -> np.ndarray:
    """The Cole-Hopf solution: a ratio of two Gaussian integrals, here by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(100)
    angle = np.pi * (x[..., None] - np.sqrt(4 * VISCOSITY * t)[..., None] * nodes)
    heat = weights * np.exp(-np.cos(angle) / (2 * np.pi * VISCOSITY))
    return -(np.sin(angle) * heat).sum(-1) / heat.sum(-1)


def collocation_points(count: int, seed: int) -> np.ndarray:
    """Rows of x and t, spread evenly over the domain."""
    return qmc.LatinHypercube(2, seed=seed).random(count) * [2, 1] - [1, 0]


def build_loss(network: Network, points: np.ndarray) -> tuple[tf.Tensor, dict[tf.Tensor, np.ndarray]]:
    """The error in the equation at `points` plus the error on the edges, and the feeds that it needs."""
    x, t, edge_x, edge_t, edge_u = inputs = [tf.placeholder(tf.float32, [None, 1]) for _ in range(5)]
    misfit = network(edge_x, edge_t) - edge_u
    loss = tf.reduce_mean(tf.square(residual(network, x, t))) + tf.reduce_mean(tf.square(misfit))
    columns = [points[:, :1], points[:, 1:], *known_values()]
    return loss, {key: column.astype(np.float32) for key, column in zip(inputs, columns, strict=True)}


def train(session: tf.Session, network: Network, points: np.ndarray, evaluations: int) -> None:
    """With L-BFGS."""
    loss, feeds = build_loss(network, points)
    options = {"maxfun": evaluations, "maxiter": evaluations, "maxcor": 50, "maxls": 50, "ftol": 0, "gtol": 0}
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(loss, method="L-BFGS-B", options=options)
    session.run(tf.global_variables_initializer())
    with tqdm(total=evaluations, desc="L-BFGS", unit=" evaluations") as bar:

        def report(value: float) -> None:
            bar.set_postfix_str(f"loss {value:.2e}", refresh=False)
            bar.update(bar.n < evaluations)  # SciPy finishes its last line search.

        optimizer.minimize(session, feeds, fetches=[loss], loss_callback=report)


def compare(session: tf.Session, network: Network, path: Path) -> None:
    """Print the network's error against the exact solution, and plot both."""
    x, t = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(0, 1, 101))
    columns = [tf.constant(grid.reshape(-1, 1), tf.float32) for grid in (x, t)]
    learned, exact = session.run(network(*columns)).reshape(x.shape), exact_solution(x, t)
    print(f"Relative L2 error: {np.linalg.norm(learned - exact) / np.linalg.norm(exact):.2e}")
    path.parent.mkdir(parents=True, exist_ok=True)
    plot(x, t, learned, exact, path)
    print(f"Saved {path}")


def plot(x: np.ndarray, t: np.ndarray, learned: np.ndarray, exact: np.ndarray, path: Path) -> None:
    """The learned field, above three moments at which it is compared with the exact one."""
    figure = Figure(figsize=(9, 6), layout="constrained")
    axes = figure.subplot_mosaic("FFF;abc")
    figure.colorbar(axes["F"].pcolormesh(t, x, learned, cmap="RdBu_r", vmin=-1, vmax=1), label="u")
    axes["F"].set(title="Burgers' equation, as learned", xlabel="t", ylabel="x")
    for quarter, name in enumerate("abc", 1):
        row = quarter * (len(t) - 1) // 4
        axes[name].plot(x[row], exact[row], color="0.7", linewidth=4, label="exact")
        axes[name].plot(x[row], learned[row], "--", color="C3", label="learned")
        axes[name].set(title=f"t = {t[row, 0]:.2f}", xlabel="x", ylim=(-1.1, 1.1))
    axes["a"].set_ylabel("u")
    axes["c"].legend()
    figure.savefig(path, dpi=120)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--points", type=int, default=10_000, help="collocation points (%(default)s)")
    parser.add_argument("--evaluations", type=int, default=5000, help="evaluations of the loss (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the points (%(default)s)")
    parser.add_argument("--plot", type=Path, default=Path("burgers.png"), help="where to save it (%(default)s)")
    args = parser.parse_args()

    with tf.Graph().as_default(), tf.Session() as session:
        start = time.perf_counter()
        tf.set_random_seed(args.seed)
        network = Network()
        train(session, network, collocation_points(args.points, args.seed), args.evaluations)
        print(f"Trained in {time.perf_counter() - start:.1f} s")
        compare(session, network, args.plot)


if __name__ == "__main__":
    main()
