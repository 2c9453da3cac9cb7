"""Learn a pendulum's energy from samples of its motion, and export it with its derivatives for simulate.c.

`make` in this folder runs this, builds the simulation and runs that.
"""

import argparse
from pathlib import Path

import numpy as np

import graphdiff as tf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("build"), help="the folder for pendulum.o and pendulum.h")
    folder = parser.parse_args().output

    tf.set_random_seed(0)
    state = hidden = tf.placeholder(tf.float64, [None, 2], name="state")
    for number, width in enumerate([32, 32]):
        weights = tf.get_variable(f"w{number}", [hidden.shape[1], width], tf.float64)
        hidden = tf.tanh(hidden @ weights + tf.get_variable(f"b{number}", [width], tf.float64))
    energy = hidden @ tf.get_variable("w", [32, 1], tf.float64)
    # Hamilton's equations give the rates of the angle and the momentum.
    by_angle, by_momentum = tf.unstack(tf.gradients(energy, state)[0], axis=1)
    rate = tf.stack([by_momentum, -by_angle], 1)

    states = np.random.default_rng(0).uniform(-2.5, 2.5, (512, 2))
    loss = tf.reduce_mean(tf.square(rate - np.stack([states[:, 1], -np.sin(states[:, 0])], 1)))
    optimizer = tf.contrib.opt.ScipyOptimizerInterface(loss, options={"maxiter": 500})
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        optimizer.minimize(session, {state: states})
        print(f"mean squared error of the rates: {session.run(loss, {state: states}):.1e}")
        folder.mkdir(parents=True, exist_ok=True)
        tf.export.to_c(session, state, {"energy": energy, "rate": rate}, folder / "pendulum", batch_size=1)


if __name__ == "__main__":
    main()
