"""Learn to fit any sinusoid from ten points in a few gradient steps, with MAML (Finn et al., 2017).

The loss is measured after steps of gradient descent that are themselves part of the graph, so its gradient is of second
order. Each task of a batch has its own copy of the weights, and all the tasks adapt at once.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from tqdm import trange

import graphdiff as tf

TASKS = 25
SHOTS = 10
WIDTHS = [1, 40, 40, 1]
INNER_RATE = 0.01
TEST_STEPS = 10
GRID = np.linspace(-5, 5, 200)


class Tasks:
    """A batch of sinusoids, with amplitudes from 0.1 to 5 and phases from 0 to pi."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.amplitude, self.phase = rng.uniform(0.1, 5, (TASKS, 1, 1)), rng.uniform(0, np.pi, (TASKS, 1, 1))

    def at(self, x: np.ndarray) -> np.ndarray:
        """Pairs of x and y, of shape [task, point, 2]."""
        return np.concatenate(np.broadcast_arrays(x, self.amplitude * np.sin(x - self.phase)), 2)

    def sample(self) -> np.ndarray:
        return self.at(self.rng.uniform(-5, 5, (TASKS, SHOTS, 1)))


def shared_weights() -> list[tf.Tensor]:
    """The kernels and biases from which every task starts, repeated for each of them."""
    weights = []
    for layer, (inputs, outputs) in enumerate(itertools.pairwise(WIDTHS)):
        with tf.variable_scope(f"layer{layer}"):
            weights.append(tf.get_variable("kernel", [inputs, outputs]))
            weights.append(tf.get_variable("bias", [1, outputs], initializer=tf.zeros_initializer()))
    return [tf.tile(weight[None], [TASKS, 1, 1]) for weight in weights]


def predict(weights: list[tf.Tensor], points: tf.Tensor) -> tf.Tensor:
    h = points[..., :1]
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        h = tf.nn.relu(h @ kernel + bias)
    return h @ weights[-2] + weights[-1]


def errors(weights: list[tf.Tensor], points: tf.Tensor) -> tf.Tensor:
    """Each task's mean squared error."""
    return tf.reduce_mean(tf.square(predict(weights, points) - points[..., 1:]), [1, 2])


def adapt(weights: list[tf.Tensor], points: tf.Tensor) -> list[tf.Tensor]:
    """One step of gradient descent for each task."""
    gradients = tf.gradients(errors(weights, points), weights)
    return [weight - INNER_RATE * gradient for weight, gradient in zip(weights, gradients, strict=True)]


def train(steps: int, seed: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For unseen tasks: their shots, their true curves, and the predictions and mean error after each inner step."""
    rng = np.random.default_rng(seed)
    with tf.Graph().as_default(), tf.Session() as session:
        tf.set_random_seed(seed)
        support, query = (tf.placeholder(tf.float32, [TASKS, None, 2]) for _ in range(2))
        stages = [shared_weights()]
        for _ in range(TEST_STEPS):
            stages.append(adapt(stages[-1], support))
        count = tf.train.get_or_create_global_step()
        optimizer = tf.train.AdamOptimizer(tf.train.cosine_decay(3e-3, count, steps))
        step = optimizer.minimize(tf.reduce_mean(errors(stages[1], query)), count)

        session.run(tf.global_variables_initializer())
        for _ in trange(steps, disable=None):
            tasks = Tasks(rng)
            session.run(step, {support: tasks.sample(), query: tasks.sample()})

        unseen = Tasks(rng)
        shots, curves = unseen.sample(), unseen.at(GRID[:, None])
        fetches = [tf.stack([measure(weights, query) for weights in stages]) for measure in (predict, errors)]
        predictions, losses = session.run(fetches, {support: shots, query: curves})
    return shots, curves, predictions, losses.mean(1)


def save_plot(shots: np.ndarray, curves: np.ndarray, predictions: np.ndarray, losses: np.ndarray, path: Path) -> None:
    figure = Figure(figsize=(13, 3.4), layout="constrained")
    *panels, summary = figure.subplots(1, 4)
    for task, axes in enumerate(panels):
        axes.plot(GRID, curves[task, :, 1], color="0.75", linewidth=4, label="truth")
        for count, style, label in [(0, ":", "before"), (1, "--", "1 step"), (TEST_STEPS, "-", f"{TEST_STEPS} steps")]:
            axes.plot(GRID, predictions[count, task], style, label=label)
        axes.plot(*shots[task].T, "ko", markersize=4, label="shots")
        axes.set(title=f"Unseen task {task + 1}", xlabel="x")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside left center")
    summary.semilogy(losses, "o-")
    summary.set(title=f"{TASKS} unseen tasks", xlabel="gradient steps", ylabel="mean squared error")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=20_000, help="steps of Adam (%(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="for the weights and the tasks (%(default)s)")
    parser.add_argument("--plot", type=Path, default=Path("maml.png"), help="where to save it (%(default)s)")
    args = parser.parse_args()
    shots, curves, predictions, losses = train(args.steps, args.seed)
    save_plot(shots, curves, predictions, losses, args.plot)
    before, after_one, *_, after_all = losses
    print(f"Error {before:.3f} before adapting, {after_one:.3f} after 1 step and {after_all:.3f} after {TEST_STEPS}.")
    print(f"Saved {args.plot}")


if __name__ == "__main__":
    main()
