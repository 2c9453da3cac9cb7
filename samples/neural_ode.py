"""Learn the vector field behind noisy points on a spiral, by differentiating through an adaptive solver.

The solver is a `while_loop` whose number of trips depends on the network's weights. It runs inside a `scan` over the
times of the observations, and a whole training step is one native call.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

import graphdiff as tf

Field = Callable[[tf.Tensor], tf.Tensor]

START = np.float32([[2, 0]])
INTERVAL, OBSERVATIONS, NOISE = 0.125, 64, 0.01
WINDOW, BATCH, WIDTH = 8, 32, 48
TOLERANCE = 1e-3


def true_field(y: tf.Tensor) -> tf.Tensor:
    return tf.matmul(y**3, [[-0.1, 1.0], [-1.0, -0.1]])


def learned_field(y: tf.Tensor) -> tf.Tensor:
    with tf.variable_scope("field", reuse=tf.AUTO_REUSE):
        for layer, width in enumerate([WIDTH, WIDTH, 2]):
            weights = tf.get_variable(f"weights{layer}", [y.shape[1], width])
            biases = tf.get_variable(f"biases{layer}", [width], initializer=tf.zeros_initializer())
            y = (tf.tanh(y) if layer else y) @ weights + biases
    return y


def advance(field: Field, y: tf.Tensor, duration: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The state after `duration`, and the number of steps tried, by Bogacki and Shampine's method of order 3."""

    def attempt(left: tf.Tensor, step: tf.Tensor, y: tf.Tensor, k1: tf.Tensor, tries: tf.Tensor) -> list[tf.Tensor]:
        step = tf.minimum(step, left)
        k2 = field(y + step / 2 * k1)
        k3 = field(y + step * 3 / 4 * k2)
        ahead = y + step / 9 * (2 * k1 + 3 * k2 + 4 * k3)
        k4 = field(ahead)
        # The gradient is that of the solution, and not of the choice of steps.
        error = tf.stop_gradient(tf.reduce_max(abs(step / 72 * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * k4))) / TOLERANCE)
        left, y, k1 = tf.cond(error <= 1, lambda: (left - step, ahead, k4), lambda: (left, y, k1))
        return [left, step * tf.clip_by_value(0.9 * error ** (-1 / 3), 0.2, 5), y, k1, tries + 1]

    start = [duration, duration, y, field(y), 0]
    _, _, y, _, tries = tf.while_loop(lambda left, *_: left > 0, attempt, start, maximum_iterations=1000)
    return y, tries


def solve(field: Field, start: tf.Tensor, count: int, interval: float) -> tuple[tf.Tensor, tf.Tensor]:
    """The states after each of `count` intervals, and the steps tried in all."""
    states, tries = tf.scan(lambda last, dt: advance(field, last[0], dt), tf.fill([count], interval), (start, 0))
    return states, tf.reduce_sum(tries)


class Outcome(NamedTuple):
    observed: np.ndarray
    truth: np.ndarray
    learned: np.ndarray
    losses: np.ndarray
    tries: np.ndarray


def train(steps: int, seed: int) -> Outcome:
    rng = np.random.default_rng(seed)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(seed)
        windows = tf.placeholder(tf.float32, [WINDOW + 1, BATCH, 2])
        predicted, tries = solve(learned_field, windows[0], WINDOW, INTERVAL)
        loss = tf.reduce_mean(abs(predicted - windows[1:]))
        count = tf.train.get_or_create_global_step()
        step = tf.train.AdamOptimizer(tf.train.cosine_decay(0.01, count, steps)).minimize(loss, count)
        truth, learned = (
            tf.concat([START, solve(field, START, 8 * OBSERVATIONS, INTERVAL / 8)[0][:, 0]], 0)
            for field in (true_field, learned_field)
        )

        session.run(tf.global_variables_initializer())
        observed = session.run(truth)[::8] + rng.normal(0, NOISE, (OBSERVATIONS + 1, 2))
        history = []
        for _ in trange(steps, disable=None):
            places = np.arange(WINDOW + 1)[:, None] + rng.integers(len(observed) - WINDOW, size=BATCH)
            history.append(session.run([loss, tries, step], {windows: observed[places]})[:2])
        return Outcome(observed, *session.run([truth, learned]), *np.transpose(history))


def save_plot(outcome: Outcome, path: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    plane, losses, tries = figure.subplots(1, 3)
    plane.plot(*outcome.truth.T, color="0.75", linewidth=4, label="truth")
    plane.plot(*outcome.observed.T, "k.", markersize=4, label="observed")
    plane.plot(*outcome.learned.T, label="learned")
    plane.set(title="Solved from the first point", aspect="equal")
    figure.legend(loc="outside left center")
    losses.semilogy(outcome.losses)
    losses.set(title="Mean absolute error", xlabel="training step")
    tries.plot(outcome.tries)
    tries.set(title="Trips of the solver", xlabel="training step")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000, help="steps of Adam (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the noise (%(default)s)")
    parser.add_argument("--plot", type=Path, default=Path("neural_ode.png"), help="where to save it (%(default)s)")
    args = parser.parse_args()
    outcome = train(args.steps, args.seed)
    save_plot(outcome, args.plot)
    print(f"The error fell from {outcome.losses[0]:.3f} to {outcome.losses[-20:].mean():.3f}.")
    print(f"The solver made from {outcome.tries.min():.0f} to {outcome.tries.max():.0f} trips in a training step.")
    print(f"Saved {args.plot}")


if __name__ == "__main__":
    main()
